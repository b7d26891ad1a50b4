package durable

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

// decodeRow checks what a key and the frame of its value show, and returns the task that it holds, if any.
func decodeRow(row storage.Row) (*record, error) {
	has := func(prefix string) bool { return strings.HasPrefix(row.Key, prefix) }
	ok := false
	switch {
	case has(readyPrefix), has(waitingPrefix), has(endedPrefix):
		r, err := decodeRecord(row.Key, row.Value)
		if err == nil && r.ID.valid() && plain(r.Name+r.Phase, ".") && (r.Status.Ended() || !has(endedPrefix)) && (r.Pause == "" || has(waitingPrefix)) {
			return r, nil
		}
		return nil, errors.New("it is not the record of a task in that state")
	case has(timerPrefix):
		at, id, _ := strings.Cut(row.Key[len(timerPrefix):], "/")
		ok = sortable(parseSortable(at)) == at && parseSortable(at) > int64(storage.Busy) && ID(id).valid()
	case has(logPrefix):
		scope, position, _ := strings.Cut(row.Key[len(logPrefix):], "/")
		ok = plain(scope, "") && sortable(parseSortable(position)) == position
	case has(documentPrefix):
		if _, _, _, err := splitDocument(row.Value); err != nil {
			return nil, errors.New("the document has no version")
		}
		ok = strings.Count(row.Key, "/") >= 3
	default:
		ok = row.Key == moveKey || wholeInbox().Contains(row.Key)
	}
	if !ok {
		return nil, errors.New("no space has such a key")
	}
	return nil, nil
}

// Check verifies that every row of a store can be read, and that its tasks, timers and wake time
// agree. It returns a [*Damage] if not. It claims and writes nothing, so nobody may be writing.
// Its memory grows with the unfinished tasks only.
func Check(ctx context.Context, store storage.Store) error {
	c := &checker{live: map[ID]*record{}, timers: map[string]bool{}, counted: map[ID]int{}}
	head, err := store.Head(ctx)
	if err == nil {
		err = c.read(ctx, store)
	}
	if err != nil {
		return err
	}
	if c.move.State != movestate.Loading { // until its last commit, an import is not part of the space
		c.tasks()
		c.wake(head.Wake)
	}
	return c.orNil()
}

type checker struct {
	Damage
	live    map[ID]*record
	timers  map[string]bool
	counted map[ID]int // unfinished children, by the tallies
	move    movestate.Move
}

func (c *checker) read(ctx context.Context, store storage.Store) error {
	whole := storage.Split(store)
	scan := storage.Scan{Range: storage.Prefix("")}
	for limit := 1024; ; {
		scan.Limit = limit
		rows, more, err := whole.Scan(ctx, scan)
		if errors.Is(err, storage.ErrDamaged) && limit > 1 {
			limit = 1 // find the row, and lose none of its neighbours
			continue
		} else if errors.Is(err, storage.ErrDamaged) {
			c.add("%s", strings.TrimPrefix(err.Error(), storage.ErrDamaged.Error()+": "))
			if rows, _, err = store.Scan(ctx, scan); err != nil || len(rows) == 0 {
				return c.orNil() // there is no reading past it
			}
			scan, limit = scan.After(rows[0].Key), 1024
			continue
		} else if err != nil {
			return err
		}
		for _, row := range rows {
			c.row(row)
			scan = scan.After(row.Key)
		}
		if !more {
			return c.endedTwice(ctx, whole)
		}
	}
}

func (c *checker) row(row storage.Row) {
	r, err := decodeRow(row)
	switch {
	case err != nil:
		c.add("%.120q: %v", row.Key, err)
	case !json.Valid(row.Value):
		c.add("%.120q: the value is not JSON", row.Key)
	case row.Key == moveKey:
		if c.move, err = decodeMove(row.Value); err != nil {
			c.add("%q: it is not the state of a move", row.Key)
		}
	case strings.HasPrefix(row.Key, timerPrefix):
		c.timers[row.Key] = true
	case strings.HasPrefix(row.Key, tallyPrefix):
		var stored struct{ D tally }
		_ = json.Unmarshal(row.Value, &stored) // one that does not decode counts none, which shows
		c.counted[ID(row.Key[len(tallyPrefix):])] = stored.D.Live
	case r == nil || r.Status.Ended():
	case c.live[r.ID] != nil:
		c.add("task %s is stored as both running and waiting", r.ID)
	default:
		r.Input, r.State, r.Result, r.Received = nil, nil, nil, nil
		c.live[r.ID] = r
	}
}

func (c *checker) endedTwice(ctx context.Context, store storage.Store) error {
	for _, id := range slices.Sorted(maps.Keys(c.live)) {
		if raw, err := store.Get(ctx, endedPrefix+string(id)); err != nil {
			return err
		} else if raw != nil {
			c.add("task %s is stored as both ended and unfinished", id)
		}
	}
	return nil
}

func (c *checker) tasks() {
	for _, id := range slices.Sorted(maps.Keys(c.counted)) {
		if c.live[id] == nil {
			c.add("children are counted for task %s, which is not at work", id)
		}
	}
	children, timers := map[ID]int{}, maps.Clone(c.timers)
	for id := range c.live {
		children[id.parent()]++
	}
	for _, id := range slices.Sorted(maps.Keys(c.live)) {
		r := c.live[id]
		if parent := id.parent(); parent != "" && c.live[parent] == nil {
			c.add("task %s is unfinished, but its parent is not", id)
		}
		if c.counted[id] != children[id] {
			c.add("task %s counts %d unfinished children and has %d", id, c.counted[id], children[id])
		}
		if until := r.stored.until; until != 0 && !timers[timerKey(until, id)] {
			c.add("task %s has a deadline and no timer", id)
		} else {
			delete(timers, timerKey(until, id))
		}
		due := r.Status == Running || r.Pause == pausedDue || r.Pause == pausedInterrupted
		if waits := r.Until != 0 || len(r.Awaits) > 0 || r.Join != "" && c.counted[id] > 0; !due && !waits {
			c.add("task %s waits for nothing that can come", id)
		} else if due && waits {
			c.add("task %s is due and also waits", id)
		}
		for _, name := range r.Awaits {
			other, ok := strings.CutPrefix(name, endedSignal)
			if watched := c.live[ID(other)]; ok && r.Until == 0 && (watched == nil || !slices.Contains(watched.Watchers, id)) {
				c.add("task %s awaits the end of %s, which will not tell it", id, other)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(timers)) {
		c.add("%q: no task has this deadline", key)
	}
}

// wake makes sure that a host would come in time.
func (c *checker) wake(wake storage.Wake) {
	if wake == storage.Busy {
		return
	} else if c.move.Holds() || wake == storage.Held {
		if !c.move.Holds() || wake != storage.Held {
			c.add("the wake time %d does not fit a move that is %q", wake, c.move.State)
		}
		return
	}
	for _, id := range slices.Sorted(maps.Keys(c.live)) {
		r := c.live[id]
		if until := r.stored.until; r.Status == Running && wake == storage.Never || until != 0 && (wake == storage.Never || int64(wake) > until) {
			c.add("task %s is due before the space's wake time of %d", id, wake)
		}
	}
}
