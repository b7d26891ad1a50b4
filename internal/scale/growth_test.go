//go:build unix

package scale

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
)

// inMemory runs a test on a fake clock, and then checks the store.
func inMemory(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		data := memory.New()
		r := newRig(t, func() storage.Store { return data.Reopen() })
		defer r.close()
		test(r)
		r.close()
		checktest.Store(t, data.Reopen())
	})
}

func costOf(t *testing.T, w workload, n int) (c cost) {
	inMemory(t, func(r *rig) { c = r.measure(w, n) })
	return c
}

// Five times the job costs five times as much if the work is linear, and 25 times if it is quadratic.
func TestCostGrowsNoFasterThanTheJob(t *testing.T) {
	const times, allowed = 5, 9
	for _, w := range []workload{abortTree, signals, queue, line, questionsUnderMaxRuns, bystanders} {
		t.Run(w.name, func(t *testing.T) {
			small, large := costOf(t, w, w.usual/2), costOf(t, w, w.usual/2*times)
			assert.Less(t, large.queries, allowed*small.queries, "queries")
			assert.Less(t, large.moved, allowed*small.moved, "bytes read and written")
			assert.Less(t, large.allocated, allowed*small.allocated, "bytes allocated")
		})
	}
}

func TestAnsweringAfterACompactionReadsNoneOfWhatItReplaced(t *testing.T) {
	small, large := costOf(t, reopen, 1000), costOf(t, reopen, 9000)
	assert.Less(t, large.moved, small.moved*5/4)
}

func TestAPruneOfManyPagesScrubsOnce(t *testing.T) {
	assert.EqualValues(t, 1, costOf(t, prune, 450).scrubs)
}

func TestClearingDocumentsWakesOnlyTheirWatchers(t *testing.T) {
	inMemory(t, func(r *rig) {
		r.open(r.tool("work", func(ctx context.Context, call *core.Call) (string, error) {
			return core.Step(ctx, call, "one", func() (string, error) { return "ok", nil })
		}))
		stop := r.watch(3)
		r.wait(r.send(0))
		synctest.Wait()
		require.Zero(r, stop())
	})
}

func TestRunsDoNotWakeTheWatchersOfWhatIsQueuedBehindThem(t *testing.T) {
	inMemory(t, func(r *rig) {
		release := r.gated()
		var last *core.Submission
		for range 10 {
			last = r.send(0)
		}
		queued := make(chan int)
		go func() {
			n := 0
			for info, err := range last.Watch(r.ctx) {
				if assert.NoError(t, err) && info.Status == core.Queued {
					n++
				}
			}
			queued <- n
		}()
		synctest.Wait()
		release()
		require.Equal(t, 1, <-queued)
	})
}
