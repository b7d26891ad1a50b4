//go:build !wasip1

package codemode_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/tools"
	"github.com/perdure/perdure/tools/codemode"
)

type text struct {
	Text string `json:"text"`
}

// notes is an outside effect, which outlives a crash.
type notes struct {
	mu    sync.Mutex
	lines []string
}

func (n *notes) tool(name string) core.Tool {
	return core.NewTool(name, "Note a text.", func(_ context.Context, _ *core.Call, in text) (string, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.lines = append(n.lines, in.Text)
		return in.Text, nil
	})
}

func (n *notes) all() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return append([]string(nil), n.lines...)
}

func agentWith(more ...core.Tool) core.Agent {
	return core.Agent{Tools: more, Extensions: []core.Extension{tools.Coding(), codemode.Extension()}}
}

func script(code string) scripted.Step {
	return scripted.Call(codemode.ToolName, map[string]string{"code": code})
}

func run(r *exttest.Rig, code string) model.Message { return r.Finish(r.Start(script(code))) }

func TestOnlyTheOutputEntersTheContext(t *testing.T) {
	big := core.NewTool("big", "", func(context.Context, *core.Call, struct{}) (string, error) {
		return strings.Repeat("hay ", 500_000), nil
	})
	rows := core.NewTool("rows", "", func(context.Context, *core.Call, struct{}) (core.Result, error) {
		return core.Result{Text: "two rows", Details: []byte(`{"structured":{"rows":[3,4]}}`)}, nil
	})
	agent := agentWith(big, rows)
	agent.Approvals = []core.Rule{{Tool: "bash", Action: core.Allow}}
	for _, level := range []string{"auto", "reduced", "none"} {
		r := exttest.Scripted(t, exttest.Runner(t, &runner.Config{Sandbox: level}), agent)
		result := run(r, `
			await Promise.all([1, 2, 3].map((n) => tools.write({path: n + ".txt", content: "é".repeat(n)})));
			console.log(await tools.bash({command: "cat *.txt"}), (await tools.big()).length);
			return {sum: (await tools.rows()).rows.reduce((a, b) => a + b)} // a comment at the end`)
		assert.Equal(t, "éééééé 2000000\n{\"sum\":7}", result.Text, level)
		assert.Len(t, r.LastRequest().Messages, 3)
		assert.NotContains(t, r.Stored(""), "hay", "the calls' results go when the script has its own")
	}
}

func TestFailuresAreExplained(t *testing.T) {
	r := exttest.Scripted(t, exttest.Runner(t, &runner.Config{}), agentWith())
	for code, want := range map[string]string{
		"console.log('before')\nnull.x":       "^before\nThe script failed: TypeError.*line 2",
		"const = 1":                           "SyntaxError",
		"await tools.read({path: 'absent'})":  "read failed: .*absent",
		"tools.read({path: 'absent'})":        "read failed: .*absent",
		"await tools.read({})":                "invalid arguments",
		"await tools.nothing()":               "there is no tool named",
		"await tools.run_script({code: '1'})": "cannot run another",
		"await new Promise(() => {})":         "nothing will settle",
		"(function f() { f() })()":            "10000 deep",
		"require('fs')":                       "require is not defined",
		"throw {code: 7}":                     `{"code":7}`,
		"await tools.write({content: 'x'.repeat(1000).repeat(5000)})": "at most 4 MiB",
		"}); ({": "Not a function",
		"console.log('x'.repeat(1000).repeat(2000)); throw 1": "may print 1 MiB",
	} {
		result := run(r, code)
		assert.True(t, result.Failed, code)
		assert.Regexp(t, want, result.Text, code)
	}
	caught := run(r, "try { await tools.read({path: 'absent'}) } catch (e) { return 'caught' }")
	assert.Equal(t, []any{false, "caught"}, []any{caught.Failed, caught.Text})
	assert.Contains(t, run(exttest.Scripted(t, nil, agentWith()), "return 1").Text, "PERDURE_RUNNER_URL")
}

func TestTimeAndMemoryAreBounded(t *testing.T) {
	r := exttest.Scripted(t, exttest.Runner(t, &runner.Config{Limits: runner.Limits{ScriptTime: 500 * time.Millisecond}}), agentWith())
	assert.Contains(t, run(r, "for (;;) {}").Text, "longer than the limit of 500ms")
	r = exttest.Scripted(t, exttest.Runner(t, &runner.Config{Limits: runner.Limits{ScriptMemory: 64 << 20}}), agentWith())
	// Who refuses first depends on the size of a leap: the watchdog, Go's allocator or the race detector's.
	for _, leap := range []string{"1e6", "5e7", "1.5e8", "3e8", "2e9"} {
		code := "for (const a = [];;) a.push(new Uint8Array(" + leap + "))"
		assert.Contains(t, run(r, code).Text, "more memory than the limit of 64 MiB", code)
	}
	assert.Contains(t, run(r, "for (const a = [];;) a.push({n: a.length})").Text, "more memory than the limit of 64 MiB")
	nearlyFull := "const kept = new Uint8Array(55e6); for (let i = 0; i < 100; i++) new Uint8Array(4e6); return kept.length"
	assert.Equal(t, "55000000", run(r, nearlyFull).Text, "garbage does not count")
}

