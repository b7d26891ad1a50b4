package core_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

// Parallel calls finish in any order, or all at the same instant.
func TestParallelResultsGoInCallOrderBeforeOneRequest(t *testing.T) {
	type nap struct{ Seconds, N int }
	napping := core.NewTool("nap", "", func(_ context.Context, _ *core.Call, in nap) (string, error) {
		time.Sleep(time.Duration(in.Seconds) * time.Second)
		return fmt.Sprint(in.N), nil
	})
	var steps []scripted.Step
	var want []string
	for n := range 30 {
		steps, want = append(steps, scripted.Call("nap", nap{(30 - n) % 4, n})), append(want, fmt.Sprint(n))
	}
	withAgent(t, agentWith(napping), scripted.New(scripted.Parallel(steps...)), func(r *rig) {
		began := time.Now()
		r.ask("go")
		assert.Equal(t, 3*time.Second, time.Since(began))
		assert.Equal(t, want, r.results())
		assert.Equal(t, want, texts(r.lastRequest().Messages[2:]))
		assert.Equal(t, 2, r.model.Count())
		assert.NotContains(t, r.dump(), "core.held")
	})
}

func TestSequentialCallsKeepTheirOrder(t *testing.T) {
	var j journal
	slow := core.NewTool("slow", "", func(_ context.Context, _ *core.Call, in say) (string, error) {
		time.Sleep(time.Duration(len(in.Text)) * time.Second)
		j.add(in.Text)
		return in.Text, nil
	})
	slow.Sequential = true
	withAgent(t, agentWith(slow), scripted.New(scripted.Parallel(call("slow", "aaa"), call("slow", "bb"), call("slow", "c"))), func(r *rig) {
		r.ask("go")
		assert.Equal(t, []string{"aaa", "bb", "c"}, j.all())
	})
}

// The model names an unknown tool, or sends arguments that are cut off or off the schema.
func TestBadCallsGetErrorsThatTheModelCanActOn(t *testing.T) {
	var j journal
	type optional struct {
		Limit int `json:"limit,omitempty"`
	}
	lenient := core.NewTool("lenient", "", func(_ context.Context, _ *core.Call, in optional) (optional, error) {
		return optional{in.Limit + 1}, nil
	})
	m := scripted.New(scripted.Parallel(
		scripted.Call("nope", "{}"), scripted.Call("echo", "{}"), scripted.Call("echo", `{"text":5}`), scripted.Call("echo", `{"text":"x","Text":"y"}`),
		scripted.Step{Calls: []model.Call{{Name: "echo", Invalid: "the arguments were cut off"}}},
		scripted.Call("lenient", `{"limit":null}`), scripted.Call("panics", "{}"), scripted.Call("fails", "{}"),
	))
	agent := agentWith(j.recorder("echo"), lenient,
		tool("panics", func(context.Context, *core.Call) (string, error) { panic("boom") }),
		tool("fails", func(context.Context, *core.Call) (string, error) { return "", errors.New("no such city") }))
	withAgent(t, agent, m, func(r *rig) {
		assert.Equal(t, "done", r.ask("go"))
		results := r.results()
		for i, want := range []string{`no tool named "nope"; the tools are: echo`, "text", "string", "Text", "cut off", `{"limit":1}`, "panic: boom", "no such city"} {
			assert.Contains(t, results[i], want)
		}
		assert.Empty(t, j.all())
		assert.Equal(t, "done", r.ask("and later requests still work"))
	})
}
