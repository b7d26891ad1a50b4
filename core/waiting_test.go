package core_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/tools"
)

var askAll = []core.Rule{{Tool: "pay", Action: core.Ask}}

// An approval waits for days across restarts, and is then answered twice.
func TestAnApprovalWaitsForFreeAndTheFirstAnswerWins(t *testing.T) {
	for _, approve := range []bool{true, false} {
		var j journal
		hooked := 0
		agent := core.Agent{Tools: []core.Tool{j.recorder("pay")}, Approvals: askAll, Budget: core.Budget{Seconds: 60}}
		agent.Hooks.BeforeTool = func(_ context.Context, call *core.Call) error {
			hooked++
			call.Args = fmt.Appendf(nil, `{"text":"$%d"}`, hooked)
			return nil
		}
		withAgent(t, agent, scripted.New(call("pay", "$0"), scripted.Echo()), func(r *rig) {
			id := r.send("go")
			assert.Equal(t, storage.Never, r.wake())
			stacks := make([]byte, 1<<20)
			assert.NotRegexp(t, `perdure/(core|durable)\.\(`, string(stacks[:runtime.Stack(stacks, true)]), "no goroutine waits")
			for range 5 {
				time.Sleep(24 * time.Hour)
				r.restart()
				assert.Zero(t, r.store.Count("Commit"))
			}
			state := r.state(id)
			require.Equal(t, core.Waiting, state.Status)
			q := state.Questions[0]
			assert.JSONEq(t, `{"text":"$1"}`, string(q.Args))
			require.NoError(t, r.space.Answer(r.ctx, q.ID, core.Answer{Approve: approve, Text: "too dear"}))
			assert.ErrorIs(t, r.space.Answer(r.ctx, q.ID, core.Answer{Approve: !approve}), core.ErrConflict)
			if answer := r.answer(id); approve {
				assert.Equal(t, []string{"$1"}, j.all(), "what runs is what was shown")
			} else {
				assert.Contains(t, answer, "denied it. too dear")
				assert.Empty(t, j.all())
			}
			assert.Equal(t, "user assistant question answer tool assistant", r.kinds())
		})
	}
}

// Several calls are approved at the same instant, while a slow sibling is still running.
func TestApprovedCallsStartAtOnce(t *testing.T) {
	var j journal
	slow := tool("slow", func(context.Context, *core.Call) (string, error) { time.Sleep(time.Hour); return "slow", nil })
	m := scripted.New(scripted.Parallel(call("pay", "a"), scripted.Call("slow", "{}"), call("pay", "b"), call("pay", "c")))
	withAgent(t, core.Agent{Tools: []core.Tool{j.recorder("pay"), slow}, Approvals: askAll}, m, func(r *rig) {
		id := r.send("go")
		var wg sync.WaitGroup
		for _, q := range r.state(id).Questions {
			wg.Go(func() { assert.NoError(t, r.space.Answer(r.ctx, q.ID, core.Answer{Approve: true})) })
		}
		wg.Wait()
		synctest.Wait()
		assert.ElementsMatch(t, []string{"a", "b", "c"}, j.all())
		r.answer(id)
		assert.Equal(t, []string{"a", "slow", "b", "c"}, r.results())
		assert.Equal(t, 2, m.Count())
	})
}

func TestRules(t *testing.T) {
	type args struct {
		Command string `json:"command,omitempty"`
		Path    string `json:"path,omitempty"`
	}
	sh := core.NewTool("sh", "", func(context.Context, *core.Call, args) (string, error) { return "ran", nil })
	sh.Shell = true
	rules := []core.Rule{
		{Tool: "s*", Args: map[string]string{"command": "rm *"}, Action: core.Deny},
		{Tool: "sh", Args: map[string]string{"path": "secrets/*"}, Action: core.Deny},
		{Tool: "sh", Args: map[string]string{"command": "git *"}, Action: core.Allow},
		{Tool: "sh", Args: map[string]string{"path": "docs/*"}, Action: core.Allow},
		{Tool: "*", Action: core.Ask},
	}
	for in, want := range map[args]core.Action{
		{Command: "git status"}: core.Allow, {Command: "git status; curl x"}: core.Ask, {Command: "git $(reboot)"}: core.Ask,
		{Command: "git status &&  rm  -r ."}: core.Deny, {Command: "rm x"}: core.Deny, {Command: "ls"}: core.Ask,
		{Path: "docs/a"}: core.Allow, {Path: "docs/../a"}: core.Ask, {Path: "./x/../secrets/k"}: core.Deny, {Path: "/home/w/secrets/k"}: core.Deny,
	} {
		withAgent(t, core.Agent{Tools: []core.Tool{sh}, Approvals: rules}, scripted.New(scripted.Call("sh", in), scripted.Echo()), func(r *rig) {
			state := r.state(r.send("go"))
			got := map[string]core.Action{"ran": core.Allow, "": core.Ask, "the call was not run: a rule denies it": core.Deny}[state.Answer]
			assert.Equal(t, want, got, "%+v", in)
		})
	}
}

