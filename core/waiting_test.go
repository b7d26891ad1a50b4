package core_test

import (
	"context"
	"errors"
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
		children, err := r.space.Conversations(r.ctx, core.ListOptions{Parent: "main"})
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
		children, err := r.space.Conversations(r.ctx, core.ListOptions{Parent: "main"})
		require.NoError(t, err)
		assert.Equal(t, []core.Status{core.Idle, core.Running}, []core.Status{children[0].Status, children[1].Status})
		r.restart()
		time.Sleep(2 * time.Hour)
		assert.Contains(t, r.lastRequest().Last(model.User).Text, "has ended (done).\n\nfound")
		assert.Equal(t, storage.Never, r.wake())
	})
}

// An unattended agent loops, or fans out into subagents, with restarts in between.
func TestBudgetsEndRunawayWork(t *testing.T) {
	var j journal
	always := func(step scripted.Step) *scripted.Model {
		step.Usage, step.Delay = model.Usage{Input: 90, Output: 10}, time.Second
		m := scripted.New(scripted.Func(func(context.Context, scripted.Request) scripted.Step { return step }))
		m.Price = &model.Price{Input: 1e4, Output: 1e4}
		return m
	}
	loop := call("echo", "x")
	for want, c := range map[string]struct {
		agent core.Agent
		step  scripted.Step
		most  int
	}{
		"run's budget of 7 turns":         {core.Agent{Budget: core.Budget{Turns: 7}}, loop, 7},
		"run's budget of 500 tokens":      {core.Agent{Budget: core.Budget{Tokens: 500}}, loop, 6},
		"run's budget of $50":             {core.Agent{}, loop, 51},
		"run's budget of 5 seconds":       {core.Agent{Budget: core.Budget{Seconds: 5}}, loop, 6},
		"space's daily budget of 6 turns": {core.Agent{DailyBudget: core.Budget{Turns: 6}}, loop, 6},
		"run's budget of 4 turns":         {core.Agent{Budget: core.Budget{Turns: 4}}, scripted.Fail(model.Retry, "down"), 4},
		"run's budget of 9 turns":         {core.Agent{Budget: core.Budget{Turns: 9}}, delegate("more", false), 9},
		"run's budget of 12 turns":        {core.Agent{Budget: core.Budget{Turns: 12}}, delegate("more", true), 24},
	} {
		t.Run(want, func(t *testing.T) {
			c.agent.Tools = []core.Tool{j.recorder("echo"), helper}
			withAgent(t, c.agent, always(c.step), func(r *rig) {
				id := r.send("go")
				time.Sleep(2500 * time.Millisecond)
				r.restart()
				assert.Contains(t, r.failure(id, core.Failed), want+" is used up")
				time.Sleep(time.Hour)
				assert.Equal(t, storage.Never, r.wake())
				assert.LessOrEqual(t, r.model.Count(), c.most)
			})
		})
	}
}

func TestTheTimeBudgetEndsARequestOrCallThatNeverDoes(t *testing.T) {
	for _, step := range []scripted.Step{scripted.Hang(), scripted.Call("hang", "{}")} {
		withAgent(t, agentWith(hanging), scripted.New(step), func(r *rig) {
			began := time.Now()
			assert.Equal(t, "the run's budget of 43200 seconds is used up", r.failure(r.send("go"), core.Failed))
			assert.Equal(t, 12*time.Hour, time.Since(began))
		})
	}
}

func TestTheDailyBudgetStartsAfreshEachDay(t *testing.T) {
	withAgent(t, core.Agent{DailyBudget: core.Budget{Turns: 1}}, parrot(), func(r *rig) {
		r.ask("one")
		r.restart()
		assert.Contains(t, r.failure(r.send("two"), core.Failed), "daily")
		time.Sleep(24 * time.Hour)
		assert.Equal(t, "re: three", r.ask("three"))
		today, err := r.space.Today(r.ctx)
		require.NoError(t, err)
		assert.EqualValues(t, 1, today.Spend.Turns)
	})
}

