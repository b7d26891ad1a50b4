package durable

import (
	"errors"
	"fmt"
	"hash/fnv"
	"time"
)

// The methods of Run only pass their arguments on, to functions that are kept from being inlined:
// otherwise each kind of task would carry its own copy of them.

// Next is what a phase asks for when it returns. Make one with a method of [Run].
type Next struct {
	apply func(tx *Tx, rec *record)
	// cause is why a phase gave up. A failure of the store is not the task's own.
	cause error
	note  string
}

// Note says what the task waits for, in [TaskInfo].
func (n Next) Note(note string) Next {
	n.note = note
	return n
}

func (n Next) store(tx *Tx, rec *record) {
	switch {
	case n.apply == nil:
		tx.Fail(errors.New("durable: the phase returned no next step"))
	case errors.Is(n.cause, ErrStorage), errors.Is(n.cause, ErrBlocked):
		tx.Fail(n.cause)
	default:
		n.apply(tx, rec)
		if n.note != "" && rec.Status == Waiting {
			rec.Note = n.note
		}
	}
}

// advance stores the next checkpoint, then lets wait say when it runs.
//
//go:noinline
func (w *worker) advance(phase any, wait func(tx *Tx, rec *record)) Next {
	return Next{apply: func(tx *Tx, rec *record) {
		if rec.Ending != "" {
			tx.Fail(errors.New("durable: a Cleanup handler must return End or Retry"))
			return
		}
		w.checkpoint(tx, rec, phase)
		rec.Step++
		rec.Attempts, rec.Reason = 0, ""
		tx.makeWaiting(rec)
		wait(tx, rec)
	}}
}

// Goto runs the next phase as soon as it is stored.
func (r *Run[In, Out]) Goto(next Phase[In, Out]) Next { return r.w.goTo(next) }

//go:noinline
func (w *worker) goTo(next any) Next {
	return w.advance(next, func(tx *Tx, rec *record) {
		if tx.makeReady(rec); w.kind.direct {
			w.handover = handover{rec.turn, w.kind, w.input, next}
		}
	})
}

// Sleep runs the next phase after d. A sleeping task holds no goroutine and no memory.
func (r *Run[In, Out]) Sleep(d time.Duration, next Phase[In, Out]) Next {
	return r.SleepUntil(r.w.e.Now().Add(d), next)
}

// SleepUntil runs the next phase at t.
func (r *Run[In, Out]) SleepUntil(t time.Time, next Phase[In, Out]) Next {
	return r.w.sleepUntil(t, next)
}

//go:noinline
func (w *worker) sleepUntil(t time.Time, next any) Next {
	return w.advance(next, func(_ *Tx, rec *record) { rec.Until = deadline(t) })
}

// Await runs the next phase when the signal has arrived, which it may have already, or when the
// timeout has passed. A timeout of zero means none. See [Signal.Received].
func (r *Run[In, Out]) Await(signal AnySignal, timeout time.Duration, next Phase[In, Out]) Next {
	var until time.Time
	if timeout != 0 {
		until = r.w.e.Now().Add(timeout)
	}
	return r.AwaitAny([]AnySignal{signal}, until, next)
}

// AwaitAny is [Run.Await] for the first of several signals. The zero time means no deadline.
func (r *Run[In, Out]) AwaitAny(signals []AnySignal, until time.Time, next Phase[In, Out]) Next {
	return r.w.awaitAny(signals, until, next)
}

//go:noinline
func (w *worker) awaitAny(signals []AnySignal, until time.Time, next any) Next {
	return w.advance(next, func(tx *Tx, rec *record) {
		if !until.IsZero() {
			rec.Until = deadline(until)
		}
		for _, signal := range signals {
			rec.Awaits = append(rec.Awaits, signal.Name())
			tx.watchEnd(rec, signal.Name())
		}
		tx.settleAwait(rec)
	})
}

// Join runs the next phase when the task's children have ended. See [Results] and [Outcomes].
func (r *Run[In, Out]) Join(mode JoinMode, next Phase[In, Out]) Next { return r.w.join(mode, next) }

//go:noinline
func (w *worker) join(mode JoinMode, next any) Next {
	return w.advance(next, func(tx *Tx, rec *record) {
		if mode != All && mode != Any && mode != FailFast {
			tx.Fail(fmt.Errorf("durable: %q is not a way to join", mode))
		}
		rec.Join = mode
		tx.settleJoin(rec)
	})
}

// Commit stores what fn changes together with the next step that it returns.
func (r *Run[In, Out]) Commit(fn func(tx *Tx) Next) Next { return committing(fn) }

//go:noinline
func committing(fn func(tx *Tx) Next) Next {
	return Next{apply: func(tx *Tx, rec *record) { fn(tx).store(tx, rec) }}
}

// Done ends the task with a result. Children that are still running are aborted.
func (r *Run[In, Out]) Done(result Out) Next { return success(result) }

//go:noinline
func success(result any) Next {
	return Next{apply: func(tx *Tx, rec *record) {
		if rec.Ending == "" {
			rec.Result = tx.encode(result)
		}
		tx.conclude(rec, Done, "")
	}}
}

// Fail ends the task with an error, whose text is stored. If err is an [ErrStorage] the phase runs
// again when the store is back, and if it is an [ErrBlocked] the task waits for new code.
func (r *Run[In, Out]) Fail(err error) Next { return failure(err) }

//go:noinline
func failure(err error) Next {
	return Next{cause: err, apply: func(tx *Tx, rec *record) { tx.conclude(rec, Failed, fmt.Sprint(err)) }}
}

// End finishes a Cleanup handler. The task keeps the outcome that it was ending with.
func (r *Run[In, Out]) End() Next { return cleanedUp() }

//go:noinline
func cleanedUp() Next {
	return Next{apply: func(tx *Tx, rec *record) {
		if rec.Ending == "" {
			tx.Fail(errors.New("durable: End is for a Cleanup handler; a phase returns Done or Fail"))
			return
		}
		tx.finish(rec)
	}}
}

// conclude ends a phase's task, or the cleaning up of one.
func (tx *Tx) conclude(rec *record, outcome Status, reason string) {
	if rec.Ending == "" {
		tx.end(rec, outcome, reason)
		return
	}
	if reason != "" {
		rec.Reason += "; cleaning up failed: " + reason
	}
	tx.finish(rec)
}

// Retry runs this phase again after a stored pause, or fails the task with err when the attempts
// of its [RetryPolicy] are used up.
func (r *Run[In, Out]) Retry(err error) Next { return r.RetryAfter(err, 0) }

// RetryAfter is [Run.Retry] with a pause of at least d.
func (r *Run[In, Out]) RetryAfter(err error, d time.Duration) Next { return r.w.retryAfter(err, d) }

//go:noinline
func (w *worker) retryAfter(err error, d time.Duration) Next {
	policy := w.kind.retry
	return Next{cause: err, apply: func(tx *Tx, rec *record) {
		if rec.Attempts++; rec.Attempts >= policy.Attempts {
			tx.conclude(rec, Failed, fmt.Sprintf("%v (after %d attempts)", err, rec.Attempts))
			return
		}
		pause := backoff(rec.Attempts, policy.First, policy.Max)
		// Up to a quarter more, by id, so that tasks that failed together do not return together.
		spread := fnv.New32a()
		spread.Write([]byte(rec.ID))
		pause += pause / 1024 * time.Duration(spread.Sum32()%256)
		tx.makeWaiting(rec)
		rec.Until, rec.Note = deadline(tx.Now().Add(max(pause, d))), fmt.Sprintf("retrying: %v", err)
	}}
}
