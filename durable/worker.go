package durable

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"time"
)

// errSuperseded cancels a phase whose task has moved on without it.
var errSuperseded = fmt.Errorf("the task was stopped: %w", context.Canceled)

// handover is what one phase passes in memory to the next, which is the one of that turn.
type handover struct {
	turn         int64
	kind         *kind
	input, phase any
}

// worker is one run of one phase.
type worker struct {
	e      *Engine
	s      *session
	record *record // as it was when the phase became due
	kind   *kind   // nil if the program lacks it
	input  any     // a pointer
	phase  any
	// inherited came from the task's previous phase, and handover goes to its next.
	inherited, handover handover
	ctx                 context.Context
	cancel              context.CancelCauseFunc

	// Guarded by the engine's mutex.
	next     *record // the task's next turn
	returned bool
	counted  bool // this run was counted as a crash in advance
	suspect  bool // it holds the engine's place for a task near the crash limit
	spoiled  error
	overdue  *time.Timer
	signals  chan struct{}
	early    int // signals not yet awaited, when last seen
}

func (w *worker) work() {
	defer w.acquit()
	run, err := w.prepare()
	if err != nil {
		w.block(err.Error())
		return
	}
	if w.record.recovered && !w.reattaching() && !w.countCrash() {
		return
	}
	// The batch that made this phase due may also have stopped it; the mutex waits for all of it.
	w.e.mu.Lock()
	stopped := w.ctx.Err() != nil
	w.e.mu.Unlock()
	if stopped {
		return
	}
	next := w.protect(run)
	w.e.mu.Lock()
	w.returned = true
	if w.spoiled != nil {
		next = failure(w.spoiled)
	}
	w.e.mu.Unlock()
	// A phase that was cancelled has not failed, whatever it says.
	if w.ctx.Err() == nil {
		w.conclude(next)
	}
}

// prepare decodes the checkpoint, so that a phase sees the same with and without a crash.
func (w *worker) prepare() (run func(context.Context) Next, err error) {
	if err := w.kind.accepts(w.record); err != nil {
		return nil, err
	}
	defer w.catch(&err)
	w.input, run = w.kind.newRun(w)
	if from := w.inherited; from.turn == w.record.turn && from.kind == w.kind {
		reflect.ValueOf(w.input).Elem().Set(reflect.ValueOf(from.input).Elem())
		w.phase = from.phase
		return run, nil
	}
	w.phase, err = w.kind.decode(w.record, w.input)
	return run, err
}

func (w *worker) reattaching() bool {
	reattacher, ok := w.phase.(Reattacher)
	return ok && w.record.Ending == "" && reattacher.Reattaching()
}

// catch turns a panic of the application's code into an error.
func (w *worker) catch(err *error) {
	p := recover()
	if p == nil {
		return
	}
	w.e.log.Error("a task panicked", "task", w.record.ID, "name", w.record.Name, "stack", string(debug.Stack()))
	if cause, ok := p.(error); ok && errors.Is(cause, ErrBadSignal) {
		*err = cause
	} else {
		*err = fmt.Errorf("panic: %v", p)
	}
}

func (w *worker) protect(run func(context.Context) Next) (next Next) {
	var err error
	func() {
		defer w.catch(&err)
		next = run(w.ctx)
	}()
	if err != nil {
		return failure(err)
	}
	return next
}

// conclude stores a phase's next step. One that cannot be stored fails the task.
func (w *worker) conclude(next Next) {
	store := func(next Next) error {
		return w.update(w.ctx, func(tx *Tx) (err error) {
			defer w.catch(&err)
			next.store(tx, tx.editTask(w.record.ID))
			return nil
		})
	}
	err := store(next)
	if err != nil && !w.stopped(err) {
		if err = store(failure(err)); err != nil && !w.stopped(err) {
			w.block(err.Error())
		}
	}
}

// stopped deals with an error that is not the task's own, and reports whether it was one.
func (w *worker) stopped(err error) bool {
	switch {
	case w.ctx.Err() != nil, errors.Is(err, errSuperseded):
	case errors.Is(err, ErrStorage):
		_ = w.e.fail(w.s, err) // the next session runs the phase again
	case errors.Is(err, ErrBlocked):
		w.block(err.Error())
	default:
		return false
	}
	return true
}

// update commits on behalf of the phase, for as long as it is the task's current one.
func (w *worker) update(ctx context.Context, fn func(tx *Tx) error) error {
	return w.e.update(ctx, w.s, w.record.ID.scope(), func(tx *Tx) error {
		if r := tx.task(w.record.ID); r == nil || r.Status != Running || r.turn != w.record.turn {
			return errSuperseded
		}
		tx.parent = w.record.ID
		return fn(tx)
	})
}

// countCrash stores, before a recovered phase runs, that it is being tried again. Tasks near the
// limit take turns, so that one that kills the host does not use up the others' allowance.
func (w *worker) countCrash() (run bool) {
	limit := w.e.opts.MaxCrashes
	if w.record.Crashes >= limit {
		w.conclude(failure(fmt.Errorf("the host stopped %d times in a row during the phase %q", limit+1, w.record.Phase)))
		return false
	}
	if w.record.Crashes >= limit/2 {
		select {
		case w.e.suspect <- struct{}{}:
		case <-w.ctx.Done():
			return false
		}
	}
	w.e.mu.Lock()
	w.suspect, w.counted = w.record.Crashes >= limit/2, true
	w.e.mu.Unlock()
	err := w.update(w.ctx, func(tx *Tx) error {
		tx.editTask(w.record.ID).Crashes++
		return nil
	})
	if err != nil && !w.stopped(err) {
		w.block(err.Error())
	}
	return err == nil
}

// acquit lets the next task near the crash limit run.
func (w *worker) acquit() {
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	if w.suspect {
		w.suspect = false
		<-w.e.suspect
	}
}

// spoil keeps the result of a phase that went on after a failed read from being stored.
func (w *worker) spoil(err error) {
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	w.spoiled = err
}

// block sets the task aside until new code arrives. Its record stays as it is.
func (w *worker) block(reason string) {
	id := w.record.ID
	w.e.log.Warn("a task is blocked", "task", id, "name", w.record.Name)
	// If this fails, the task has moved on or the next session finds it.
	_ = w.update(w.ctx, func(*Tx) error {
		w.e.mu.Lock()
		defer w.e.mu.Unlock()
		if w.e.defs[w.record.Name] != w.kind {
			w.next = w.record // the code arrived meanwhile
			return nil
		}
		w.s.blocked[id] = reason
		w.e.watches.poke(taskTopic(id))
		w.e.watches.poke(readyPrefix + string(id))
		return nil
	})
}

func (w *worker) signalled() <-chan struct{} {
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	if w.signals == nil {
		w.signal() // one may have come before anyone listened
	}
	return w.signals
}

// signal is called with the engine's mutex held.
func (w *worker) signal() {
	if w.signals == nil {
		w.signals = make(chan struct{}, 1)
	}
	select {
	case w.signals <- struct{}{}:
	default:
	}
}
