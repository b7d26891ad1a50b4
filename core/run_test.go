package core_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

// The host is killed before or after each commit of a run with several tools.
func TestARunSurvivesAKillAtEveryCommit(t *testing.T) {
	for _, fault := range []storagetest.Fault{storagetest.CrashBefore, storagetest.CrashAfter} {
		for n, crashed := 1, true; crashed; n++ {
			var j journal
			m := scripted.New(call("once", "a"), scripted.Parallel(call("once", "b"), call("safe", "c"), call("once", "d")), scripted.Say("the end"))
			withAgent(t, agentWith(j.recorder("once"), j.recorder("safe").Safe()), m, func(r *rig) {
				r.store.SetPlan(storagetest.Nth("Commit", n, fault))
				_, _ = r.conv.Send(r.ctx, core.Input{Text: "go", RequestID: "r"})
				synctest.Wait()
				crashed = r.store.Count("Commit") >= n
				r.restart()
				assert.Equal(t, "the end", r.answer(r.submit(core.Input{Text: "go", RequestID: "r"})))
				assert.Equal(t, "user assistant tool assistant tool tool tool assistant", r.kinds())
				for i, result := range r.results() {
					text := "abcd"[i : i+1]
					ran := len(slices.DeleteFunc(j.all(), func(line string) bool { return line != text }))
					if text == "c" {
						assert.Equal(t, "c", result)
					} else if result == text {
						assert.Equal(t, 1, ran)
					} else {
						assert.Contains(t, result, "outcome is unknown")
						assert.LessOrEqual(t, ran, 1)
					}
				}
				assert.Equal(t, storage.Never, r.wake())
			})
		}
	}
}

func TestRowsPerTurn(t *testing.T) {
	rowsFor := func(turns int) (rows, commits int) {
		var j journal
		steps := slices.Repeat([]scripted.Step{call("echo", "x")}, turns)
		withAgent(t, agentWith(j.recorder("echo")), scripted.New(steps...), func(r *rig) {
			r.store.SetPlan(func(op storagetest.Op) storagetest.Fault {
				if op.Batch != nil {
					rows, commits = rows+len(op.Batch.Puts)+len(op.Batch.Deletes), commits+1
				}
				return storagetest.None
			})
			r.ask("go")
		})
		return rows, commits
	}
	first, firstCommits := rowsFor(0)
	rows, commits := rowsFor(20)
	assert.Equal(t, []int{9, 2}, []int{first, firstCommits})
	assert.Equal(t, []int{20 * 5, 20 * 2}, []int{rows - first, commits - firstCommits})
}

// A model streams a little and then kills the host, every time.
func TestARunThatKeepsKillingTheHostEndsWithAReason(t *testing.T) {
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		return scripted.Step{Text: "half an answer", Hang: req.Last(model.User).Text == "go"}
	}))
	withAgent(t, core.Agent{}, m, func(r *rig) {
		id := r.send("go")
		for range 11 {
			time.Sleep(3 * time.Second)
			r.restart()
		}
		assert.Contains(t, r.failure(id, core.Failed), "the host stopped 11 times")
		assert.Equal(t, 11, m.Count())
		assert.Equal(t, "half an answer", r.ask("again"))
	})
}

// The host is killed in the middle of a stream.
func TestPartialTextIsMarkedAbandonedAndNeverSent(t *testing.T) {
	m := scripted.New(scripted.Step{Text: "one two", Hang: true, Times: 1})
	withAgent(t, core.Agent{}, m, func(r *rig) {
		id := r.send("go")
		time.Sleep(3 * time.Second)
		r.restart()
		assert.Equal(t, "one two", r.answer(id))
		assert.Equal(t, "user abandoned assistant", r.kinds())
		assert.JSONEq(t, `"one two"`, string(r.entries(r.conv)[1].Data))
		assert.Equal(t, []string{"go"}, texts(r.lastRequest().Messages))
		assert.EqualValues(t, 2, r.info().Spend["scripted/model"].Turns, "the lost request is counted")
	})
}

