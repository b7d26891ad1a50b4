package core_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model/scripted"
)

var isolatedTool = core.NewTool("isolated", "", func(ctx context.Context, call *core.Call, _ struct{}) (bool, error) {
	return call.Conversation().Isolated(ctx)
}).Safe()

var tellIsolated = scripted.Script(scripted.Call("isolated", "{}"), scripted.Echo())

func TestIsolationReachesSubagentsAndForksAndOutlastsARestartAndACopy(t *testing.T) {
	withAgent(t, agentWith(helper, isolatedTool), scripted.New(), func(r *rig) {
		assert.Equal(t, "false", r.ask(tellIsolated))
		fork, err := r.conv.AsGuest().Fork(r.ctx, "guest's", 0)
		require.NoError(t, err)
		assert.False(t, r.info().Isolated, "a guest who forks it gives it no input")
		_, err = r.conv.AsGuest().Ask(r.ctx, "hello")
		require.NoError(t, err)
		require.NoError(t, r.conv.Configure(r.ctx, core.Settings{}))
		require.NoError(t, r.conv.Reset(r.ctx))
		early, err := r.conv.Fork(r.ctx, "early", 1)
		require.NoError(t, err)
		r.restart()
		assert.Equal(t, "true", r.ask(scripted.Script(delegate(scripted.Script(delegate(tellIsolated, false), scripted.Echo()), false), scripted.Echo())))

		c := r.copied()
		defer c.leave()
		for name, want := range map[string]string{"main": "true", fork.Name(): "true", early.Name(): "true", "other": "false"} {
			answer, err := c.space.Conversation(name).Ask(c.ctx, tellIsolated)
			require.NoError(t, err)
			assert.Equal(t, want, answer, name)
		}
	})
}

// The guest's request reaches the owner, or a host that can only post it to the inbox.
func TestAGuestIsolatesASubagentThatIsAtWork(t *testing.T) {
	inputs := map[string]func(r *rig, guest *core.Conversation, question string) error{
		"an answer": func(r *rig, guest *core.Conversation, question string) error {
			return guest.Answer(r.ctx, question, core.Answer{Approve: true})
		},
		"a message": func(r *rig, guest *core.Conversation, question string) error {
			_, err := guest.Send(r.ctx, core.Input{Text: "queued"})
			require.NoError(t, err)
			return r.space.Answer(r.ctx, question, core.Answer{Approve: true})
		},
	}
	for name, input := range inputs {
		for _, posted := range []bool{false, true} {
			var j journal
			agent := core.Agent{Tools: []core.Tool{helper, isolatedTool, j.recorder("pay")}, Approvals: askAll}
			withConfig(t, core.Config{Agent: agent, Engine: durable.Options{Shared: true}}, scripted.New(), func(r *rig) {
				id := r.send(scripted.Script(delegate(scripted.Script(call("pay", "x"), scripted.Call("isolated", "{}"), scripted.Echo()), false), scripted.Echo()))
				question, space := r.state(id).Questions[0].ID, r.space
				require.ErrorIs(t, space.Conversation("other").AsGuest().Answer(r.ctx, question, core.Answer{}), core.ErrConflict)
				if posted {
					var err error
					space, err = core.Open(r.ctx, core.Config{Agent: agent, Store: r.data.Reopen(), Models: r.cfg.Models, Engine: r.cfg.Engine})
					require.NoError(t, err)
				}
				require.NoError(t, input(r, space.Conversation("main").AsGuest(), question))
				if posted {
					require.NoError(t, space.Close())
					r.restart()
				}
				synctest.Wait()
				assert.Equal(t, "true", r.answer(id), "%s, posted: %v", name, posted)
			})
		}
	}
}

func TestASubagentsOwnHandleAnswersItsQuestion(t *testing.T) {
	var j journal
	withAgent(t, core.Agent{Tools: []core.Tool{helper, j.recorder("pay")}, Approvals: askAll}, scripted.New(), func(r *rig) {
		id := r.send(scripted.Script(delegate(scripted.Script(call("pay", "x"), scripted.Echo()), false), scripted.Echo()))
		q := r.state(id).Questions[0]
		subagent := r.space.Conversation(q.Subagent)
		require.NoError(t, subagent.AsGuest().Answer(r.ctx, q.ID, core.Answer{Approve: true}))
		assert.Equal(t, "x", r.answer(id))
		isolated, err := subagent.Isolated(r.ctx)
		require.NoError(t, err)
		assert.True(t, isolated)
		assert.False(t, r.info().Isolated, "the guest does not reach the parent")
	})
}
