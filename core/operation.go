package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
)

const (
	// longestOutage is how long a call waits for a runner that does not answer.
	longestOutage = 24 * time.Hour
	// A parked command is looked at now and then, in case its call back is lost.
	firstPoll, slowestPoll = 30 * time.Second, 10 * time.Minute
)

var errNoEnv = errors.New("this agent has no environment for files or commands; set PERDURE_RUNNER_URL and PERDURE_RUNNER_TOKEN")

// nudgeSignal tells a run to look at its parked commands.
var nudgeSignal = durable.NewSignal[struct{}]("core.nudge")

// binding is the stored identity of an operation. It is never worked out again.
type binding struct {
	ID        env.ID    `json:"id"`
	Workspace string    `json:"workspace"`
	Place     env.Place `json:"place"`
}

// Do runs an operation in the space's environment. One that changes anything happens once: when
// the tool runs again, Do attaches to it and returns its real result. Pass any error on: it may be
// [ErrParked].
func (c *Call) Do(ctx context.Context, args env.Args) (env.Result, error) {
	raw, err := json.Marshal(args)
	if err != nil {
		return env.Result{}, err
	}
	if c.turn.space.env == nil {
		return env.Result{}, errNoEnv
	}
	o := &operation{call: c, op: env.Op{Kind: args.Kind(), Args: raw}}
	if c == c.top && !c.usedOp && c.steps == 0 && (c.tool.Replay == Reattach || c.snapshot().Op != nil) {
		c.usedOp = true
		o.bound, o.fresh = c.snapshot().Op, c.fresh
	} else if o.step, err = c.nextStep(ctx, "op "+args.Kind()); err != nil || o.step.Done {
		return stepValue[env.Result](o.step, err)
	} else {
		o.bound = o.step.Op
	}
	result, err := o.pursue(ctx)
	if err != nil || o.step == nil {
		return result, err
	}
	return result, o.step.save(ctx, func(tx *durable.Tx) {
		top := c.top.state
		top.Open = slices.DeleteFunc(top.Open, func(b binding) bool { return b == *o.bound })
		o.step.finish(tx, result)
	})
}

// Look is [Space.Look] for a tool. It stores no step, and waits for a runner that is away, so pass
// any error on: it may be [ErrParked].
func (c *Call) Look(ctx context.Context, args env.Args) (env.Result, error) {
	for {
		result, err := c.turn.space.Look(ctx, args)
		if ctx.Err() != nil || !errors.Is(err, env.ErrUnreachable) {
			return result, engineError(err)
		}
		if err := c.waitForRunner(ctx, err, false); err != nil {
			return result, err
		}
	}
}

// operation is one [Call.Do] at work.
type operation struct {
	call  *Call
	op    env.Op
	step  *step // nil for the operation that is stored with the call itself
	bound *binding
	fresh bool // nothing has been sent under the binding
}

// pursue follows the operation to its result, through a runner that is replaced or away.
func (o *operation) pursue(ctx context.Context) (env.Result, error) {
	const mostRebinds = 3
	for rebinds := 0; ; {
		result, err := o.attempt(ctx)
		unsent := o.fresh || !env.Changes(o.op.Kind)
		o.fresh = false
		switch {
		case ctx.Err() != nil, errors.Is(err, errEngine), err == nil:
			return result, err
		case errors.Is(err, env.ErrReplaced) && unsent && rebinds < mostRebinds:
			rebinds++
			o.bound = nil
			o.call.forgetEnv()
		case errors.Is(err, env.ErrRunning):
			return result, o.call.parkOnCommand()
		case errors.Is(err, env.ErrUnreachable):
			if err := o.call.waitForRunner(ctx, err, o.bound != nil && env.Changes(o.op.Kind)); err != nil {
				return result, err
			}
		case errors.Is(err, env.ErrReplaced), errors.Is(err, env.ErrUnknown):
			o.call.forgetEnv()
			return result, unknownOutcome(err)
		default:
			return result, err
		}
	}
}

func unknownOutcome(err error) error {
	if !errors.Is(err, env.ErrUnknown) {
		err = fmt.Errorf("%w: %w", env.ErrUnknown, err)
	}
	return fmt.Errorf("%w. This may or may not have happened, and it was not run again: check before you repeat it", err)
}

