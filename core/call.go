package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
)

// Call is one call of a tool, valid until the tool returns. Its stored steps ([Step], [Await],
// [Call.Invoke], [Call.Do] and the like) must come one at a time, and in the same order each time
// the tool runs.
type Call struct {
	// ID is the address of the call's signals. It is the same each time the tool runs.
	ID   durable.ID
	Tool string
	Args json.RawMessage

	turn    *turn
	key     string // unique in the conversation
	modelID string
	parent  *Call
	state   *callState // guarded by the turn's mutex
	top     *Call      // the model's own call, which may be this one
	tool    *Tool
	// fresh is true if no earlier run of the tool can have sent an operation.
	fresh   bool
	steps   int
	usedOp  bool
	waiting *wait // on the top call, once a step has parked
	// On the top call: how many stored steps it has gone over again, and those that it read ahead.
	replayed int
	ahead    map[string]stepRecord
	// persist stores a nested call's state. The top call's goes with the phase.
	persist func(tx *durable.Tx)
}

// Conversation is where the call was made.
func (c *Call) Conversation() *Conversation { return c.turn.conv }

// IdempotencyKey is the same each time this call runs, and different for every other. Give it to
// outside services, so that an effect happens once.
func (c *Call) IdempotencyKey() string { return c.turn.rec.ID + "-" + c.key }

// Print shows text to watchers while the call runs. It is provisional: not stored, and not the result.
func (c *Call) Print(text string) {
	c.turn.space.lives.print(c.turn.rec.ID, c.turn.phase.Reply, c.top.key, c.top.Tool, text)
}

// Tools returns the tools that the conversation has, hidden ones included.
func (c *Call) Tools() []Tool { return append([]Tool(nil), c.turn.profile.tools...) }

func (t *turn) newCall(key string, mc model.Call, state *callState, parent *Call) *Call {
	c := &Call{ID: t.ID + "@" + durable.ID(key), Tool: mc.Name, Args: mc.Args, turn: t, key: key, modelID: mc.ID, parent: parent, state: state}
	if c.top = c; parent != nil {
		c.top = parent.top
	}
	c.tool = t.profile.tool(mc.Name)
	return c
}

func (t *turn) runCall(ctx context.Context, index int) outcome {
	mc := t.calls[index]
	if index >= MaxCallsPerTurn {
		mc.Invalid = fmt.Sprintf("a reply may make at most %d calls", MaxCallsPerTurn)
	}
	c := t.newCall(strconv.FormatInt(t.phase.Reply, 10)+"-"+strconv.Itoa(index), mc, &t.phase.Calls[index], nil)
	c.Print("")
	result, err := c.execute(ctx, mc.Invalid, t.Recovered())
	if errors.Is(err, ErrParked) {
		return outcome{index: index, wait: c.waiting}
	}
	return outcome{index: index, result: result, err: err}
}

func (c *Call) snapshot() callState {
	c.turn.mu.Lock()
	defer c.turn.mu.Unlock()
	return *c.state
}

// save commits a change to the call's state.
func (c *Call) save(ctx context.Context, change func(tx *durable.Tx)) error {
	return c.turn.save(ctx, func(tx *durable.Tx) {
		change(tx)
		if c.persist != nil {
			c.persist(tx)
		}
	})
}

// execute takes a call from wherever it stands to its result. Its only errors are [ErrParked] and
// those of the engine; everything else is for the model.
func (c *Call) execute(ctx context.Context, invalid string, recovered bool) (Result, error) {
	state := c.snapshot()
	if state.Args != nil {
		c.Args = state.Args
	}
	cutShort := state.Started && recovered
	c.fresh = state.Started && !recovered
	var result Result
	var err error
	switch {
	case invalid != "":
		err = fmt.Errorf("the call was not run: %s", invalid)
	case cutShort && (c.tool == nil || c.tool.Replay == Once):
		err = errors.New(textInterrupted) //nolint:staticcheck // whole sentences, for the model
	case c.tool == nil:
		err = c.unknownTool()
	default:
		if err = c.clear(ctx, state); err == nil {
			result, err = c.invoke(ctx)
		}
	}
	switch {
	case c.top.waiting != nil && ctx.Err() == nil:
		// Whatever the tool made of the error, it has asked to wait.
		return Result{}, ErrParked
	case ctx.Err() != nil:
		return Result{}, context.Cause(ctx)
	case errors.Is(err, errEngine):
		return Result{}, err
	case err != nil:
		result = failedResult(err.Error())
	}
	if c.parent != nil { // a nested result is for its caller, and enters no context
		return result.bounded(max(c.turn.resultBytes, nestedResultBytes)), nil
	}
	return result.bounded(c.turn.resultBytes), nil
}

