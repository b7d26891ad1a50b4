package durable_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

// napper sleeps for as many minutes as its input, and then fails if the input is negative.
func napper() *durable.Task[int, int] {
	return define("napper", func(_ context.Context, r *run, a at) durable.Next {
		switch {
		case a.N == 0:
			return r.Sleep(time.Duration(max(r.Input, -r.Input))*time.Minute, at{N: 1})
		case r.Input < 0:
			return r.Fail(errors.New("declined"))
		}
		return r.Done(r.Input)
	})
}

func TestJoins(t *testing.T) {
	for name, c := range map[string]struct {
		mode     durable.JoinMode
		children []int
		sum      int
		err      string
		minutes  float64
	}{
		"all waits for failures too":     {durable.All, []int{3, -2, 5}, 8, "", 5},
		"any takes the first success":    {durable.Any, []int{9, -2, 4}, 4, "", 4},
		"any ends when all have failed":  {durable.Any, []int{-1, -2}, 0, "", 2},
		"fail-fast stops at a failure":   {durable.FailFast, []int{1, -2, 50}, 0, "declined", 2},
		"fail-fast passes with none":     {durable.FailFast, []int{1, 2}, 3, "", 2},
		"no children means no wait":      {durable.All, []int{}, 0, "", 0.5},
		"more children than can run now": {durable.All, make([]int, 2000), 0, "", 0.5},
	} {
		t.Run(name, func(t *testing.T) {
			child := napper()
			parent := define("joiner", func(_ context.Context, r *run, a at) durable.Next {
				if a.N == 1 {
					sum := 0
					for _, n := range durable.Results(r, a.Kids) {
						sum += n
					}
					return r.Done(sum)
				}
				return r.Commit(func(tx *durable.Tx) durable.Next {
					next := at{N: 1}
					for _, input := range c.children {
						next.Kids = append(next.Kids, child.Create(tx, input))
					}
					return r.Join(c.mode, next)
				})
			})
			withRig(t, tasks(child, parent), func(r *rig) {
				began, ref := time.Now(), start(r, parent, 0)
				time.Sleep(30 * time.Second)
				r.restart()
				sum, err := ref.Wait(r.ctx, r.Engine)
				if c.err == "" {
					require.NoError(t, err)
				} else {
					require.ErrorContains(t, err, c.err)
				}
				assert.Equal(t, c.sum, sum)
				assert.Equal(t, c.minutes, time.Since(began).Minutes())
				assert.Equal(t, storage.Never, r.wake(), "no child or timer is left")
			})
		})
	}
}

func TestAJoinOfManyChildrenWritesAndReadsInProportion(t *testing.T) {
	child := napper()
	parent := define("big", func(_ context.Context, r *run, a at) durable.Next {
		switch a.N {
		case 1:
			return r.Sleep(time.Hour, at{2, a.Kids})
		case 2:
			return r.Done(len(durable.Results(r, a.Kids)))
		}
		return r.Commit(func(tx *durable.Tx) durable.Next {
			for i := range r.Input {
				a.Kids = append(a.Kids, child.Create(tx, i)) // each ends at a time of its own
			}
			return r.Join(durable.All, at{1, a.Kids})
		})
	})
	withRig(t, tasks(child, parent), func(r *rig) {
		written := 0
		r.store.SetPlan(func(op storagetest.Op) storagetest.Fault {
			if op.Batch != nil {
				for _, row := range op.Batch.Puts {
					written += len(row.Value)
				}
			}
			return storagetest.None
		})
		ref := start(r, parent, 1000)
		time.Sleep(1010 * time.Minute)
		r.restart()
		assert.Less(t, written, 1000*1500)
		assert.Equal(t, 1000, result(r, ref))
		assert.Less(t, r.store.Count("Get")+r.store.Count("Scan"), 30)
	})
}

// An abort reaches a tree of tasks, and the host is killed while they clean up.
func TestAbortCleansUpBottomUpAndSparesBackgroundTasks(t *testing.T) {
	var mu sync.Mutex
	var cleaned []int
	var background durable.Ref[int]
	sleeper := napper()
	var node *durable.Task[int, int]
	node = define("node", func(ctx context.Context, r *run, a at) durable.Next {
		if r.Input == 0 || a.N == 1 {
			return hang(ctx, r)
		}
		return r.Commit(func(tx *durable.Tx) durable.Next {
			node.Create(tx, r.Input-1)
			if r.Input == 1 {
				background = sleeper.CreateWith(tx, 60, durable.CreateOptions{Background: true})
				return r.Goto(at{N: 1})
			}
			return r.Join(durable.All, at{N: 1})
		})
	}, func(d *durable.Def[int, int]) {
		d.Cleanup = func(_ context.Context, r *run) durable.Next {
			if r.Attempt() == 1 {
				return r.Retry(errors.New("the refund service is down"))
			}
			assert.ErrorIs(t, r.Cause(), durable.ErrAborted)
			mu.Lock()
			defer mu.Unlock()
			cleaned = append(cleaned, r.Input)
			return r.End()
		}
	})
	withRig(t, tasks(node, sleeper), func(r *rig) {
		var root durable.Ref[int]
		r.update(func(tx *durable.Tx) { root = node.Create(tx.In("shop"), 2) })
		synctest.Wait()
		r.update(func(tx *durable.Tx) {
			graph := tx.In("shop").Tasks(durable.TaskPage{})
			assert.Len(t, graph, 4)
			assert.Empty(t, tx.In("other").Tasks(durable.TaskPage{}))
			internals.AbortScope(tx.In("shop"), "changed my mind", false)
		})
		r.restart()
		_, err := root.Wait(r.ctx, r.Engine)
		assert.ErrorIs(t, err, durable.ErrAborted)
		assert.ErrorContains(t, err, "changed my mind")
		assert.Equal(t, []int{0, 1, 2}, cleaned)
		assert.Equal(t, root.ID+".1", r.info(background.ID).Parent)
		assert.Equal(t, 60, result(r, background))
	})
}

