// Package workloads is the benchmark's workloads on Perdure's public API, the same on every host.
package workloads

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
)

// Job names a workload. Prefix starts the ids of its scripts.
type Job struct {
	Workload string `json:"workload"`
	Params   Params `json:"params"`
	Prefix   string `json:"prefix"`
}

// Params are the kit's parameters.
type Params struct {
	Turns         int `json:"turns"`
	Result        int `json:"result"`
	Deltas        int `json:"deltas"`
	Flush         int `json:"flush"`
	DelayMS       int `json:"delay_ms"`
	Conversations int `json:"conversations"`
	Steps         int `json:"steps"`
	Children      int `json:"children"`
	Entries       int `json:"entries"`
	Sleepers      int `json:"sleepers"`

	history int
}

// Figures are what a workload adds to the JSON line.
type Figures struct {
	PartialsSeen int `json:"partials_seen,omitempty"`
}

type echoArgs struct {
	N    int `json:"n"`
	Size int `json:"size"`
}

// Agent has the workloads as the endpoint bench/run. What is not set here keeps its default.
func Agent() core.Agent {
	echo := core.NewTool("echo", "Return size bytes of text derived from n", func(_ context.Context, _ *core.Call, in echoArgs) (string, error) {
		return echoText(in.N, in.Size), nil
	})
	return core.Agent{
		Instructions: "You are a benchmark.",
		NoCompaction: true,
		// Preparing a long history would use up a day's tokens. They are still counted and checked.
		DailyBudget: core.Budget{Tokens: 1e15},
		Extensions: []core.Extension{{
			Name: "bench", Tools: []core.Tool{echo},
			Tasks:     []durable.Definition{stepsTask, childTask, parentTask, sleeperTask},
			Endpoints: map[string]core.Endpoint{"run": core.NewEndpoint(Run)},
		}},
	}
}

// Run runs a workload and checks its result.
func Run(ctx context.Context, space *core.Space, job Job) (figures Figures, err error) {
	p, root, id := job.Params, space.Conversation("root"), job.Prefix+"0"
	switch job.Workload {
	case "open":
		err = root.Configure(ctx, core.Settings{})
	case "turns":
		err = ask(ctx, root, p, id)
	case "fanout":
		err = fanout(ctx, space, p, job.Prefix)
	case "stream":
		figures.PartialsSeen, err = stream(ctx, root, p, id)
	case "steps":
		err = runTask(ctx, space, stepsTask, p.Steps, p.Steps*(p.Steps-1)/2)
	case "children":
		err = runTask(ctx, space, parentTask, p.Children, p.Children*(p.Children-1)/2)
	case "seedResume":
		for p.Turns = 49; p.history < p.Entries && err == nil; p.history += 100 {
			err = ask(ctx, root, p, "seed")
		}
	case "resume":
		p.history = p.Entries
		err = ask(ctx, root, p, id)
	case "seedSleepers":
		err = seedSleepers(ctx, space.Engine(), p.Sleepers)
	case "sleepers":
		err = runTask(ctx, space, childTask, 7, 7)
	case "checkSleepers":
		err = checkSleepers(ctx, space.Engine(), p.Sleepers)
	default:
		err = fmt.Errorf("%w: there is no workload %q", core.ErrInvalid, job.Workload)
	}
	return figures, err
}

func ask(ctx context.Context, conv *core.Conversation, p Params, id string) error {
	answer, err := conv.Ask(ctx, p.prompt(id))
	if err == nil && answer != finalText(p.Deltas) {
		err = errors.New("wrong answer")
	}
	return err
}

func fanout(ctx context.Context, space *core.Space, p Params, prefix string) error {
	errs := make([]error, p.Conversations)
	var wg sync.WaitGroup
	for c := range errs {
		name := strconv.Itoa(c)
		wg.Go(func() { errs[c] = ask(ctx, space.Conversation(name), p, prefix+name) })
	}
	wg.Wait()
	return errors.Join(errs...)
}

func stream(ctx context.Context, conv *core.Conversation, p Params, id string) (partials int, err error) {
	expected, shown := finalText(p.Deltas), 0
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	asked := make(chan error, 1)
	var once sync.Once
	for u, err := range conv.Watch(ctx, core.WatchOptions{}) {
		if err != nil {
			return 0, err
		}
		once.Do(func() { // now that the watcher is attached
			go func() {
				if err := ask(ctx, conv, p, id); err != nil {
					cancel(err)
				}
				asked <- context.Cause(ctx)
			}()
		})
		if len(u.Live.Text) > shown {
			partials, shown = partials+1, len(u.Live.Text)
		}
		if n := len(u.Entries); n > 0 && u.Entries[n-1].Kind == core.KindAssistant && u.Entries[n-1].Message.Text == expected {
			break
		}
	}
	return partials, <-asked
}

func runTask(ctx context.Context, space *core.Space, task *durable.Task[int, int], input, expected int) error {
	ref, err := task.Start(ctx, space.Engine(), input)
	if err != nil {
		return err
	}
	result, err := ref.Wait(ctx, space.Engine())
	if err == nil && result != expected {
		err = fmt.Errorf("the result is %d, not %d", result, expected)
	}
	return err
}

func seedSleepers(ctx context.Context, e *durable.Engine, sleepers int) error {
	first := int(time.Now().Add(24 * time.Hour).UnixMilli())
	if err := e.Update(ctx, func(tx *durable.Tx) error {
		for i := range sleepers {
			sleeperTask.Create(tx, first+i)
		}
		return nil
	}); err != nil {
		return err
	}
	return e.Idle(ctx)
}

func checkSleepers(ctx context.Context, e *durable.Engine, expected int) error {
	return e.View(ctx, func(tx *durable.Tx) error {
		asleep := 0
		for _, task := range tx.Tasks(durable.TaskPage{}) {
			if task.Status == durable.Waiting && time.Until(task.Until) > time.Hour {
				asleep++
			}
		}
		if asleep != expected {
			return fmt.Errorf("%d tasks asleep, expected %d", asleep, expected)
		}
		return nil
	})
}
