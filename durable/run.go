package durable

import (
	"context"
	"strconv"
)

// Run is a task as its current phase sees it, valid until the phase returns.
type Run[In, Out any] struct {
	ID    ID
	Input In

	w *worker
}

// IdempotencyKey is the same each time this phase runs, after a crash or a retry, and different
// for every other phase and task. Give it to outside services, so that an effect happens once. In
// a Cleanup handler it is the key of the phase that was cut short, whose effect may need undoing.
func (r *Run[In, Out]) IdempotencyKey() string {
	return r.w.record.Salt + string(r.ID) + "-" + strconv.FormatInt(r.w.record.Step, 10)
}

// Attempt counts the tries of this phase by [Run.Retry], from 1.
func (r *Run[In, Out]) Attempt() int { return r.w.record.Attempts + 1 }

// Recovered reports whether this phase may have run before, in a process that died.
func (r *Run[In, Out]) Recovered() bool { return r.w.record.recovered }

// Phase is the checkpoint. In a Cleanup handler it tells how far the task got.
func (r *Run[In, Out]) Phase() Phase[In, Out] {
	phase, _ := r.w.phase.(Phase[In, Out])
	return phase
}

// Cause tells a Cleanup handler why the task is ending. It is nil in a phase.
func (r *Run[In, Out]) Cause() *TaskError {
	if rec := r.w.record; rec.Ending != "" {
		return &TaskError{rec.ID, rec.Ending, rec.Reason}
	}
	return nil
}

// Engine is the engine that runs the task.
func (r *Run[In, Out]) Engine() *Engine { return r.w.e }

// Scope is the scope that the task was created in.
func (r *Run[In, Out]) Scope() string { return r.ID.scope() }

// View reads in the task's scope.
func (r *Run[In, Out]) View(ctx context.Context, fn func(tx *Tx) error) error {
	return r.w.view(ctx, fn)
}

// Update commits in the middle of a phase, in the task's scope. It fails once the task has been
// aborted. To change something together with the next checkpoint, use [Run.Commit].
func (r *Run[In, Out]) Update(ctx context.Context, fn func(tx *Tx) error) error {
	return r.w.update(ctx, fn)
}

// Save replaces the checkpoint, inside [Run.Update], while the phase goes on. After a crash that
// checkpoint is what runs. Saving counts as progress, so it resets the crash count.
func (r *Run[In, Out]) Save(tx *Tx, checkpoint Phase[In, Out]) { r.w.save(tx, checkpoint) }

// Signalled fires when a signal may have arrived while the phase runs. See [Signal.Take].
func (r *Run[In, Out]) Signalled() <-chan struct{} { return r.w.signalled() }

func (r *Run[In, Out]) received(name string) []byte { return r.w.received(name) }

func (w *worker) view(ctx context.Context, fn func(tx *Tx) error) error {
	return w.e.View(ctx, func(tx *Tx) error { return fn(tx.In(w.record.ID.scope())) })
}

func (w *worker) save(tx *Tx, phase any) {
	if rec := tx.editTask(w.record.ID); rec != nil {
		w.checkpoint(tx, rec, phase)
		tx.OnCommit(w.acquit)
	}
}

func (w *worker) checkpoint(tx *Tx, rec *record, phase any) {
	if rec.Version != w.kind.version {
		rec.Version, rec.Input, rec.Cleanup = w.kind.version, tx.encode(w.input), w.kind.cleanup
	}
	rec.Phase, rec.State = w.kind.encodePhase(tx, phase)
	rec.Crashes = 0
}
