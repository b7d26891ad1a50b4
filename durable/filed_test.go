package durable_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage"
)

func TestATaskRemembersEachOfManySignals(t *testing.T) {
	const count = 40
	nth := func(n int) durable.Signal[*int] { return durable.NewSignal[*int]("nth").For(strconv.Itoa(n)) }
	task := define("many", func(_ context.Context, r *run, a at) durable.Next {
		if a.N <= count {
			return r.Await(nth(a.N%count), 0, at{N: a.N + 1}) // the last wait is for the first again
		}
		return r.Commit(func(tx *durable.Tx) durable.Next {
			sum := 0
			for n := range count {
				value, ok := nth(n).Received(r)
				if assert.True(t, ok, n) && value != nil {
					sum += *value
				}
			}
			taken, _ := nth(2).Take(tx)
			assert.Equal(t, 2, *taken)
			assert.False(t, nth(2).Arrived(tx))
			assert.True(t, nth(0).Arrived(tx))
			return r.Done(sum)
		})
	})
	withRig(t, tasks(task), func(r *rig) {
		ref, duplicate := start(r, task, 0), 1000
		require.NoError(t, nth(0).Send(r.ctx, r.Engine, ref.ID, nil))
		for n := 1; n < count; n++ {
			synctest.Wait()
			if n == count-1 {
				r.restart()
				require.NoError(t, nth(2).Send(r.ctx, r.Engine, ref.ID, &duplicate))
			}
			require.NoError(t, nth(n).Send(r.ctx, r.Engine, ref.ID, &n))
		}
		assert.Equal(t, count*(count-1)/2, result(r, ref))
		left, _, err := r.data.Scan(r.ctx, storage.Scan{Range: storage.Prefix("doc/"), Limit: 1})
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}
