package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/perdure/perdure/durable"
)

// Await returns the value of a signal that was sent to the call's ID, or [ErrTimeout]. Until one
// of them is due it returns [ErrParked], which the tool passes on. A timeout of zero means none.
func Await[T any](ctx context.Context, call *Call, signal durable.Signal[T], timeout time.Duration) (T, error) {
	s, err := call.nextStep(ctx, "await "+signal.Name())
	if err == nil {
		err = s.await(ctx, wait{Signal: signal.For(call.key).Name(), Note: noteSignal}, timeout, nil)
	}
	return stepValue[T](s, err)
}

// AwaitTask returns the result of a task, and [ErrParked] until it has ended. See [Commit].
func AwaitTask[Out any](ctx context.Context, call *Call, task durable.Ref[Out]) (out Out, err error) {
	s, err := call.nextStep(ctx, "task "+string(task.ID))
	if err == nil {
		err = s.await(ctx, wait{Signal: task.Ended().Name(), Note: noteSignal}, 0, nil)
	}
	if err != nil {
		return out, err
	}
	var outcome error
	if err := call.turn.View(ctx, func(tx *durable.Tx) error {
		out, outcome = task.Result(tx)
		return nil
	}); err != nil {
		return out, engineError(err)
	}
	return out, outcome
}

// Sleep returns [ErrParked] until d has passed since it was first called.
func (c *Call) Sleep(ctx context.Context, d time.Duration) error {
	s, err := c.nextStep(ctx, "sleep")
	if err == nil {
		err = s.await(ctx, wait{Note: noteSignal}, max(d, 1), nil)
	}
	if errors.Is(err, ErrTimeout) {
		return nil
	}
	return err
}

// Rerun returns an error for the tool to pass on, after which the tool runs again from its top: for
// one that has lost something that its stored steps can rebuild. A call may do so 100 times.
func (c *Call) Rerun() error {
	const mostReruns = 100
	canPark, t := c.canPark(), c.turn
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.top.state.Reruns++; c.top.state.Reruns > mostReruns || !canPark {
		return fmt.Errorf("%w: the tool %s lost its place, and cannot start again", ErrLimit, c.Tool)
	}
	return c.park(wait{Until: t.space.engine.Now().UnixMilli(), Note: noteCommand})
}

// await takes the signal or parks. begin runs in the commit that first stores the step.
func (s *step) await(ctx context.Context, w wait, timeout time.Duration, begin func(tx *durable.Tx)) error {
	if !s.Done {
		err := s.save(ctx, func(tx *durable.Tx) {
			if !s.found && timeout != 0 {
				s.Until = tx.Now().Add(timeout + time.Millisecond - 1).UnixMilli()
			}
			if !s.found && begin != nil {
				begin(tx)
			}
			if w.Signal != "" {
				s.Value, s.Done = internals.RawSignal(w.Signal).Take(tx)
			}
			s.TimedOut = !s.Done && s.Until != 0 && s.Until <= tx.Now().UnixMilli()
			s.Done = s.Done || s.TimedOut
		})
		if err != nil {
			return err
		}
	}
	switch w.Until = s.Until; {
	case !s.Done:
		return s.call.park(w)
	case s.TimedOut:
		return ErrTimeout
	}
	return nil
}
