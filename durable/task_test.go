package durable_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

func TestAStepWritesOneRowAndReadsNone(t *testing.T) {
	task := define("rows", func(_ context.Context, r *run, a at) durable.Next {
		if a.N == r.Input {
			return r.Done(a.N)
		}
		return r.Goto(at{N: a.N + 1})
	})
	withRig(t, tasks(task), func(r *rig) {
		rows := 0
		r.store.SetPlan(func(op storagetest.Op) storagetest.Fault {
			if op.Batch != nil {
				rows += len(op.Batch.Puts) + len(op.Batch.Deletes)
			}
			return storagetest.None
		})
		reads := r.store.Count("Get") + r.store.Count("Scan")
		assert.Equal(t, 100, result(r, start(r, task, 100)))
		assert.Equal(t, 103, rows)
		assert.Equal(t, reads, r.store.Count("Get")+r.store.Count("Scan"))
	})
}

// The host dies before or after each commit in turn.
func TestOnlyTheCurrentPhaseRunsAgainAfterACrash(t *testing.T) {
	for _, fault := range []storagetest.Fault{storagetest.CrashBefore, storagetest.CrashAfter} {
		for n := 2; n <= 6; n++ {
			effects, runs := map[string]int{}, 0
			task := define("crashy", func(_ context.Context, r *run, a at) durable.Next {
				effects[r.IdempotencyKey()] = a.N
				runs++
				return r.Commit(func(tx *durable.Tx) durable.Next {
					if *counter.Edit(tx)++; a.N == 4 {
						return r.Done(a.N)
					}
					return r.Goto(at{N: a.N + 1})
				})
			})
			withRig(t, tasks(task), func(r *rig) {
				r.store.SetPlan(storagetest.Nth("Commit", n, fault))
				ref := start(r, task, 0)
				<-r.store.Crashed()
				r.restart()
				assert.Equal(t, 4, result(r, ref))
				assert.Equal(t, 5, r.read(counter))
				assert.Len(t, effects, 5, "one key a phase")
				assert.Equal(t, map[storagetest.Fault]int{storagetest.CrashBefore: 6, storagetest.CrashAfter: 5}[fault], runs)
			})
		}
	}
}

func TestSleepersHoldNothingAndWakeOnTime(t *testing.T) {
	var mu sync.Mutex
	woke := map[int]time.Time{}
	task := define("sleeper", func(_ context.Context, r *run, a at) durable.Next {
		if a.N == 0 {
			return r.Sleep(time.Duration(r.Input)*time.Minute, at{N: 1})
		}
		mu.Lock()
		defer mu.Unlock()
		woke[r.Input] = time.Now()
		return r.Done(0)
	})
	withRig(t, tasks(task), func(r *rig) {
		began := time.Now()
		r.update(func(tx *durable.Tx) {
			for i := range 1200 {
				task.Create(tx, 1+i%3*i)
			}
		})
		assert.Equal(t, storage.Wake(began.Add(time.Minute).UnixMilli()), r.wake())
		stacks := make([]byte, 1<<20)
		assert.NotContains(t, string(stacks[:runtime.Stack(stacks, true)]), "perdure/durable.(", "no goroutine is in the engine")
		r.restart()
		assert.Less(t, r.store.Count(""), 10, "opening reads no sleeper")
		time.Sleep(3000 * time.Minute)
		assert.Equal(t, storage.Never, r.wake())
		assert.Len(t, woke, 601)
		for minutes, when := range woke {
			assert.Equal(t, time.Duration(minutes)*time.Minute, when.Sub(began))
		}
	})
}

func TestRetriesAreStoredAndBounded(t *testing.T) {
	var keys []string
	var times []time.Time
	task := define("retry", func(_ context.Context, r *run, _ at) durable.Next {
		keys, times = append(keys, r.IdempotencyKey()), append(times, time.Now())
		assert.Len(t, keys, r.Attempt())
		return r.Retry(errors.New("not yet"))
	}, func(d *durable.Def[int, int]) {
		d.Retry = durable.RetryPolicy{Attempts: 3, First: time.Hour, Max: 10 * time.Hour}
	})
	withRig(t, tasks(task), func(r *rig) {
		ref := start(r, task, 0)
		assert.Equal(t, "retrying: not yet", r.info(ref.ID).Note)
		r.restart()
		_, err := ref.Wait(r.ctx, r.Engine)
		assert.ErrorContains(t, err, "not yet (after 3 attempts)")
		assert.Equal(t, []string{keys[0], keys[0], keys[0]}, keys)
		assert.InDelta(t, 1.125, times[1].Sub(times[0]).Hours(), 0.126)
		assert.InDelta(t, 2.25, times[2].Sub(times[1]).Hours(), 0.251)
	})
}

// One phase kills the host every time, after storing a little output, while a slow and innocent
// task runs beside it.
func TestAPoisonousPhaseFailsAloneAfterBoundedCrashes(t *testing.T) {
	var host atomic.Pointer[storagetest.Faulty]
	var tries atomic.Int32
	poison := define("poison", func(ctx context.Context, r *run, _ at) durable.Next {
		tries.Add(1)
		_ = r.Update(ctx, func(tx *durable.Tx) error { *counter.Edit(tx)++; return nil })
		time.Sleep(time.Second)
		host.Load().Crash()
		return r.Done(0)
	})
	innocent := define("innocent", func(ctx context.Context, r *run, _ at) durable.Next {
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
		return r.Done(1)
	})
	withRig(t, tasks(poison, innocent), func(r *rig) {
		bad, good := start(r, poison, 0), start(r, innocent, 0)
		for !r.info(bad.ID).Status.Ended() {
			host.Store(r.store)
			<-r.store.Crashed()
			r.restart()
		}
		_, err := bad.Wait(r.ctx, r.Engine)
		assert.ErrorContains(t, err, "the host stopped 11 times in a row")
		assert.EqualValues(t, 11, tries.Load())
		assert.Equal(t, 1, result(r, good))
	})
}

