package core_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
)

func slowModel() *scripted.Model {
	return scripted.New(scripted.Func(func(context.Context, scripted.Request) scripted.Step {
		return scripted.Step{Text: "ok", Delay: time.Minute}
	}))
}

func TestALongQueueKeepsItsOrderThroughSteeringWithdrawalAndARestart(t *testing.T) {
	withAgent(t, core.Agent{}, slowModel(), func(r *rig) {
		r.send("first")
		synctest.Wait()
		var ids []string
		want := []string{"first", "steer"}
		for i := range 30 {
			ids = append(ids, r.send(fmt.Sprint(i)))
			if i >= 8 && i != 20 {
				want = append(want, fmt.Sprint(i))
			}
		}
		steering := r.submit(core.Input{Text: "steer", WhenBusy: core.Steer})
		for _, id := range append([]string{ids[20]}, ids[:8]...) {
			require.NoError(t, r.space.Submission(id).Withdraw(r.ctx))
		}
		assert.Equal(t, slices.Concat(ids[8:20], ids[21:], []string{steering}), r.info().Queue)
		r.checkStore()
		r.restart()
		r.answer(ids[29])
		var said []string
		for _, e := range r.entries(r.conv) {
			if e.Kind == core.KindUser {
				said = append(said, e.Message.Text)
			}
		}
		assert.Equal(t, want, said)
		assert.NotContains(t, r.dump(), "core.queued")
	})
}

func TestAFullQueueRefusesMoreAndAnAbortCancelsAllOfIt(t *testing.T) {
	withAgent(t, core.Agent{}, slowModel(), func(r *rig) {
		var last string
		for range core.MaxQueue + 1 {
			last = r.send("next")
		}
		_, err := r.conv.Send(r.ctx, core.Input{Text: "one too many"})
		require.ErrorIs(t, err, core.ErrLimit)
		require.NoError(t, r.conv.Abort(r.ctx))
		r.failure(last, core.Cancelled)
		assert.Empty(t, r.info().Queue)
	})
}

func TestARunThatWakesTakesRoomAgainAndADeletedOneLeavesTheLine(t *testing.T) {
	var j journal
	guarded := j.recorder("guarded")
	guarded.Ask = true
	withAgent(t, core.Agent{MaxRuns: 1, Tools: []core.Tool{guarded}}, scripted.New(), func(r *rig) {
		send := func(name string, steps ...scripted.Step) string {
			r.conv = r.space.Conversation(name)
			return r.send(scripted.Script(steps...))
		}
		woken := send("woken", call("guarded", "x"), scripted.Step{Text: "ok", Delay: time.Minute})
		require.NoError(t, r.space.Answer(r.ctx, r.state(woken).Questions[0].ID, core.Answer{Approve: true}))
		synctest.Wait()
		send("unwanted", scripted.Say("no"))
		last := send("last", scripted.Say("yes"))
		_, err := r.space.Conversation("unwanted").Erase(r.ctx)
		require.NoError(t, err)
		assert.NotContains(t, r.dump(), "unwanted")
		assert.Equal(t, core.Queued, r.state(last).Status)
		assert.Equal(t, "yes", r.answer(last))
		assert.NotRegexp(t, `core\.(line|ticket|slot)`, r.dump())
	})
}
