package durable

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/internal/order"
	"github.com/perdure/perdure/storage"
)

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
	if r := tx.ownTask(id); r != nil {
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
	if own := tx.ownTask(r.ID); own != nil {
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
	const few = 8 // most transactions have one, and a map would be most of what they allocate
	if tx.changes.tasks = append(tx.changes.tasks, r); tx.byID != nil {
		tx.byID[r.ID] = r
	} else if len(tx.changes.tasks) > few {
		tx.byID = map[ID]*record{}
		for _, r := range tx.changes.tasks {
			tx.byID[r.ID] = r
		}
	}
}

// ownTask returns this transaction's own copy of a record, if it has one.
func (tx *Tx) ownTask(id ID) *record {
	if tx.byID != nil {
		return tx.byID[id]
	}
	for _, r := range slices.Backward(tx.changes.tasks) {
		if r.ID == id {
			return r
		}
	}
	return nil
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
	for _, r := range tx.changes.tasks {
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