func TestCallsPassHooksAndRules(t *testing.T) {
	var n notes
	agent := agentWith(n.tool("note"), n.tool("forbidden"))
	agent.Approvals = []core.Rule{{Tool: "forbidden", Action: core.Deny}}
	agent.Hooks.BeforeTool = func(_ context.Context, call *core.Call) error {
		if strings.Contains(string(call.Args), `"text":"rude"`) {
			return errors.New("be polite")
		}
		return nil
	}
	result := run(exttest.Scripted(t, exttest.Runner(t, &runner.Config{}), agent), `
		const all = await Promise.allSettled([tools.forbidden({text: "a"}), tools.note({text: "rude"}), tools.note({text: "kind"})]);
		return all.map((r) => r.value ?? r.reason.message).join("; ")`)
	assert.Equal(t, "forbidden failed: the call was not run: a rule denies it; note failed: be polite; kind", result.Text)
	assert.Equal(t, []string{"kind"}, n.all())
}

// counting counts a runner's executions of scripts, and their steps.
type counting struct {
	env.Env
	starts, steps, stops atomic.Int32
}

func (c *counting) Do(ctx context.Context, op env.Op, output func(string)) (env.Result, error) {
	var s env.Script
	if op.Kind == env.KindScript && json.Unmarshal(op.Args, &s) == nil {
		switch {
		case s.Stop:
			c.stops.Add(1)
		case s.Step == 0:
			c.starts.Add(1)
		default:
			if c.steps.Add(1); s.Step == 1 {
				_, _ = c.Env.Do(ctx, op, output) // as when an answer is lost and the request is sent again
			}
		}
	}
	return c.Env.Do(ctx, op, output)
}

func TestAScriptReplaysAfterAnApprovalWithTheSameClockAndSeed(t *testing.T) {
	var n notes
	guarded := n.tool("guarded")
	guarded.Ask = true
	config := &runner.Config{}
	first := &counting{Env: exttest.Runner(t, config)}
	r := exttest.Scripted(t, first, agentWith(n.tool("note"), guarded))
	id := r.Start(script(`const text = Math.random() + " " + new Date().toISOString();
		console.log(await tools.note({text})); await tools.guarded({text}); return text`))
	var questions []core.Question
	r.Eventually("it asks, and lets its process go", func() bool {
		questions, _ = r.Questions(t.Context())
		return len(questions) == 1 && first.stops.Load() == 1
	})
	r.Restart(func() { r.Config.Env = exttest.Always(exttest.Runner(t, config)) })
	require.NoError(t, r.Answer(t.Context(), questions[0].ID, core.Answer{Approve: true}))
	result, noted := r.Finish(id), n.all()[0]
	assert.Equal(t, []string{noted, noted}, n.all())
	assert.Equal(t, noted+"\n"+noted, result.Text)
	assert.NotEqual(t, strings.Fields(noted)[0], run(r, "return Math.random()").Text)
}

func TestACrashInTheMiddleRunsNoCommandTwice(t *testing.T) {
	config := &runner.Config{}
	r := exttest.Scripted(t, exttest.Runner(t, config), agentWith())
	id := r.Start(script(`await tools.bash({command: "printf a >> log"});
		await tools.bash({command: "printf b >> log; until [ -e go ]; do sleep 0.01; done"});
		return tools.bash({command: "printf c >> log; cat log"})`))
	r.Eventually("the second command runs", func() bool {
		log, _ := os.ReadFile(filepath.Join(config.Workspace, "log"))
		return string(log) == "ab"
	})
	r.Restart()
	require.NoError(t, os.WriteFile(filepath.Join(config.Workspace, "go"), nil, 0o644))
	assert.Equal(t, "abc", r.Finish(id).Text)
}

func TestAScriptThatTheRunnerLosesIsReplayed(t *testing.T) {
	var n notes
	config := &runner.Config{}
	first := exttest.Runner(t, config)
	environment := &counting{Env: first}
	replace := core.NewTool("replace", "", func(context.Context, *core.Call, struct{}) (string, error) {
		environment.Env = exttest.Runner(t, config)
		return "", first.Close()
	})
	r := exttest.Scripted(t, environment, agentWith(n.tool("note"), replace))
	assert.Equal(t, "b", run(r, `await tools.note({text: "a"}); await tools.replace(); return tools.note({text: "b"})`).Text)
	assert.Equal(t, []string{"a", "b"}, n.all())
	assert.EqualValues(t, 2, environment.starts.Load())
}

func TestEachCallIsOneStepUpToTheLimit(t *testing.T) {
	var n notes
	environment := &counting{Env: exttest.Runner(t, &runner.Config{})}
	r := exttest.Scripted(t, environment, agentWith(n.tool("note")))
	assert.Contains(t, run(r, `for (;;) await tools.note({text: "again"})`).Text, "at most 5000 calls")
	assert.Len(t, n.all(), codemode.MaxCalls)
	assert.Equal(t, []int32{1, codemode.MaxCalls}, []int32{environment.starts.Load(), environment.steps.Load()})
}

func BenchmarkScript(b *testing.B) {
	for _, calls := range []int{0, 100, 1000, 5000} {
		b.Run(fmt.Sprint(calls), func(b *testing.B) {
			r := exttest.Scripted(b, exttest.Runner(b, &runner.Config{}), agentWith(new(notes).tool("note")))
			for b.Loop() {
				require.False(b, run(r, fmt.Sprintf(`for (let i = 0; i < %d; i++) await tools.note({text: "n" + i})`, calls)).Failed)
			}
		})
	}
}