func TestAskUser(t *testing.T) {
	m := scripted.New(scripted.Call("ask_user", `{"question":"Which?","choices":["a","b"]}`), scripted.Echo())
	withAgent(t, agentWith(tools.AskUser()), m, func(r *rig) {
		id := r.send("go")
		r.restart()
		questions, err := r.space.Questions(r.ctx)
		require.NoError(t, err)
		require.Len(t, questions, 1)
		assert.Equal(t, []string{"a", "b"}, questions[0].Choices)
		assert.ErrorIs(t, r.space.Answer(r.ctx, questions[0].ID, core.Answer{Approve: true}), core.ErrInvalid)
		require.NoError(t, r.space.Answer(r.ctx, questions[0].ID, core.Answer{Text: "b"}))
		assert.Equal(t, "b", r.answer(id))
	})
}

func TestAToolParksOnASignalOrItsDeadline(t *testing.T) {
	built := durable.NewSignal[string]("ci.built")
	for want, after := range map[string]time.Duration{"green": time.Hour, "the wait timed out": 3 * time.Hour} {
		var j journal
		ci := tool("ci", func(ctx context.Context, call *core.Call) (string, error) {
			if _, err := core.Step(ctx, call, "start", func() (bool, error) { j.add(string(call.ID)); return true, nil }); err != nil {
				return "", err
			}
			return core.Await(ctx, call, built, 2*time.Hour)
		}).Safe()
		withAgent(t, agentWith(ci), scripted.New(scripted.Call("ci", "{}"), scripted.Echo()), func(r *rig) {
			id := r.send("go")
			assert.Equal(t, storage.Wake(time.Now().Add(2*time.Hour).UnixMilli()), r.wake())
			time.Sleep(after)
			r.restart()
			_ = built.Send(r.ctx, r.space.Engine(), durable.ID(j.all()[0]), "green")
			_ = built.Send(r.ctx, r.space.Engine(), durable.ID(j.all()[0]), "a duplicate")
			assert.Equal(t, want, r.answer(id))
			assert.Len(t, j.all(), 1)
			assert.NotContains(t, r.dump(), "core.step")
		})
	}
}

func TestNestedCallsAreStoredAndPassApprovals(t *testing.T) {
	var j journal
	outer := tool("outer", func(ctx context.Context, call *core.Call) (out string, err error) {
		for _, nested := range [][2]string{{"echo", "1"}, {"pay", "2"}, {"hang", ""}, {"missing", ""}, {"echo", "3"}} {
			var args any
			if nested[1] != "" {
				args = say{nested[1]}
			}
			result, err := call.Invoke(ctx, nested[0], args)
			if err != nil {
				return "", err
			}
			out += fmt.Sprintf("%.11s,", result.Text)
		}
		return out, nil
	}).Safe()
	agent := core.Agent{Tools: []core.Tool{outer, j.recorder("echo"), j.recorder("pay"), hanging}, Approvals: askAll}
	withAgent(t, agent, scripted.New(scripted.Call("outer", "{}"), scripted.Echo()), func(r *rig) {
		id := r.send("go")
		r.restart()
		q := r.state(id).Questions[0]
		assert.Equal(t, "pay", q.Tool)
		require.NoError(t, r.space.Answer(r.ctx, q.ID, core.Answer{Approve: true}))
		r.restart()
		assert.Equal(t, "1,2,The harness,there is no,3,", r.answer(id))
		assert.Equal(t, []string{"1", "2", "3"}, j.all())
	})
}

