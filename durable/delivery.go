package durable

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func (tx *Tx) checkSignal(to ID, name string, value []byte) error {
	id, _, _ := strings.Cut(string(to), "@")
	kind, _, _ := strings.Cut(name, "@")
	switch {
	case kind == "" || !plain(kind, ".") || len(name)+len(to) > maxSignalName:
		return fmt.Errorf("%w: the name %.80q is not letters, digits, '.', '-' and '_', or is too long", ErrBadSignal, name)
	case len(value) > MaxSignalBytes:
		return fmt.Errorf("%w: a signal may have at most %d bytes", ErrLimit, MaxSignalBytes)
	case tx.task(ID(id)) == nil:
		return fmt.Errorf("%w: %.80q", ErrNoTask, id)
	}
	return nil
}

func (tx *Tx) signal(to ID, name string, value []byte) {
	if err := tx.checkSignal(to, name, value); err != nil {
		tx.Fail(err)
		return
	}
	if id, key, ok := strings.Cut(string(to), "@"); ok {
		to, name = ID(id), name+"@"+key
	}
	if r := tx.task(to); len(r.Early) >= MaxSignals && r.Early[name] == nil && !slices.Contains(r.Awaits, name) {
		tx.Fail(fmt.Errorf("%w: task %s holds %d signals that it has not awaited", ErrCrowded, to, MaxSignals))
		return
	}
	tx.deliver(to, name, value)
}

func (tx *Tx) deliver(to ID, name string, value []byte) {
	r := tx.task(to)
	if r.Status.Ended() || r.Early[name] != nil || tx.received(r, name) != nil {
		return
	}
	r = tx.own(r)
	r.keep(name, value)
	// A deadline holds even if no host was awake to see it pass.
	if r.Until == 0 || tx.Now().UnixMilli() <= r.Until {
		tx.settleAwait(r)
	}
}

func (r *record) keep(name string, value []byte) {
	if r.Early == nil {
		r.Early = map[string]json.RawMessage{}
	}
	r.Early[name] = value
}

// watchEnd subscribes r to the end of another task, if that is what the signal stands for.
func (tx *Tx) watchEnd(r *record, signal string) {
	id, ok := strings.CutPrefix(signal, endedSignal)
	if !ok {
		return
	}
	if other := tx.task(ID(id)); other == nil || other.Status.Ended() {
		r.keep(signal, []byte("null"))
	} else if !slices.Contains(other.Watchers, r.ID) {
		other = tx.own(other)
		other.Watchers = append(other.Watchers, r.ID)
	}
}

// settleAwait wakes a task if a signal that it awaits is there.
func (tx *Tx) settleAwait(r *record) {
	arrived := false
	for _, name := range r.Awaits {
		value := r.Early[name]
		if value == nil {
			value = tx.received(r, name)
		}
		if value != nil {
			if r.Received == nil {
				r.Received = map[string]json.RawMessage{}
			}
			r.Received[name] = value
		}
		arrived = arrived || r.Received[name] != nil
	}
	if arrived {
		maps.DeleteFunc(r.Early, func(name string, _ json.RawMessage) bool { return r.Received[name] != nil })
		tx.fileOldSignals(r)
		tx.makeReady(r)
	}
}
