package durable

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/perdure/perdure/storage"
)

// record is a task as it is stored. Once its transaction is over it never changes.
type record struct {
	ID        ID              `json:"-"`
	Name      string          `json:"name"`
	Version   int             `json:"version"`
	Status    Status          `json:"status"`
	Phase     string          `json:"phase"`
	Step      int64           `json:"step"`
	Created   int64           `json:"created"`
	Updated   int64           `json:"updated"`
	Cleanup   bool            `json:"cleanup"`
	Transient bool            `json:"transient"`
	Input     json.RawMessage `json:"input"`
	State     json.RawMessage `json:"state"`
	Result    json.RawMessage `json:"result"`
	details

	turn      int64 // changes whenever a different run of a phase is due
	recovered bool  // this phase may have run before, in a process that died
	erased    bool
	stored    placement
}

// details are the parts of a record that a task simply going from step to step does not have.
type details struct {
	Attempts   int    `json:"attempts,omitempty"`
	Crashes    int    `json:"crashes,omitempty"`
	Background bool   `json:"background,omitempty"`
	Creator    ID     `json:"creator,omitempty"` // of a background task
	Salt       string `json:"salt,omitempty"`    // makes idempotency keys unique where the id is not random
	Note       string `json:"note,omitempty"`

	Until  int64    `json:"until,omitempty"`
	Awaits []string `json:"awaits,omitempty"`
	Join   JoinMode `json:"join,omitempty"`
	// Pause is set while the task is paused. It is then stored as waiting, with no timer.
	Pause pause `json:"pause,omitempty"`
	// Ending is the outcome of a task that still has children to stop or cleaning up to do.
	Ending Status `json:"ending,omitempty"`
	Reason string `json:"reason,omitempty"`

	Children int  `json:"children,omitempty"` // ever created
	Watchers []ID `json:"watchers,omitempty"` // tasks that await this one's end

	// Received are the signals that the phase can see. Early ones join them when they are awaited,
	// so a phase that runs again after a crash decides as it did before.
	Received map[string]json.RawMessage `json:"received,omitempty"`
	Early    map[string]json.RawMessage `json:"early,omitempty"`
	// Filed is true once older received signals have moved to documents of their own.
	Filed bool `json:"filed,omitempty"`
}

// placement is where a record was last put, and how it looked to watchers.
type placement struct {
	key    string
	until  int64
	status Status
	note   string
}

func (r *record) place() placement {
	p := placement{until: r.Until, status: r.Status, note: r.Note}
	if r.Pause != "" {
		p.until, p.status = 0, Paused
	}
	prefix := endedPrefix
	switch {
	case r.erased, r.Transient && r.Status.Ended():
		return p
	case r.Status == Running:
		prefix = readyPrefix
	case r.Status == Waiting:
		prefix = waitingPrefix
	}
	if p.key = r.stored.key; !strings.HasPrefix(p.key, prefix) {
		p.key = prefix + string(r.ID)
	}
	return p
}

func (r *record) size() int {
	size := 160 + len(r.Input) + len(r.State) + len(r.Result) + len(r.Reason)
	for _, signals := range [...]map[string]json.RawMessage{r.Received, r.Early} {
		for name, value := range signals {
			size += len(name) + len(value)
		}
	}
	return size
}

// encode writes what every step changes by hand. Reflection, and checking the checkpoint's JSON a
// second time, would cost as much as the rest of the step.
func (r *record) encode() []byte {
	b := append(make([]byte, 0, r.size()), `{"name":"`...)
	b = append(append(append(b, r.Name...), `","status":"`...), r.Status...)
	b = append(append(append(b, `","phase":"`...), r.Phase...), '"')
	for _, n := range [...]struct {
		key   string
		value int64
	}{{`,"version":`, int64(r.Version)}, {`,"step":`, r.Step}, {`,"created":`, r.Created}, {`,"updated":`, r.Updated}} {
		b = strconv.AppendInt(append(b, n.key...), n.value, 10)
	}
	if r.Cleanup {
		b = append(b, `,"cleanup":true`...)
	}
	if r.Transient {
		b = append(b, `,"transient":true`...)
	}
	for _, v := range [...]struct {
		key   string
		value []byte
	}{{`,"input":`, r.Input}, {`,"state":`, r.State}, {`,"result":`, r.Result}} {
		if v.value != nil {
			b = append(append(b, v.key...), v.value...)
		}
	}
	if reflect.ValueOf(&r.details).Elem().IsZero() {
		return append(b, '}')
	}
	rest, err := marshal(&r.details)
	if err != nil {
		panic("durable: a task record holds invalid JSON: " + err.Error())
	} else if len(rest) > len("{}") {
		b = append(b, ',')
	}
	return append(b, rest[1:]...)
}

func decodeRecord(key string, raw []byte) (*record, error) {
	r := &record{ID: ID(key[len(readyPrefix):])}
	if err := json.Unmarshal(raw, r); err != nil {
		return nil, fmt.Errorf("%w: %s: %w", storage.ErrDamaged, key, err)
	}
	if !plain(r.Name+r.Phase+string(r.Status), ".") {
		return nil, fmt.Errorf("%w: %s holds a task whose names are not valid", storage.ErrDamaged, key)
	}
	if r.stored = r.place(); r.stored.key != key {
		return nil, fmt.Errorf("%w: %s holds a task that is %q", storage.ErrDamaged, key, r.Status)
	}
	return r, nil
}

func timerKey(until int64, id ID) string { return timerPrefix + sortable(until) + "/" + string(id) }

func taskTopic(id ID) string { return "task:" + string(id) }