func TestAPhaseThatIgnoresAnAbortCannotCommit(t *testing.T) {
	task := define("stubborn", func(_ context.Context, r *run, _ at) durable.Next {
		time.Sleep(time.Hour)
		assert.Error(t, r.Update(context.Background(), func(tx *durable.Tx) error { counter.Set(tx, 1); return nil }))
		return r.Done(1)
	}, func(d *durable.Def[int, int]) {
		d.Cleanup = func(_ context.Context, r *run) durable.Next { return r.End() }
	})
	withRig(t, tasks(task), func(r *rig) {
		began, ref := time.Now(), start(r, task, 0)
		synctest.Wait()
		r.update(func(tx *durable.Tx) { tx.Abort(ref.ID, "") })
		_, err := ref.Wait(r.ctx, r.Engine)
		assert.ErrorIs(t, err, durable.ErrAborted)
		assert.Less(t, time.Since(began), time.Minute)
		time.Sleep(2 * time.Hour)
		assert.Zero(t, r.read(counter))
		assert.Equal(t, durable.Aborted, r.info(ref.ID).Status)
	})
}

func TestSignals(t *testing.T) {
	signal := durable.NewSignal[int]("test.signal")
	// It is busy for a minute, waits an hour for the signal, and then takes a minute to act on it.
	task := define("awaiter", func(ctx context.Context, r *run, a at) durable.Next {
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
		if a.N == 0 {
			return r.Await(signal, time.Hour, at{N: 1})
		}
		if n, ok := signal.Received(r); ok {
			return r.Done(n)
		}
		return r.Done(-1)
	})
	for name, c := range map[string]struct {
		after time.Duration
		want  int
	}{
		"an early one is kept":                             {0, 1},
		"one in time wakes the task":                       {30 * time.Minute, 1},
		"a late one is not seen, even by a phase run anew": {61*time.Minute + 30*time.Second, -1},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, tasks(task), func(r *rig) {
				ref := start(r, task, 0)
				time.Sleep(c.after)
				require.NoError(t, signal.Send(r.ctx, r.Engine, ref.ID, 1))
				r.restart()
				require.NoError(t, signal.Send(r.ctx, r.Engine, ref.ID, 2))
				assert.Equal(t, c.want, result(r, ref))
				assert.NoError(t, signal.Send(r.ctx, r.Engine, ref.ID, 3), "a duplicate after the end is harmless too")
				assert.Equal(t, storage.Never, r.wake())
			})
		})
	}
	withRig(t, tasks(task), func(r *rig) {
		ref := start(r, task, 0)
		assert.ErrorIs(t, signal.Send(r.ctx, r.Engine, "missing", 1), durable.ErrNoTask)
		assert.ErrorIs(t, internals.RawSignal("ended/x").Send(r.ctx, r.Engine, ref.ID, []byte("1")), durable.ErrBadSignal)
		require.NoError(t, internals.RawSignal(signal.Name()).Send(r.ctx, r.Engine, ref.ID, []byte(`"text"`)))
		_, err := ref.Wait(r.ctx, r.Engine)
		assert.ErrorContains(t, err, "bad signal: test.signal")
	})
}

func TestATaskCanAwaitTheEndOfAnother(t *testing.T) {
	sleeper := napper()
	var other durable.Ref[int]
	task := define("follower", func(_ context.Context, r *run, a at) durable.Next {
		if a.N == 0 {
			return r.Await(other.Ended(), 0, at{N: 1})
		}
		return r.Done(durable.Results(r, []durable.Ref[int]{other})[0])
	})
	withRig(t, tasks(task, sleeper), func(r *rig) {
		other = start(r, sleeper, 5)
		before := start(r, task, 0)
		r.restart()
		assert.Equal(t, 5, result(r, before))
		assert.Equal(t, 5, result(r, start(r, task, 0)))
	})
}
