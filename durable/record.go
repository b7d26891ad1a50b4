package durable

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/internal/order"
	"github.com/perdure/perdure/storage"
)

// ID names a task. A child's id is its parent's, a dot and a number.
type ID string

const maxID = 512

func (id ID) valid() bool { return id != "" && len(id) <= maxID && plain(string(id), ".:") }

func (id ID) parent() ID { return id[:max(strings.LastIndexByte(string(id), '.'), 0)] }

func (id ID) child(n int) ID { return id + "." + ID(strconv.Itoa(n)) }

func (id ID) scope() string { return string(id[:max(strings.IndexByte(string(id), ':'), 0)]) }

// Status is where a task is in its life.
type Status string

// The statuses of a task. The last three are final.
const (
	Running Status = "running"
	Waiting Status = "waiting" // for a deadline, a signal or its children, holding nothing
	Blocked Status = "blocked" // its definition is missing, or cannot read it; never stored
	Paused  Status = "paused"  // it came with a copy of a space, and waits for [Engine.Resume]
	Done    Status = "done"
	Failed  Status = "failed"
	Aborted Status = "aborted"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == Done || s == Failed || s == Aborted }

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

func (tx *Tx) recordOf(row keyed) *record {
	if row.task != nil || row.raw == nil {
		return row.task
	}
	r, err := decodeRecord(row.key, row.raw)
	if err != nil {
		tx.Fail(err)
	}
	return r
}

// task returns a record that must not be changed, or nil.
func (tx *Tx) task(id ID) *record {
	if r := tx.tasks[id]; r != nil {
		if r.erased {
			return nil
		}
		return r
	}
	if !id.valid() {
		return nil
	}
	if tx.watcher != nil {
		tx.watcher.add(taskTopic(id))
	}
	// In the order of a task's life, so that a reader beside the owner does not miss one that moves.
	prefixes := []string{readyPrefix, waitingPrefix, readyPrefix, endedPrefix}
	if tx.s != nil {
		tx.e.mu.Lock()
		r := tx.s.ready[id]
		tx.e.mu.Unlock()
		if r != nil {
			return r
		}
		if v, _ := tx.peek(endedPrefix + string(id)); v.task != nil {
			return v.task
		}
		prefixes = []string{waitingPrefix, endedPrefix}
	}
	if row, ok := tx.readAhead(id); ok {
		return tx.recordOf(row)
	}
	for _, prefix := range prefixes {
		key := prefix + string(id)
		if v := tx.get(key); !v.absent() {
			return tx.recordOf(keyed{key, v})
		}
	}
	return nil
}

// editTask returns this transaction's own copy of a record, or nil.
func (tx *Tx) editTask(id ID) *record { return tx.own(tx.task(id)) }

func (tx *Tx) own(r *record) *record {
	if r == nil {
		return nil
	}
	if own := tx.tasks[r.ID]; own != nil {
		return own
	}
	own := *r
	own.Received, own.Early, own.Watchers = maps.Clone(r.Received), maps.Clone(r.Early), slices.Clip(r.Watchers)
	tx.addTask(&own)
	return &own
}

func (tx *Tx) addTask(r *record) {
	if tx.readOnly {
		tx.Fail(errReadOnly)
	}
	if tx.tasks == nil {
		tx.tasks = map[ID]*record{}
	}
	tx.tasks[r.ID] = r
	tx.changes.tasks = append(tx.changes.tasks, r)
}

// liveTasks returns the unfinished tasks whose ids start with prefix, in order of id.
func (tx *Tx) liveTasks(prefix string) []*record {
	found := map[ID]*record{}
	add := func(r *record) {
		if r != nil && strings.HasPrefix(string(r.ID), prefix) {
			found[r.ID] = r
		}
	}
	for _, row := range tx.scan(storage.Scan{Range: storage.Prefix(waitingPrefix + prefix)}) {
		add(tx.recordOf(row))
	}
	if tx.s == nil {
		for _, row := range tx.scan(storage.Scan{Range: storage.Prefix(readyPrefix + prefix)}) {
			add(tx.recordOf(row))
		}
	} else {
		tx.watcher.addRange(storage.Prefix(readyPrefix + prefix))
		tx.e.mu.Lock()
		for _, r := range tx.s.ready {
			add(r)
		}
		tx.e.mu.Unlock()
	}
	for _, r := range tx.tasks {
		add(r)
	}
	maps.DeleteFunc(found, func(_ ID, r *record) bool { return r.Status.Ended() })
	live := slices.Collect(maps.Values(found))
	order.By(live, func(r **record) ID { return (*r).ID })
	return live
}

// saveTasks writes the records that the transaction changed, and keeps the timers in step.
func (tx *Tx) saveTasks() {
	if len(tx.changes.tasks) == 0 {
		return
	}
	now, first, firstGone := tx.Now().UnixMilli(), tx.timer, false
	for _, r := range tx.changes.tasks {
		if r.Pause != "" || tx.s.hold.State == movestate.Loading {
			r.pause(pausedDue)
		}
		was, is := r.stored, r.place()
		r.stored, r.Updated = is, now
		if was.key != "" && was.key != is.key {
			tx.set(was.key, cell{})
		}
		if is.key != "" {
			tx.set(is.key, cell{task: r})
		}
		if was.until != is.until && was.until != 0 {
			tx.set(timerKey(was.until, r.ID), cell{})
			firstGone = firstGone || was.until <= first
		}
		if was.until != is.until && is.until != 0 {
			tx.set(timerKey(is.until, r.ID), cell{raw: []byte("1")})
			tx.timer = min(cmp.Or(tx.timer, is.until), is.until)
		}
		if was.status != is.status || was.note != is.note || was.key != is.key {
			tx.changes.topics = append(tx.changes.topics, taskTopic(r.ID))
		}
	}
	if firstGone {
		tx.timer = tx.firstTimer()
	}
}

func (tx *Tx) firstTimer() int64 {
	for _, row := range tx.scan(storage.Scan{Range: storage.Prefix(timerPrefix), Limit: 1}) {
		return parseSortable(row.key[len(timerPrefix):])
	}
	return 0
}
