package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/perdure/perdure/storage"
)

// ErrUnfinished means that a task has no result yet.
var ErrUnfinished = errors.New("the task has not ended")

// Ref names a task whose result is an Out. It can be stored in a checkpoint or a document.
type Ref[Out any] struct{ ID ID }

// MarshalText stores the reference as its id.
func (ref Ref[Out]) MarshalText() ([]byte, error) { return []byte(ref.ID), nil }

// UnmarshalText reads a stored reference.
func (ref *Ref[Out]) UnmarshalText(text []byte) error {
	ref.ID = ID(text)
	return nil
}

// Result returns the task's result, or else a [*TaskError], [ErrUnfinished] or [ErrNoTask].
func (ref Ref[Out]) Result(tx *Tx) (out Out, err error) {
	err = resultOf(ref.ID, tx.task(ref.ID), &out)
	return out, err
}

func resultOf(id ID, r *record, into any) error {
	switch {
	case r == nil:
		return fmt.Errorf("%w: %q", ErrNoTask, id)
	case !r.Status.Ended():
		return ErrUnfinished
	case r.Status != Done:
		return &TaskError{r.ID, r.Status, r.Reason}
	default:
		return json.Unmarshal(r.Result, into)
	}
}

// lookUp finds many tasks. If more than a few are not in memory, it reads the ended children of
// parent in pages, since one by one they would take two queries each.
func (tx *Tx) lookUp(parent ID, ids []ID) []*record {
	const few = 8
	records, missing := make([]*record, len(ids)), 0
	for i, id := range ids {
		if v, _ := tx.peek(endedPrefix + string(id)); v.task != nil {
			records[i] = v.task
		} else {
			missing++
		}
	}
	paged := map[string]cell{}
	if missing > few {
		for _, row := range tx.scan(storage.Scan{Range: storage.Prefix(endedPrefix + string(parent) + ".")}) {
			paged[row.key] = row.cell
		}
	}
	for i, id := range ids {
		if records[i] != nil {
			continue
		}
		key := endedPrefix + string(id)
		if records[i] = tx.recordOf(keyed{key, paged[key]}); records[i] == nil {
			records[i] = tx.task(id)
		}
	}
	return records
}

// readAhead serves a view that asks for many tasks, such as a list of conversations, from a few
// pages of the unfinished ones. One by one, they would use up the queries of a D1 invocation.
func (tx *Tx) readAhead(id ID) (keyed, bool) {
	const few, most = 16, 2048
	if tx.lookups++; tx.lookups == few && tx.readOnly {
		watcher := tx.watcher
		tx.watcher, tx.ahead = nil, map[ID]keyed{} // it follows the tasks that are asked for, not all of these
		unfinished := storage.Range{Start: readyPrefix, End: waitingPrefix + "~"}
		for _, row := range tx.scanUpTo(storage.Scan{Range: unfinished, Limit: most}, 2*storage.PageBytes) {
			tx.ahead[ID(row.key[len(readyPrefix):])] = row
		}
		tx.watcher = watcher
	}
	row, ok := tx.ahead[id]
	return row, ok
}

// Wait returns the task's result once it has ended. Cancelling ctx ends the wait, not the task.
func (ref Ref[Out]) Wait(ctx context.Context, v Viewer) (out Out, err error) {
	var outcome error
	err = Until(ctx, v, func(tx *Tx) bool {
		out, outcome = ref.Result(tx)
		return outcome != ErrUnfinished //nolint:errorlint // Result returns it bare
	})
	if err != nil {
		var zero Out
		return zero, err
	}
	return out, outcome
}

// Ended is a signal that the task sends, to any task that awaits it, when it ends.
func (ref Ref[Out]) Ended() Signal[struct{}] { return Signal[struct{}]{endedSignal + string(ref.ID)} }

// Outcome is how one task ended.
type Outcome[Out any] struct {
	Value Out
	// Err is what [Ref.Result] reports.
	Err error
}

// Outcomes returns how each task ended, in order. It is for a phase that follows a join.
func Outcomes[Out, In, Own any](r *Run[In, Own], refs []Ref[Out]) []Outcome[Out] {
	outcomes, ids := make([]Outcome[Out], len(refs)), make([]ID, len(refs))
	for i, ref := range refs {
		ids[i] = ref.ID
	}
	err := r.View(r.w.ctx, func(tx *Tx) error {
		for i, rec := range tx.lookUp(r.ID, ids) {
			outcomes[i].Err = resultOf(ids[i], rec, &outcomes[i].Value)
		}
		return nil
	})
	if err != nil {
		r.w.spoil(err)
		for i := range outcomes {
			outcomes[i] = Outcome[Out]{Err: err}
		}
	}
	return outcomes
}

// Results returns the results of those tasks that are done, in order.
func Results[Out, In, Own any](r *Run[In, Own], refs []Ref[Out]) []Out {
	results := make([]Out, 0, len(refs))
	for _, outcome := range Outcomes(r, refs) {
		if outcome.Err == nil {
			results = append(results, outcome.Value)
		}
	}
	return results
}
