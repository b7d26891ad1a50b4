package core_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

// The old host of a deploy is still waiting for a reply when the new one takes the space.
func TestAHostThatIsReplacedStartsNoFurtherRequestOrTool(t *testing.T) {
	var j journal
	slow := call("effect", "x")
	slow.Delay = time.Minute
	withAgent(t, agentWith(j.recorder("effect")), scripted.New(slow, scripted.Echo()), func(r *rig) {
		id, old := r.send("go"), r.space
		defer func() { _ = old.Close() }()
		synctest.Wait()
		r.data.Expire()
		r.open()
		assert.Equal(t, "x", r.answer(id))
		time.Sleep(time.Hour)
		_, err := old.Conversation("main").Send(r.ctx, core.Input{Text: "more"})
		assert.ErrorIs(t, err, storage.ErrFenced)
		assert.Equal(t, []string{"x"}, j.all())
		assert.Equal(t, 3, r.model.Count(), "the old host's one request, and the new one's two")
	})
}

func TestARunThatMakesProgressOutlastsAnyNumberOfKills(t *testing.T) {
	var j journal
	var steps []scripted.Step
	for n := range 30 {
		step := call("note", fmt.Sprint(n))
		step.Delay = time.Minute
		steps = append(steps, step)
	}
	withAgent(t, agentWith(j.recorder("note")), scripted.New(steps...), func(r *rig) {
		id := r.send("go")
		for range 25 {
			time.Sleep(90 * time.Second)
			require.Equal(t, core.Running, r.state(id).Status)
			r.restart()
		}
		assert.Equal(t, "done", r.answer(id))
		assert.Len(t, j.all(), 30)
	})
}

func TestARecoveryThatCannotCommitStartsNothingAndGoesOnLater(t *testing.T) {
	var j journal
	slow := call("effect", "x")
	slow.Delay = time.Minute
	withAgent(t, agentWith(j.recorder("effect")), scripted.New(slow, scripted.Echo()), func(r *rig) {
		id := r.send("go")
		synctest.Wait()
		r.store.Crash()
		_ = r.space.Close()
		r.store = storagetest.NewFaulty(r.data.Reopen(), func(op storagetest.Op) storagetest.Fault {
			if op.Method == "Commit" {
				return storagetest.FailBefore
			}
			return storagetest.None
		})
		r.cfg.Store = r.store
		var err error
		r.space, err = core.Open(r.ctx, r.cfg)
		require.NoError(t, err)
		time.Sleep(time.Hour)
		assert.Equal(t, core.Running, r.state(id).Status)
		assert.Empty(t, j.all())
		assert.Equal(t, 1, r.model.Count())
		r.store.SetPlan(nil)
		assert.Equal(t, "x", r.answer(id))
		assert.Equal(t, []string{"x"}, j.all())
	})
}

func TestASubagentStaysStoppedIfTheHostDiesJustAfterAnAbort(t *testing.T) {
	t.Run("of the conversation", func(t *testing.T) {
		staysStopped(t, func(r *rig) error { return r.conv.Abort(r.ctx) })
	})
	t.Run("of the run's task", func(t *testing.T) {
		staysStopped(t, func(r *rig) error {
			info, err := r.conv.Info(r.ctx)
			require.NoError(t, err)
			var tasks []durable.TaskInfo
			require.NoError(t, r.space.Engine().View(r.ctx, func(tx *durable.Tx) error {
				tasks = tx.Tasks(durable.TaskPage{})
				return nil
			}))
			run := slices.IndexFunc(tasks, func(task durable.TaskInfo) bool { return strings.HasPrefix(string(task.ID), info.ID+":") })
			return r.space.AbortTask(r.ctx, tasks[run].ID, "aborted")
		})
	})
}

func staysStopped(t *testing.T, abort func(*rig) error) {
	var j journal
	late := tool("late", func(ctx context.Context, _ *core.Call) (string, error) {
		j.add("started")
		<-ctx.Done()
		return "", ctx.Err()
	}).Safe()
	withAgent(t, agentWith(helper, late), scripted.New(), func(r *rig) {
		id := r.send(scripted.Script(delegate(scripted.Script(delegate(scripted.Script(scripted.Call("late", "{}")), false)), false)))
		synctest.Wait()
		r.store.SetPlan(storagetest.Nth("Commit", r.store.Count("Commit")+2, storagetest.CrashBefore))
		require.NoError(t, abort(r))
		r.restart()
		r.failure(id, core.Cancelled)
		assert.Equal(t, storage.Never, r.wake())
		assert.Equal(t, []string{"started"}, j.all())
		assert.Equal(t, "fine", r.ask(scripted.Script(scripted.Say("fine"))))
	})
}
