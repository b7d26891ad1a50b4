package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/model"
)

// stepRecord is one stored step of a call. When the tool runs again, the step gives what it gave before.
type stepRecord struct {
	// What identifies the step, so that a tool that takes another path the second time is caught.
	What     string          `json:"what"`
	Done     bool            `json:"done,omitempty"`
	Value    json.RawMessage `json:"value,omitempty"`
	TimedOut bool            `json:"timed_out,omitempty"`
	Until    int64           `json:"until,omitempty"`
	Op       *binding        `json:"op,omitempty"`
	Call     *callState      `json:"call,omitempty"`
}

type step struct {
	stepRecord
	call  *Call
	key   string
	found bool // it was stored by an earlier run of the tool
}

func (c *Call) nextStep(ctx context.Context, what string) (*step, error) {
	if c.top.waiting != nil {
		return nil, ErrParked
	}
	if c.steps++; c.steps > MaxStepsPerCall {
		return nil, fmt.Errorf("%w: a call may store at most %d steps", ErrLimit, MaxStepsPerCall)
	}
	return c.loadStep(ctx, c.key+"-"+strconv.Itoa(c.steps), what)
}

func (c *Call) loadStep(ctx context.Context, key, what string) (*step, error) {
	s := &step{call: c, key: key}
	if c.top.snapshot().Stepped {
		if err := c.turn.View(ctx, func(tx *durable.Tx) error {
			s.stepRecord, s.found = c.top.readStep(tx, key)
			return nil
		}); err != nil {
			return nil, engineError(err)
		}
	}
	if s.found && s.What != what {
		return nil, fmt.Errorf("the tool %s took another path when it ran again: step %d was %q and is now %q", c.Tool, c.steps, s.What, what)
	}
	s.What = what
	return s, nil
}

// readStep reads ahead once a tool has gone over a few stored steps again. With a query for each,
// a tool with hundreds would never get back to where it was within one D1 invocation.
func (c *Call) readStep(tx *durable.Tx, key string) (stepRecord, bool) {
	const few, mostBytes = 8, 4 << 20
	if rec, ok := c.ahead[key]; ok {
		delete(c.ahead, key)
		return rec, true
	}
	rec, found := stepDocs.At(key).Get(tx)
	if found {
		if c.replayed++; c.replayed == few {
			c.ahead = map[string]stepRecord{}
			for _, item := range stepDocs.At(c.key+"-").List(tx, durable.Page{Bytes: mostBytes}) {
				c.ahead[item.Key] = item.Value
			}
		}
	}
	return rec, found
}

// save stores the step, in one commit with whatever else change does.
func (s *step) save(ctx context.Context, change func(tx *durable.Tx)) error {
	return engineError(s.call.save(ctx, func(tx *durable.Tx) {
		change(tx)
		s.put(tx)
	}))
}

func (s *step) put(tx *durable.Tx) {
	top := s.call.top.state
	if top.Stepped = true; s.Done { // the call has got on, so its next wait for the runner starts afresh
		top.Outage, top.Polls = 0, 0
	}
	stepDocs.At(s.key).Set(tx, s.stepRecord)
}

func (s *step) finish(tx *durable.Tx, value any) {
	raw, err := json.Marshal(value)
	if err != nil {
		tx.Fail(err)
	}
	s.Done, s.Value = true, raw
}

func stepValue[T any](s *step, err error) (value T, _ error) {
	if err == nil {
		err = json.Unmarshal(s.Value, &value)
	}
	return value, err
}

// Step runs fn and stores its value, so that when the tool runs again it gets the value back. A
// crash between the two runs fn again. An error is not stored.
func Step[T any](ctx context.Context, call *Call, name string, fn func() (T, error)) (T, error) {
	s, err := call.nextStep(ctx, "step "+name)
	if err == nil && !s.Done {
		var value T
		if value, err = fn(); err == nil {
			err = s.save(ctx, func(tx *durable.Tx) { s.finish(tx, value) })
		}
	}
	return stepValue[T](s, err)
}

// Commit runs fn exactly once, in a transaction of the call's conversation, and stores its value
// with its changes. Tasks that it creates end with the run, unless they are background tasks.
func Commit[T any](ctx context.Context, call *Call, name string, fn func(tx *durable.Tx) (T, error)) (T, error) {
	s, err := call.nextStep(ctx, "commit "+name)
	if err == nil && !s.Done {
		err = s.save(ctx, func(tx *durable.Tx) {
			value, err := fn(tx)
			if err != nil {
				tx.Fail(err)
			}
			s.finish(tx, value)
		})
	}
	return stepValue[T](s, err)
}

// Invoke calls another tool, through the same hooks and approvals as a call of the model's, and
// stores the result. A tool that fails gives a failed result. Pass any error on: it may be [ErrParked].
func (c *Call) Invoke(ctx context.Context, tool string, args any) (Result, error) {
	raw, err := json.Marshal(args)
	if err != nil {
		return Result{}, err
	}
	if string(raw) == "null" {
		raw = []byte("{}")
	}
	if c.depth() >= MaxNesting {
		return Result{}, fmt.Errorf("%w: calls may be nested at most %d deep", ErrLimit, MaxNesting)
	}
	s, err := c.nextStep(ctx, "call "+excerpt.Cut(tool, 64)+" "+digest(string(raw), 6))
	if err != nil || s.Done {
		return stepValue[Result](s, err)
	}
	if s.Call == nil {
		s.Call = &callState{}
	}
	nested := c.turn.newCall(s.key, model.Call{Name: tool, Args: raw}, s.Call, c)
	nested.persist = s.put
	result, err := nested.execute(ctx, "", true)
	if errors.Is(err, ErrParked) {
		if err := s.save(ctx, func(*durable.Tx) { s.Call.Started = false }); err != nil {
			c.top.waiting = nil
			return Result{}, err
		}
	}
	if err != nil {
		return Result{}, err
	}
	return stepValue[Result](s, s.save(ctx, func(tx *durable.Tx) {
		s.Call = nil
		s.finish(tx, result)
	}))
}

func (c *Call) depth() (n int) {
	for ; c.parent != nil; c = c.parent {
		n++
	}
	return n
}
