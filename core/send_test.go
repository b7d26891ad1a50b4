package core_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

// A client sends again because the acknowledgement was lost, before and after a restart.
func TestTheSameRequestIDIsOneSubmission(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		in := core.Input{Text: "hello", RequestID: "1"}
		id := r.submit(in)
		assert.Equal(t, id, r.submit(in))
		r.restart()
		assert.Equal(t, id, r.submit(in))
		assert.Equal(t, "re: hello", r.answer(id))
		assert.Equal(t, "user assistant", r.kinds())
		assert.Equal(t, 1, r.model.Count())
		other, err := r.space.Conversation("other").Send(r.ctx, in)
		require.NoError(t, err)
		assert.NotEqual(t, id, other.ID)
	})
}

func TestBusyConversations(t *testing.T) {
	slow := tool("slow", func(ctx context.Context, call *core.Call) (string, error) {
		return "rested", call.Sleep(ctx, time.Hour)
	}).Safe()
	m := scripted.New(scripted.Call("slow", "{}"), scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		return scripted.Say("re: " + req.Last(model.User).Text)
	}))
	withAgent(t, agentWith(slow), m, func(r *rig) {
		first := r.send("first")
		synctest.Wait()
		second, unwanted := r.send("second"), r.send("unwanted")
		steer := r.submit(core.Input{Text: "steer", WhenBusy: core.Steer})
		_, err := r.conv.Send(r.ctx, core.Input{Text: "now", WhenBusy: core.Reject})
		assert.ErrorIs(t, err, core.ErrBusy)
		assert.ErrorIs(t, r.conv.Reset(r.ctx), core.ErrBusy)
		assert.ErrorIs(t, r.space.Submission(first).Withdraw(r.ctx), core.ErrConflict)
		require.NoError(t, r.space.Submission(unwanted).Withdraw(r.ctx))
		r.restart()
		require.NoError(t, r.space.Submission(unwanted).Withdraw(r.ctx))
		assert.Equal(t, []string{second, steer}, r.info().Queue)
		assert.Equal(t, []core.Status{core.Waiting, core.Queued}, []core.Status{r.state(first).Status, r.state(second).Status})
		assert.Equal(t, []string{"re: steer", "re: steer", "re: second"}, []string{r.answer(first), r.answer(steer), r.answer(second)})
		assert.Equal(t, "withdrawn", r.failure(unwanted, core.Cancelled))
		assert.NotContains(t, r.dump(), "unwanted")
	})
}

func TestRunsBeyondTheCapQueue(t *testing.T) {
	var j journal
	guarded := j.recorder("guarded")
	guarded.Ask = true
	withAgent(t, core.Agent{MaxRuns: 2, Tools: []core.Tool{guarded}}, scripted.New(), func(r *rig) {
		slow := scripted.Script(scripted.Step{Text: "ok", Delay: time.Minute})
		var ids []string
		for i, text := range []string{scripted.Script(call("guarded", "x")), slow, slow, slow, slow} {
			r.conv = r.space.Conversation(fmt.Sprint("c", i))
			ids = append(ids, r.send(text))
		}
		r.restart()
		var statuses []core.Status
		for _, id := range ids {
			statuses = append(statuses, r.state(id).Status)
		}
		assert.Equal(t, []core.Status{core.Waiting, core.Running, core.Running, core.Queued, core.Queued}, statuses)
		began := time.Now()
		r.answer(ids[4])
		assert.Equal(t, 2*time.Minute, time.Since(began))
	})
}

func TestBadInputIsRefusedByName(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		for want, in := range map[string]core.Input{
			"no text":          {},
			"when_busy":        {Text: "x", WhenBusy: "later"},
			"request id":       {Text: "x", RequestID: strings.Repeat("x", 201)},
			"image":            {Images: []model.Image{{MediaType: "text/html", Data: []byte("x")}}},
			"answer_schema":    {Text: "x", AnswerSchema: []byte(`{"type":7}`)},
			"at most 32 MiB":   {Text: strings.Repeat("x", 33<<20)},
			`"main" not found`: {Continue: true},
		} {
			_, err := r.conv.Send(r.ctx, in)
			assert.ErrorContains(t, err, want)
		}
		for _, name := range []string{"", "a\nb", "\xff", "sub:x"} {
			_, err := r.space.Conversation(name).Ask(r.ctx, "x")
			assert.Error(t, err, name)
		}
		assert.Empty(t, r.dump())
		for _, name := range []string{"../a b", "'; DROP --", strings.Repeat("日", 66), "~%41"} {
			_, err := r.space.Conversation(name).Ask(r.ctx, "x")
			require.NoError(t, err)
		}
		list, err := r.space.Conversations(r.ctx, core.ConversationPage{})
		require.NoError(t, err)
		assert.Len(t, list, 4)
	})
}