func TestALongStreamWritesFewRows(t *testing.T) {
	m := scripted.New(scripted.Step{Text: strings.Repeat("word ", 3000), Delay: 50 * time.Millisecond})
	withAgent(t, core.Agent{}, m, func(r *rig) {
		r.ask("go")
		assert.Less(t, r.store.Count("Commit"), 10)
		assert.NotContains(t, r.dump(), "core.partial")
	})
}

// The disk fills in the middle of a run.
func TestARunGoesOnWhenStorageIsBack(t *testing.T) {
	var j journal
	withAgent(t, agentWith(j.recorder("effect")), scripted.New(call("effect", "x"), scripted.Echo()), func(r *rig) {
		r.store.SetPlan(func(op storagetest.Op) storagetest.Fault {
			if op.Method == "Commit" && op.Nth > 1 {
				return storagetest.FailBefore
			}
			return storagetest.None
		})
		id := r.send("go")
		time.Sleep(time.Hour)
		_, err := r.conv.Send(r.ctx, core.Input{Text: "more"})
		assert.Error(t, err)
		assert.Equal(t, core.Running, r.state(id).Status)
		assert.Empty(t, j.all(), "no effect without its intent")
		assert.Equal(t, 1, r.model.Count(), "and no money spent on replies that cannot be stored")
		r.store.SetPlan(nil)
		assert.Equal(t, "x", r.answer(id))
		assert.Equal(t, []string{"x"}, j.all())
	})
}

// Cancel arrives during a stream, a tool, a retry wait and an approval, and the host dies right after.
func TestAnAbortedRunStaysAborted(t *testing.T) {
	var j journal
	guarded := j.recorder("guarded")
	guarded.Ask = true
	for name, step := range map[string]scripted.Step{
		"stream":   {Text: "so far", Hang: true},
		"tool":     scripted.Parallel(scripted.Call("hang", "{}"), call("echo", "quick")),
		"retry":    {Err: &model.Error{Kind: model.Retry, Message: "busy", RetryAfter: time.Hour}},
		"approval": call("guarded", "never"),
	} {
		t.Run(name, func(t *testing.T) {
			m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
				if req.Last(model.User).Text == "next" {
					return scripted.Say("fine")
				}
				return step
			}))
			withAgent(t, agentWith(hanging, guarded, j.recorder("echo")), m, func(r *rig) {
				id, queued := r.send("go"), r.send("later")
				synctest.Wait()
				r.store.SetPlan(storagetest.Nth("Commit", r.store.Count("Commit")+2, storagetest.CrashBefore))
				require.NoError(t, r.conv.Abort(r.ctx))
				r.restart()
				assert.Equal(t, "aborted", r.failure(id, core.Cancelled))
				r.failure(queued, core.Cancelled)
				info := r.info()
				assert.Empty(t, info.Questions)
				assert.Equal(t, core.Cancelled, info.Last.Status, "a client that comes later sees how it ended")
				assert.Equal(t, storage.Never, r.wake())
				assert.Equal(t, "fine", r.ask("next"))
				assert.NotContains(t, j.all(), "never")
				if name == "tool" {
					assert.Equal(t, "quick", r.results()[1], "a result that had come is kept")
				}
			})
		})
	}
}

func TestAnAnswerThatIsCutOffDoesNotCount(t *testing.T) {
	cut := scripted.Step{Text: "the answer is", Stop: model.StopLength}
	withAgent(t, core.Agent{}, scripted.New(cut, scripted.Say("42"), cut, cut, cut), func(r *rig) {
		assert.Equal(t, "42", r.ask("go"))
		assert.Contains(t, r.failure(r.send("more"), core.Failed), "cut off by the token limit")
	})
}

