package durable

import (
	"context"

	"github.com/perdure/perdure/storage"
)

// pause says what a paused task does when it is resumed.
type pause string

const (
	pausedWaiting     pause = "waiting"     // it goes on waiting
	pausedDue         pause = "due"         // its next phase starts
	pausedInterrupted pause = "interrupted" // its phase is recovered, since the original may have run it
)

// pause keeps a task from running. Signals and the ends of children still reach it.
func (r *record) pause(ifRunning pause) {
	if r.Status == Running {
		r.Status, r.Pause = Waiting, ifRunning
	} else if r.Status == Waiting && r.Pause == "" {
		r.Pause = pausedWaiting
	}
}

func (tx *Tx) unpause(r *record) {
	if r.Pause == "" {
		return
	}
	r = tx.own(r)
	was := r.Pause
	if r.Pause = ""; was != pausedWaiting && r.Status == Waiting {
		tx.makeReady(r)
		r.recovered = was == pausedInterrupted
	}
}

// resume lets a paused task and its children go on. It does nothing to any other task.
func (tx *Tx) resume(id ID) {
	r := tx.task(id)
	if r == nil || r.Pause == "" {
		return
	}
	tx.unpause(r)
	if tx.tally(r).Live > 0 {
		for _, child := range tx.liveTasks(string(id) + ".") {
			tx.unpause(child)
		}
	}
}

// Resume lets all the work go on that [Engine.Import] paused, and returns the number of tasks.
// Deadlines that have passed meanwhile are due at once. If nothing is paused, it claims nothing.
func (e *Engine) Resume(ctx context.Context) (int, error) {
	return e.eachPaused(ctx, func(ids []ID) error {
		return e.Update(ctx, func(tx *Tx) error {
			for _, id := range ids {
				if r := tx.task(id); r != nil {
					tx.unpause(r)
				}
			}
			return nil
		})
	})
}

// countPaused counts the tasks that wait for [Engine.Resume]. It reads every waiting task.
func (e *Engine) countPaused(ctx context.Context) (int, error) {
	return e.eachPaused(ctx, func([]ID) error { return nil })
}

func (e *Engine) eachPaused(ctx context.Context, visit func([]ID) error) (total int, err error) {
	page := storage.Scan{Range: storage.Prefix(waitingPrefix), Limit: 500}
	for more := true; more; {
		var ids []ID
		err := e.View(ctx, func(tx *Tx) error {
			rows := tx.scan(page)
			more = len(rows) == page.Limit
			for _, row := range rows {
				page = page.After(row.key)
				if r := tx.recordOf(row); r != nil && r.Pause != "" {
					ids = append(ids, r.ID)
				}
			}
			return nil
		})
		if err == nil && len(ids) > 0 {
			err = visit(ids)
		}
		if err != nil {
			return total, err
		}
		total += len(ids)
	}
	return total, nil
}
