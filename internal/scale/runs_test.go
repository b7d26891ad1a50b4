//go:build unix

package scale

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
)

// gated opens a space whose model answers only once the function that it returns has been called.
func (r *rig) gated() (release func()) {
	gate := make(chan struct{})
	m := scripted.New(scripted.Func(func(ctx context.Context, _ scripted.Request) scripted.Step {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		return scripted.Say("done")
	}))
	m.Forget, m.ContextWindow = true, 1<<28
	r.openWith(unread{m})
	return func() { close(gate) }
}

var queue = workload{"queued-messages", 100, func(r *rig, n int) func() {
	release := r.gated()
	return func() {
		var last *core.Submission
		for range n {
			last = r.send(0)
		}
		release()
		r.wait(last)
	}
}}

var line = workload{"runs-in-line", 200, func(r *rig, n int) func() {
	r.agent.MaxRuns = 4
	release := r.gated()
	return func() {
		subs := make([]*core.Submission, n)
		for i := range subs {
			subs[i] = r.send(i)
		}
		release()
		for _, sub := range subs {
			r.wait(sub)
		}
	}
}}

func questions(name string, maxRuns int) workload {
	return workload{name, 100, func(r *rig, n int) func() {
		r.agent.MaxRuns = maxRuns
		r.open(r.tool("ask", func(ctx context.Context, call *core.Call) (string, error) { return call.Ask(ctx, "Which?") }))
		return func() {
			subs := make([]*core.Submission, n)
			each(n, func(i int) { subs[i] = r.send(i) })
			r.idle()
			waiting, err := r.space.Questions(r.ctx)
			require.NoError(r, err)
			require.Len(r, waiting, n)
			each(n, func(i int) { assert.NoError(r, r.space.Answer(r.ctx, waiting[i].ID, core.Answer{Text: "That."})) })
			each(n, func(i int) { r.wait(subs[i]) })
		}
	}}
}

var pendingQuestions, questionsUnderMaxRuns = questions("questions", 0), questions("questions-under-max-runs", 4)

var parallelCalls = workload{"parallel-calls-in-10-runs", 12, func(r *rig, n int) func() {
	call := r.tool("work", func(ctx context.Context, call *core.Call) (string, error) {
		return core.Step(ctx, call, "one", func() (string, error) { return strings.Repeat("result ", 300), nil })
	})
	r.open(slices.Repeat([]scripted.Step{call}, n)...)
	return func() {
		for i := range 10 {
			r.wait(r.send(i))
		}
	}
}}

var nestedCalls = workload{"nested-calls", 300, func(r *rig, n int) func() {
	r.tool("inner", func(context.Context, *core.Call) (string, error) { return "ok", nil })
	r.open(r.tool("outer", func(ctx context.Context, call *core.Call) (string, error) {
		for range n {
			if _, err := call.Invoke(ctx, "inner", nil); err != nil {
				return "", err
			}
		}
		return "ok", nil
	}))
	return func() { r.wait(r.send(0)) }
}}

// watch follows n idle conversations, and counts the updates after the first of each.
func (r *rig) watch(n int) (stop func() (updates int)) {
	ctx, cancel := context.WithCancel(r.ctx)
	var begun, ended sync.WaitGroup
	seen := make([]int, n)
	for i := range n {
		conversation := r.space.Conversation(fmt.Sprint("watched", i))
		require.NoError(r, conversation.Configure(ctx, core.Settings{}))
		begun.Add(1)
		ended.Go(func() {
			for _, err := range conversation.Watch(ctx, core.WatchOptions{}) {
				if err == nil {
					if seen[i]++; seen[i] == 1 {
						begun.Done()
					}
				}
			}
		})
	}
	begun.Wait()
	return func() (updates int) {
		cancel()
		ended.Wait()
		for _, count := range seen {
			updates += count - 1
		}
		return updates
	}
}

var bystanders = workload{"runs-beside-as-many-watchers", 50, func(r *rig, n int) func() {
	r.open(r.tool("work", func(ctx context.Context, call *core.Call) (string, error) {
		return core.Step(ctx, call, "one", func() (string, error) { return "ok", nil })
	}))
	stop := r.watch(n)
	return func() {
		for i := range n {
			r.wait(r.send(i))
		}
		stop()
	}
}}

var largeMessage = workload{"message-and-result-kB", 800, func(r *rig, n int) func() {
	text := strings.Repeat("a \"line\" of text, ü\n", n*1000/21)
	r.open(r.tool("large", func(context.Context, *core.Call) (string, error) { return text, nil }))
	return func() {
		_, err := r.conversation(0).Ask(r.ctx, text)
		require.NoError(r, err)
		r.requireEntries(r.conversation(0), 4)
	}
}}