// The provider asks for a wait, fails for good, or refuses the key.
func TestProviderFailures(t *testing.T) {
	throttled := scripted.Say("ok").AfterFailing(1, &model.Error{Kind: model.Retry, Message: "slow down", RetryAfter: time.Hour})
	withAgent(t, core.Agent{}, scripted.New(throttled), func(r *rig) {
		began, id := time.Now(), r.send("go")
		time.Sleep(time.Minute)
		r.restart()
		assert.Equal(t, "retrying in 1h0m0s: slow down", r.state(id).Reason)
		assert.Equal(t, "ok", r.answer(id))
		assert.Equal(t, time.Hour, time.Since(began))
	})
	withAgent(t, core.Agent{}, scripted.New(scripted.Fail(model.Retry, "503")), func(r *rig) {
		assert.Contains(t, r.failure(r.send("go"), core.Failed), "503 (after 10 attempts)")
		assert.Equal(t, 10, r.model.Count())
	})
	withAgent(t, core.Agent{}, scripted.New(scripted.Say("ok").AfterFailing(1, errors.New("bad key"))), func(r *rig) {
		assert.Contains(t, r.failure(r.send("go"), core.Failed), "bad key")
		r.restart()
		sub, err := r.conv.Continue(r.ctx)
		require.NoError(t, err)
		assert.Equal(t, "ok", r.answer(sub.ID))
		assert.Equal(t, []string{"go"}, texts(r.lastRequest().Messages), "continuing adds no message")
		_, err = r.conv.Continue(r.ctx)
		assert.ErrorIs(t, err, core.ErrConflict)
	})
}

func TestTheFallbackModelTakesOverForOneRun(t *testing.T) {
	first, second := scripted.New(scripted.Fail(model.Retry, "down"), scripted.Say("from the first")), scripted.New(scripted.Say("from the second"))
	second.ID, second.Price = "scripted/second", &model.Price{Input: 1e6, Output: 1e6}
	cfg := core.Config{Agent: core.Agent{Fallback: "second"}, Models: func(id string) (model.Model, error) {
		return map[string]model.Model{"": first, "second": second}[id], nil
	}}
	withConfig(t, cfg, first, func(r *rig) {
		id := r.send("go")
		r.restart()
		assert.Equal(t, "from the second", r.answer(id))
		assert.Equal(t, 3, first.Count())
		assert.Equal(t, "from the first", r.ask("again"))
		spend := r.info().Spend
		assert.Equal(t, "unknown", spend["scripted/model"].Cost.String())
		assert.EqualValues(t, spend["scripted/second"].Input+spend["scripted/second"].Output, spend["scripted/second"].Cost.USD)
	})
}

// A reply carries signed reasoning, and the host restarts before the next request.
func TestHistoryIsTheSameBytesAfterARestart(t *testing.T) {
	var j journal
	signed := call("echo", "<é>\u2028")
	signed.Reasoning, signed.Opaque = "hmm", []byte(`{"signature":"a/b<c>"}`)
	withAgent(t, agentWith(j.recorder("echo")), scripted.New(signed, scripted.Step{Hang: true, Times: 1}), func(r *rig) {
		id := r.send("go")
		r.restart()
		r.answer(id)
		before, after := r.model.Requests()[1], r.model.Requests()[2]
		require.Equal(t, 3, after.History.Len())
		for i := range 3 {
			assert.Equal(t, string(before.History.Stored(i)), string(after.History.Stored(i)))
		}
		assert.Equal(t, string(signed.Opaque), string(after.Messages[1].Opaque))
	})
}

func TestATypedAnswerIsCheckedAndSentBack(t *testing.T) {
	type forecast struct {
		Degrees int `json:"degrees"`
	}
	m := scripted.New(scripted.Say("warm"), scripted.Step{Text: "```json\n{\"degrees\":21}\n```", Hang: true, Times: 1})
	withAgent(t, core.Agent{}, m, func(r *rig) {
		in := core.Input{Text: "weather?", RequestID: "1"}
		go func() { _, _ = core.AskFor[forecast](r.ctx, r.conv, in) }()
		r.restart()
		got, err := core.AskFor[forecast](r.ctx, r.conv, in)
		require.NoError(t, err)
		assert.Equal(t, forecast{21}, got)
		assert.Contains(t, string(r.lastRequest().AnswerSchema), "degrees")
	})
}
