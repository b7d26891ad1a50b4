package core_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
)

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
