package sim

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/tools"
)

// model follows the plan of the latest message. Each call that it makes has a tag of its own, so
// the checker can tell every effect from every other.
func (w *world) model(h *host) model.Model {
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		if h.dead() {
			return scripted.Hang()
		}
		step := w.reply(req)
		step.Delay = 3 * time.Millisecond
		if variant, struck := w.strike("model"); struck {
			kind := [...]string{"stream broken", "stream broken", "stream slow", "refusal"}[variant%4]
			w.ledger.count("fault: model " + kind)
			switch kind {
			case "stream slow":
				step.Delay = 3 * time.Second
			case "refusal":
				step.Err = &model.Error{Kind: model.Fatal, Message: "injected"}
			default:
				step.Err = &model.Error{Kind: model.Retry, Message: "injected", RetryAfter: time.Duration(variant) * time.Second}
			}
		}
		return step
	}))
	if m.Forget = true; w.SmallWindow {
		m.ContextWindow = 1200
	}
	return m
}

func (w *world) reply(req scripted.Request) scripted.Step {
	if len(req.Tools) == 0 {
		return scripted.Say("a summary")
	}
	turn, last := 0, len(req.Messages)-1
	for ; last > 0 && req.Messages[last].Role != model.User; last-- {
		if req.Messages[last].Role == model.Assistant {
			turn++
		}
	}
	tag, _, _ := strings.Cut(req.Messages[last].Text, " ")
	plan := w.ledger.requested(tag)
	if turn >= len(plan) {
		return scripted.Say("that is all")
	}
	step := scripted.Step{Text: "on it"}
	for _, name := range plan[turn] {
		tag := w.ledger.newCall(name, len(plan))
		var args any = tagged{tag}
		switch name {
		case "bash", "slow":
			name, args = "bash", map[string]string{"command": tag}
		case "agent", "background":
			name, args = "agent", map[string]any{"task": tag, "background": name == "background"}
		}
		step.Calls = append(step.Calls, scripted.Call(name, args).Calls...)
	}
	return step
}

type tagged struct {
	Tag string `json:"tag"`
}

// place is how the tools and tasks, which are defined once, find their simulation.
type place struct {
	*world
	host *host
}

type placeKey struct{}

// effect is something done in the outside world, which a killed host cannot do.
func effect(ctx context.Context, tag string) error {
	p := ctx.Value(placeKey{}).(place)
	if p.host.dead() {
		return errDead
	}
	p.ledger.effect(tag)
	return nil
}

var simTools = sync.OnceValue(func() []core.Tool {
	once := func(ctx context.Context, _ *core.Call, in tagged) (string, error) {
		err := effect(ctx, in.Tag)
		time.Sleep(5 * time.Millisecond)
		return outputOf(in.Tag), err
	}
	gated := core.NewTool("gated", "", once)
	gated.Ask = true
	return []core.Tool{
		tools.Bash(), tools.Subagent("agent", "", core.Settings{}), core.NewTool("once", "", once), gated,
		core.NewTool("nap", "", func(ctx context.Context, call *core.Call, in tagged) (string, error) {
			return outputOf(in.Tag), call.Sleep(ctx, 30*time.Second)
		}).Safe(),
		core.NewTool("job", "", func(ctx context.Context, call *core.Call, in tagged) (string, error) {
			job, err := core.Commit(ctx, call, "start", func(tx *durable.Tx) (durable.Ref[int], error) {
				return sagaTask().Create(tx, saga{Tag: in.Tag}), nil
			})
			if err == nil {
				_, err = core.AwaitTask(ctx, call, job)
			}
			return outputOf(in.Tag), err
		}).Safe(),
		core.NewTool("steps", "", func(ctx context.Context, call *core.Call, in tagged) (string, error) {
			for _, part := range []string{"a", "b"} {
				result, err := call.Invoke(ctx, "bash", map[string]string{"command": in.Tag + part})
				if err != nil {
					return "", err
				} else if result.Text != outputOf(in.Tag+part) {
					return "", errors.New(result.Text)
				}
			}
			return outputOf(in.Tag), nil
		}).Safe(),
	}
})

func (w *world) agent() core.Agent {
	return core.Agent{Tools: simTools(), Tasks: []durable.Definition{sagaTask(), partTask()}, MaxRuns: w.MaxRuns}
}

// A saga sleeps, waits for a signal if it is told to, and joins three children. Each child counts
// itself in a document, in the commit that ends it.
type saga struct {
	Tag    string
	Signal bool
}

type (
	sagaRun = durable.Run[saga, int]
	doze    struct{}
	listen  struct{}
	spread  struct{}
	gather  struct{ Parts []durable.Ref[int] }
	work    struct{}
)

const sagaParts = 3

var (
	goSignal = durable.NewSignal[int]("sim.go")
	tallies  = durable.NewDocument[int]("sim.tally", 1).Shared()

	sagaTask = sync.OnceValue(func() *durable.Task[saga, int] {
		return durable.NewTask(durable.Def[saga, int]{
			Name: "sim.saga", Start: doze{},
			Phases:  durable.Phases[saga, int]{"doze": doze{}, "listen": listen{}, "spread": spread{}, "gather": gather{}},
			Cleanup: func(_ context.Context, r *sagaRun) durable.Next { return r.End() },
		})
	})
	partTask = sync.OnceValue(func() *durable.Task[saga, int] {
		return durable.NewTask(durable.Def[saga, int]{Name: "sim.part", Start: work{}, Phases: durable.Phases[saga, int]{"work": work{}}})
	})
)

func (doze) Run(_ context.Context, r *sagaRun) durable.Next { return r.Sleep(8*time.Second, listen{}) }

func (listen) Run(_ context.Context, r *sagaRun) durable.Next {
	if r.Input.Signal {
		return r.Await(goSignal, 0, spread{})
	}
	return r.Goto(spread{})
}

func (spread) Run(_ context.Context, r *sagaRun) durable.Next {
	if _, ok := goSignal.Received(r); ok != r.Input.Signal {
		return r.Fail(errors.New("it woke without its signal"))
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		var next gather
		for range sagaParts {
			next.Parts = append(next.Parts, partTask().Create(tx, r.Input))
		}
		return r.Join(durable.FailFast, next)
	})
}

func (g gather) Run(_ context.Context, r *sagaRun) durable.Next {
	return r.Done(len(durable.Results(r, g.Parts)))
}

func (work) Run(_ context.Context, r *sagaRun) durable.Next {
	if r.Attempt() == 1 && strings.HasSuffix(string(r.ID), "2") {
		return r.Retry(errors.New("not yet"))
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		*tallies.At(r.Input.Tag).Edit(tx)++
		return r.Done(1)
	})
}