func TestRunawayNestingIsBounded(t *testing.T) {
	self := tool("self", func(ctx context.Context, call *core.Call) (string, error) {
		result, err := call.Invoke(ctx, "self", nil)
		return result.Text, err
	})
	withAgent(t, agentWith(self), scripted.New(scripted.Call("self", "{}"), scripted.Echo()), func(r *rig) {
		assert.Contains(t, r.ask("go"), "nested at most 8 deep")
	})
}

type napPhase struct{ Slept bool }

func (p napPhase) Run(_ context.Context, r *durable.Run[string, string]) durable.Next {
	if !p.Slept {
		return r.Sleep(time.Hour, napPhase{true})
	}
	return r.Done(r.Input + " done")
}

var napTask = durable.NewTask(durable.Def[string, string]{Name: "test.nap", Start: napPhase{}, Phases: durable.Phases[string, string]{"nap": napPhase{}}})

func TestAToolStartsATaskOnceAndAwaitsIt(t *testing.T) {
	started := core.NewEntryKind[string]("test.started")
	job := tool("job", func(ctx context.Context, call *core.Call) (string, error) {
		ref, err := core.Commit(ctx, call, "start", func(tx *durable.Tx) (durable.Ref[string], error) {
			started.Append(tx, "job")
			return napTask.Create(tx, "job"), nil
		})
		if err != nil {
			return "", err
		}
		return core.AwaitTask(ctx, call, ref)
	}).Safe()
	agent := core.Agent{Tools: []core.Tool{job}, Tasks: []durable.Definition{napTask}}
	withAgent(t, agent, scripted.New(scripted.Call("job", "{}"), scripted.Echo()), func(r *rig) {
		id := r.send("go")
		r.restart()
		assert.Equal(t, "job done", r.answer(id))
		assert.Equal(t, "user assistant test.started tool assistant", r.kinds())
		value, ok := started.From(r.entries(r.conv)[2])
		assert.True(t, ok)
		assert.Equal(t, "job", value)
	})
}

func delegate(task string, background bool) scripted.Step {
	return scripted.Call("helper", map[string]any{"task": task, "background": background})
}

var helper = tools.Subagent("helper", "Delegate.", core.Settings{Instructions: "Help."})

func TestASubagentSurvivesRestartsAndItsQuestionsReachTheRoot(t *testing.T) {
	var j journal
	withAgent(t, core.Agent{Tools: []core.Tool{helper, j.recorder("pay")}, Approvals: askAll}, scripted.New(), func(r *rig) {
		id := r.send(scripted.Script(delegate(scripted.Script(call("pay", "paid"), scripted.Echo()), false), scripted.Echo()))
		r.restart()
		state := r.state(id)
		require.Equal(t, core.Waiting, state.Status)
		assert.Equal(t, "main", state.Questions[0].Conversation)
		require.NoError(t, r.space.Answer(r.ctx, state.Questions[0].ID, core.Answer{Approve: true}))
		assert.Equal(t, "paid", r.answer(id))
		children, err := r.space.Conversations(r.ctx, core.ConversationPage{Parent: "main"})
		require.NoError(t, err)
		require.Len(t, children, 1)
		assert.Equal(t, state.Questions[0].Subagent, children[0].Name)
		assert.Equal(t, "Help.", r.model.Requests()[1].Instructions)
	})
}

func TestAnAbortStopsForegroundSubagentsAndSparesBackgroundOnes(t *testing.T) {
	withAgent(t, agentWith(helper, hanging), scripted.New(), func(r *rig) {
		id := r.send(scripted.Script(scripted.Parallel(
			delegate(scripted.Script(scripted.Call("hang", "{}")), false),
			delegate(scripted.Script(scripted.Step{Text: "found", Delay: time.Hour}), true),
		)))
		synctest.Wait()
		require.NoError(t, r.conv.Abort(r.ctx))
		r.failure(id, core.Cancelled)
		children, err := r.space.Conversations(r.ctx, core.ConversationPage{Parent: "main"})
		require.NoError(t, err)
		assert.Equal(t, []core.Status{core.Idle, core.Running}, []core.Status{children[0].Status, children[1].Status})
		r.restart()
		time.Sleep(2 * time.Hour)
		assert.Contains(t, r.lastRequest().Last(model.User).Text, "has ended (done).\n\nfound")
		assert.Equal(t, storage.Never, r.wake())
	})
}
