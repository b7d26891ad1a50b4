package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	switch r := tx.task(ref.ID); {
	case r == nil:
		return out, fmt.Errorf("%w: %q", ErrNoTask, ref.ID)
	case !r.Status.Ended():
		return out, ErrUnfinished
	case r.Status != Done:
		return out, &TaskError{r.ID, r.Status, r.Reason}
	default:
		return out, json.Unmarshal(r.Result, &out)
	}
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
	outcomes := make([]Outcome[Out], len(refs))
	err := r.View(r.w.ctx, func(tx *Tx) error {
		for i, ref := range refs {
			outcomes[i].Value, outcomes[i].Err = ref.Result(tx)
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