// A long task is cut off by many deploys: killed with a step in between, or closed in good order with none.
func TestRestartsDoNotUseUpTheCrashAllowance(t *testing.T) {
	task := define("long", func(ctx context.Context, r *run, a at) durable.Next {
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
		}
		if a.N == 25 {
			return r.Done(a.N)
		}
		return r.Goto(at{N: a.N + 1})
	})
	withRig(t, tasks(task), func(r *rig) {
		ref := start(r, task, 0)
		for range 20 {
			time.Sleep(90 * time.Second)
			r.restart()
		}
		for range 20 {
			synctest.Wait()
			require.NoError(t, r.Close())
			r.open()
		}
		assert.Equal(t, 25, result(r, ref))
	})
}

func TestAPanicOrABadStepFailsOnlyItsTask(t *testing.T) {
	type stray struct{ at }
	for want, s := range map[string]script{
		"panic: boom": func(context.Context, *run, at) durable.Next { panic("boom") },
		"panic: inside": func(_ context.Context, r *run, _ at) durable.Next {
			return r.Commit(func(*durable.Tx) durable.Next { panic("inside") })
		},
		"no next step":             func(context.Context, *run, at) durable.Next { return durable.Next{} },
		"is not one of its Phases": func(_ context.Context, r *run, _ at) durable.Next { return r.Goto(stray{}) },
	} {
		task := define("bad", s)
		withRig(t, tasks(task), func(r *rig) {
			_, err := start(r, task, 0).Wait(r.ctx, r.Engine)
			assert.ErrorContains(t, err, want)
			assert.Equal(t, storage.Never, r.wake())
		})
	}
}

func TestAKeyMakesCreationIdempotent(t *testing.T) {
	runs := 0
	task := define("keyed", func(_ context.Context, r *run, _ at) durable.Next { runs++; return r.Done(r.Input) })
	withRig(t, tasks(task), func(r *rig) {
		for input := 1; input < 4; input++ {
			var ref durable.Ref[int]
			r.update(func(tx *durable.Tx) { ref = task.CreateWith(tx, input, durable.CreateOptions{Key: "order 7"}) })
			assert.Equal(t, 1, result(r, ref))
			r.restart()
		}
		assert.Equal(t, 1, runs)
	})
}

// New code meets work of another version, or a program meets work that it does not define.
func TestWorkWithoutItsCodeIsBlockedUntilTheCodeArrives(t *testing.T) {
	steps := func(ctx context.Context, r *run, a at) durable.Next {
		if a.N == 0 {
			return hang(ctx, r)
		}
		return r.Done(r.Input + a.N)
	}
	version := func(n int, migrate bool) *durable.Task[int, int] {
		return define("versioned", steps, func(d *durable.Def[int, int]) {
			if d.Version = n; migrate {
				d.Migrate = func(old durable.Stored) (in int, _ durable.Phase[int, int], err error) {
					err = json.Unmarshal(old.Input, &in)
					return in * 100, at{N: old.Version}, err
				}
			}
		})
	}
	stored := version(2, false)
	withRig(t, tasks(stored), func(r *rig) {
		ref := start(r, stored, 7)
		synctest.Wait()
		for want, defs := range map[string][]durable.Definition{
			"does not define the task versioned": nil,
			"this program has version 1":         tasks(version(1, false)),
			"version 3 has no Migrate":           tasks(version(3, false)),
		} {
			r.opts.Tasks = defs
			for range 12 {
				r.restart()
			}
			info := r.info(ref.ID)
			assert.Equal(t, durable.Blocked, info.Status)
			assert.Contains(t, info.Reason, want)
			assert.Greater(t, r.wake(), storage.Busy, "a blocked task keeps no host busy")
		}
		r.Register(version(3, true))
		assert.Equal(t, 702, result(r, ref))
	})
}

func TestPruningKeepsRecentWorkAndWhatAParentMayRead(t *testing.T) {
	child := define("prune.child", func(_ context.Context, r *run, _ at) durable.Next { return r.Done(1) })
	parent := define("prune.parent", func(_ context.Context, r *run, a at) durable.Next {
		if a.Kids != nil {
			return r.Done(durable.Results(r, a.Kids)[0])
		}
		return r.Commit(func(tx *durable.Tx) durable.Next {
			return r.Sleep(48*time.Hour, at{Kids: []durable.Ref[int]{child.Create(tx, 0)}})
		})
	})
	withRig(t, tasks(child, parent), func(r *rig) {
		old, family := start(r, child, 0), start(r, parent, 0)
		time.Sleep(24 * time.Hour)
		recent := start(r, child, 0)
		for _, dryRun := range []bool{true, false} {
			assert.Equal(t, durable.Done, r.info(old.ID).Status)
			n, err := r.PruneTasks(r.ctx, time.Now().Add(-time.Hour), dryRun)
			require.NoError(t, err)
			assert.Equal(t, 1, n)
			r.restart()
		}
		assert.Empty(t, r.info(old.ID).ID)
		assert.Equal(t, 1, result(r, recent))
		assert.Equal(t, 1, result(r, family))
	})
}