func (o *operation) attempt(ctx context.Context) (env.Result, error) {
	c, s := o.call, o.call.turn.space
	if o.bound == nil {
		if err := o.bind(ctx); err != nil {
			return env.Result{}, err
		}
	}
	workspace, err := workspaceDoc.Read(ctx, s.engine)
	if err != nil {
		return env.Result{}, engineError(err)
	}
	op := o.op
	op.ID, op.Workspace, op.Place, op.Used = o.bound.ID, o.bound.Workspace, o.bound.Place, workspace.Used
	op.Inherited = op.Workspace != workspace.ID
	if op.Inherited && !env.Changes(op.Kind) {
		return env.Result{}, env.ErrReplaced // a read is simply made again, in the copy's own workspace
	}
	if s.cfg.Park > 0 && c.canPark() {
		op.Patience = s.cfg.Park
		if c.top.snapshot().Polls > 0 {
			op.Patience = min(op.Patience, time.Second)
		}
		if s.cfg.CallbackURL != "" {
			op.Callback = s.cfg.CallbackURL + string(c.turn.ID) + callbackSeparator + op.ID.Nonce
		}
	}
	return s.env.Do(ctx, op, c.Print)
}

// bind stores a new identity for the operation before anything is sent.
func (o *operation) bind(ctx context.Context) error {
	c := o.call
	info, err := c.envInfo(ctx)
	if err != nil {
		return err
	}
	change := func(tx *durable.Tx) {
		top := c.top.state
		o.bound, o.fresh = c.turn.newBinding(tx, info.Place), true
		if o.step == nil {
			top.Op = o.bound
		} else {
			o.step.Op, top.Open = o.bound, append(top.Open, *o.bound)
			o.step.put(tx)
		}
	}
	return engineError(c.save(ctx, change))
}

func (c *Call) envInfo(ctx context.Context) (*env.Info, error) {
	t := c.turn
	t.mu.Lock()
	known := t.active.env
	t.mu.Unlock()
	if known != nil {
		return known, nil
	}
	if t.space.env == nil {
		return nil, errNoEnv
	}
	info, err := t.space.env.Info(ctx)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active.env = &info
	return &info, nil
}

func (c *Call) forgetEnv() {
	c.turn.mu.Lock()
	defer c.turn.mu.Unlock()
	c.turn.active.env = nil
}

// canPark is false if parking would run again a tool that did not ask for it and is not safe.
func (c *Call) canPark() bool {
	for ; c != nil; c = c.parent {
		if c.tool.Replay == Once && c.snapshot().Started {
			return false
		}
	}
	return true
}

func (c *Call) parkOnCommand() error {
	t, top := c.turn, c.top.state
	t.mu.Lock()
	defer t.mu.Unlock()
	pause := min(firstPoll<<min(top.Polls, 10), slowestPoll)
	if t.space.cfg.CallbackURL == "" {
		pause = min(t.space.cfg.Park<<min(top.Polls, 10), firstPoll)
	}
	top.Polls, top.Outage = top.Polls+1, 0
	return c.park(wait{Signal: nudgeSignal.Name(), Until: t.space.engine.Now().Add(pause).UnixMilli(), Note: noteCommand})
}

// waitForRunner parks or pauses, the longer the runner has been away. It returns nil to try again.
func (c *Call) waitForRunner(ctx context.Context, cause error, mayHaveRun bool) error {
	t, now := c.turn, c.turn.space.engine.Now()
	t.mu.Lock()
	if top := c.top.state; top.Outage == 0 {
		top.Outage = now.UnixMilli()
	}
	away := now.Sub(fromMillis(c.top.state.Outage))
	t.mu.Unlock()
	t.space.log.Warn("the runner does not answer", "run", t.ID, "for", away)
	pause := min(max(away/4, time.Second), 5*time.Minute)
	switch {
	case away > longestOutage && mayHaveRun:
		return unknownOutcome(cause)
	case away > longestOutage:
		return cause
	case c.canPark():
		return c.park(wait{Signal: nudgeSignal.Name(), Until: now.Add(pause).UnixMilli(), Note: cause.Error()})
	}
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