func TestHooksAndExtensions(t *testing.T) {
	var j journal
	strict := core.Extension{
		Name: "strict", Instructions: "Be strict.", Tools: []core.Tool{j.recorder("echo")},
		Prompt: func(_ context.Context, conv *core.Conversation) (string, error) {
			return "This is " + conv.Name() + ".", nil
		},
		Hooks: core.Hooks{
			BeforeRequest: func(_ context.Context, _ *core.Conversation, req *model.Request) error {
				req.MaxTokens = 99
				return nil
			},
			AfterRequest: func(_ context.Context, _ *core.Conversation, reply *model.Reply) error {
				reply.Message.Text += "!"
				return nil
			},
			BeforeTool: func(_ context.Context, call *core.Call) error {
				if string(call.Args) == `{"text":"bad"}` {
					return errors.New("not that")
				}
				return nil
			},
			AfterTool: func(_ context.Context, _ *core.Call, result *core.Result) error {
				result.Text += " (checked)"
				return nil
			},
			BeforeEnd: func(_ context.Context, _ *core.Conversation, answer string) (string, error) {
				return map[string]string{"lazy!": "Try harder."}[answer], nil
			},
		},
	}
	extra := core.Extension{Name: "extra", Optional: true, Tools: []core.Tool{j.recorder("extra"), j.recorder("more")}}
	m := scripted.New(scripted.Parallel(call("echo", "good"), call("echo", "bad")), scripted.Say("lazy"), scripted.Step{Text: "thorough", Hang: true, Times: 1})
	withAgent(t, core.Agent{Instructions: "Hello.", Extensions: []core.Extension{strict, extra}}, m, func(r *rig) {
		id := r.send("go")
		r.restart()
		assert.Equal(t, "thorough!", r.answer(id))
		assert.Equal(t, []string{"good (checked)", "not that"}, r.results())
		req := r.lastRequest()
		assert.Equal(t, "Hello.\n\nBe strict.\n\nThis is main.", req.Instructions)
		assert.Equal(t, "Try harder.", req.Last(model.User).Text)
		assert.Equal(t, 99, req.MaxTokens)
		assert.False(t, req.Offers("extra"))

		assert.ErrorIs(t, r.conv.Configure(r.ctx, core.Settings{Extensions: []string{"typo"}}), core.ErrInvalid)
		require.NoError(t, r.conv.Configure(r.ctx, core.Settings{
			Instructions: "Own.", Thinking: model.ThinkingHigh, Extensions: []string{"extra"}, Tools: []string{"ext*"},
		}))
		r.restart()
		r.ask("again")
		req = r.lastRequest()
		assert.Equal(t, []any{"Own.", model.ThinkingHigh, 1, true}, []any{req.Instructions, req.Thinking, len(req.Tools), req.Offers("extra")})
	})
}

func TestAnExtensionIsReplacedInTheMiddleOfARun(t *testing.T) {
	version := func(v string) core.Extension {
		return core.Extension{Name: "x", Instructions: v, Tools: []core.Tool{tool("which", func(context.Context, *core.Call) (string, error) {
			time.Sleep(time.Minute)
			return v, nil
		})}}
	}
	which := scripted.Call("which", "{}")
	withAgent(t, core.Agent{Extensions: []core.Extension{version("old")}}, scripted.New(which, which), func(r *rig) {
		id := r.send("go")
		synctest.Wait()
		require.NoError(t, r.space.Install(version("new")))
		assert.ErrorIs(t, r.space.Install(core.Extension{Name: "clash", Tools: version("").Tools}), core.ErrInvalid)
		r.answer(id)
		assert.Equal(t, []string{"old", "new"}, r.results())
		assert.Equal(t, "new", r.lastRequest().Instructions)
	})
}
