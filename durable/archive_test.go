package durable_test

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
)

// becomeCopy carries on in a copy of the space.
func (r *rig) becomeCopy() {
	synctest.Wait()
	var archive bytes.Buffer
	require.NoError(r.T, r.Export(r.ctx, &archive))
	r.kill()
	r.data = memory.New()
	r.open()
	require.NoError(r.T, r.Import(r.ctx, &archive, nil))
}

func TestAPausedTaskKeepsItsSignalAndItsDeadline(t *testing.T) {
	ping := durable.NewSignal[int]("ping")
	task := define("paused.waiter", func(_ context.Context, r *run, a at) durable.Next {
		if a.N == 0 {
			return r.Await(ping, time.Hour, at{N: 1})
		}
		value, _ := ping.Received(r)
		return r.Done(value)
	})
	withRig(t, tasks(task), func(r *rig) {
		signalled, timed := start(r, task, 0), start(r, task, 0)
		began := time.Now()
		r.becomeCopy()
		require.NoError(t, ping.Send(r.ctx, r.Engine, signalled.ID, 7))
		r.restart()
		assert.Equal(t, durable.Paused, r.info(signalled.ID).Status)
		assert.Equal(t, storage.Never, r.wake())
		resumed, err := r.Resume(r.ctx)
		require.NoError(t, err)
		assert.Equal(t, 2, resumed)
		assert.Equal(t, 7, result(r, signalled))
		assert.Zero(t, result(r, timed))
		assert.Equal(t, time.Hour, time.Since(began))
	})
}

// In a copy, a child is aborted, which fails its parent and so ends a sibling that was in mid-phase.
// Once resumed, the sibling must still wait for its own child before it cleans up.
func TestAPausedTaskThatIsEndedStillWaitsForItsChildren(t *testing.T) {
	var cleaned []int
	var task *durable.Task[int, int]
	task = define("paused.family", func(ctx context.Context, r *run, _ at) durable.Next {
		switch r.Input {
		case 0:
			return r.Commit(func(tx *durable.Tx) durable.Next {
				task.Create(tx, 1)
				task.Create(tx, 2)
				return r.Join(durable.FailFast, at{})
			})
		case 2:
			assert.NoError(t, r.Update(ctx, func(tx *durable.Tx) error { task.Create(tx, 3); return nil }))
		}
		return hang(ctx, r)
	}, func(def *durable.Def[int, int]) {
		def.Cleanup = func(_ context.Context, r *run) durable.Next {
			time.Sleep(time.Duration(r.Input) * time.Second)
			cleaned = append(cleaned, r.Input)
			return r.End()
		}
	})
	withRig(t, tasks(task), func(r *rig) {
		root := start(r, task, 0)
		r.becomeCopy()
		r.update(func(tx *durable.Tx) { tx.Abort(root.ID+".1", "stop") })
		time.Sleep(time.Minute)
		require.NoError(t, durable.Check(r.ctx, r.data.Reopen()))
		_, err := r.Resume(r.ctx)
		require.NoError(t, err)
		_, err = root.Wait(r.ctx, r.Engine)
		require.Error(t, err)
		assert.Equal(t, []int{1, 3, 2, 0}, cleaned)
	})
}

// During a deploy, old code finds a posted message that touches a document of a later version.
func TestAPostedMessageWaitsForCodeThatCanApplyIt(t *testing.T) {
	counter := func(version int) func(tx *durable.Tx, _ []byte) error {
		return func(tx *durable.Tx, _ []byte) error {
			*durable.NewDocument[int]("counter", version).Edit(tx)++
			return nil
		}
	}
	withRig(t, nil, func(r *rig) {
		r.update(func(tx *durable.Tx) { _ = counter(2)(tx, nil) })
		r.kill()
		require.NoError(t, r.data.Post(r.ctx, "message", []byte(`{"value":1}`)))
		r.onPost = counter(1)
		_, err := r.openOn(r.data.Reopen())
		require.ErrorIs(t, err, durable.ErrBlocked)
		r.onPost = counter(2)
		r.open()
		n, err := durable.NewDocument[int]("counter", 2).Read(r.ctx, r.Engine)
		require.NoError(t, err)
		assert.Equal(t, 2, n)
	})
}

func TestAnExportFailsIfAnotherOwnerMayHaveWritten(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.data.Expire()
		_, err := r.data.Reopen().Claim(r.ctx, storage.Claim{Owner: "another"})
		require.NoError(t, err)
		var archive bytes.Buffer
		require.ErrorIs(t, r.Export(r.ctx, &archive), storage.ErrFenced)
		assert.NotContains(t, archive.String(), "~end")
	})
}

func TestANewSpaceIsNotAskedWhetherAMoveHoldsIt(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		r.opts.OnDemand = true
		r.restart()
		require.NoError(t, r.View(r.ctx, func(*durable.Tx) error { return nil }))
		r.update(func(*durable.Tx) {})
		assert.Equal(t, 2, r.store.Count(""), "the head, and the claim")
	})
}