const nestedResultBytes = 4 << 20

// errEngine marks a failure to store the call's own progress, which is not the tool's to report.
var errEngine = errors.New("the call's progress could not be stored")

func engineError(err error) error {
	if errors.Is(err, durable.ErrStorage) || errors.Is(err, durable.ErrBlocked) {
		return fmt.Errorf("%w: %w", errEngine, err)
	}
	return err
}

func (c *Call) unknownTool() error {
	var names []string
	for _, t := range c.turn.profile.specs(nil) {
		names = append(names, t.Name)
	}
	return fmt.Errorf("there is no tool named %.80q; the tools are: %s", c.Tool, strings.Join(names, ", "))
}

// clear checks the arguments, passes the hooks and the approval, and stores the intent.
func (c *Call) clear(ctx context.Context, state callState) error {
	if err := c.checkArgs(); err != nil {
		return err
	}
	final := state.Args
	if !state.Cleared {
		var err error
		if final, err = c.passHooks(ctx, state); err != nil {
			return err
		}
		if err := c.seekApproval(ctx, state); err != nil {
			return err
		}
	}
	if state.Started {
		return nil
	}
	return engineError(c.save(ctx, func(*durable.Tx) {
		c.state.Args, c.state.Cleared, c.state.Started = final, true, true
		c.state.Plain = c.tool.Replay == Reattach
	}))
}

func (c *Call) checkArgs() error {
	if err := c.tool.schema.checkArgs(c.Args, c.tool.Unchecked); err != nil {
		return fmt.Errorf("invalid arguments for %s: %w", c.Tool, err)
	}
	return nil
}

// passHooks returns the arguments if they must be stored, because they are not the model's.
func (c *Call) passHooks(ctx context.Context, state callState) (json.RawMessage, error) {
	if state.Args != nil {
		return state.Args, nil
	}
	before := string(c.Args)
	err := protect(func() error {
		return c.turn.profile.eachHook(func(h *Hooks) error {
			if h.BeforeTool == nil {
				return nil
			}
			return h.BeforeTool(ctx, c)
		})
	})
	if c.steps > 0 {
		return nil, errors.New("a BeforeTool hook cannot use the call's stored steps")
	}
	if err != nil || string(c.Args) == before {
		return nil, err
	}
	return c.Args, c.checkArgs()
}

func (c *Call) invoke(ctx context.Context) (result Result, err error) {
	t := c.turn
	ctx, end := t.space.observe(ctx, Span{Kind: SpanTool, Conversation: t.rec.ID, Run: t.ID, Tool: c.Tool, Call: c.key})
	defer func() {
		outcome := SpanEnd{Parked: c.top.waiting != nil}
		if !outcome.Parked && (err != nil || result.Failed) {
			outcome.Failure = "tool_error"
		}
		end(outcome)
		t.space.log.Debug("tool returned", "run", t.ID, "tool", c.Tool, "failed", outcome.Failure != "", "parked", outcome.Parked)
	}()
	err = protect(func() (err error) {
		result, err = c.tool.run(ctx, c)
		return err
	})
	if c.top.waiting != nil || ctx.Err() != nil || errors.Is(err, errEngine) ||
		!t.profile.hasHook(func(h *Hooks) bool { return h.AfterTool != nil }) {
		return result, err
	}
	if err != nil {
		result = failedResult(err.Error())
	}
	if c.snapshot().Plain {
		// From here the application's code runs, so a crash must be counted.
		if err := c.save(ctx, func(*durable.Tx) { c.state.Plain = false }); err != nil {
			return result, engineError(err)
		}
	}
	err = protect(func() error {
		return t.profile.eachHook(func(h *Hooks) error {
			if h.AfterTool == nil {
				return nil
			}
			return h.AfterTool(ctx, c, &result)
		})
	})
	return result, err
}

// park makes the top call wait, and returns the error that unwinds the tool.
func (c *Call) park(w wait) error {
	c.top.waiting = &w
	return ErrParked
}
