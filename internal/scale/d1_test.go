//go:build unix

package scale

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/sqlitefile"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
)

// d1Rig runs the D1 store's own SQL on a file. Each opening is an invocation, whose queries it counts.
func d1Rig(tb testing.TB) (r *rig, queries func() int) {
	const plenty = 1 << 30
	file, err := sqlitefile.New(filepath.Join(tb.TempDir(), "d1.db"))
	require.NoError(tb, err)
	var store *d1.SharedStore
	r = newRig(tb, func() storage.Store {
		store, err = d1.Shared(file, d1.SharedOptions{Space: "s", MaxQueries: plenty, Lease: time.Hour})
		require.NoError(tb, err)
		return store
	})
	r.shared = true
	tb.Cleanup(func() {
		r.close()
		checktest.Store(tb, r.store())
		require.NoError(tb, file.Close())
	})
	return r, func() int { return plenty - store.QueriesLeft() }
}

// queriesOfARun counts those of one invocation that takes a message and answers it.
func queriesOfARun(tb testing.TB, turns int) int {
	r, queries := d1Rig(tb)
	call := r.tool("work", func(context.Context, *core.Call) (string, error) { return "ok", nil })
	r.openWith(scripted.New(append(slices.Repeat([]scripted.Step{call}, turns), scripted.Say("done"))...))
	sub := r.send(0)
	r.idle()
	used := queries()
	r.wait(sub)
	return used
}

func BenchmarkD1Queries(b *testing.B) {
	var plain, long int
	for b.Loop() {
		plain, long = queriesOfARun(b, 0), queriesOfARun(b, 100)
	}
	b.ReportMetric(float64(plain), "to-first-answer")
	b.ReportMetric(float64(long-plain)/100, "per-tool-turn")
}

func TestAToolTurnTakesTwoQueriesOnD1(t *testing.T) {
	assert.InDelta(t, 2*20, queriesOfARun(t, 30)-queriesOfARun(t, 10), 2)
}

func TestListingWaitingConversationsTakesFewQueriesOnD1(t *testing.T) {
	const count, freePlan = 200, 50
	r, queries := d1Rig(t)
	r.open(r.tool("ask", func(ctx context.Context, call *core.Call) (string, error) { return call.Ask(ctx, "Which?") }))
	each(count, func(i int) { r.send(i) })
	r.idle()
	r.open()
	list, err := r.space.Conversations(r.ctx, core.ConversationPage{Limit: count})
	require.NoError(t, err)
	require.Len(t, list, count)
	for _, info := range list {
		require.Equal(t, core.Waiting, info.Status)
	}
	assert.Less(t, queries(), freePlan)
}

func TestAToolGoesOverItsStoredStepsInFewQueriesOnD1(t *testing.T) {
	const steps, freePlan = 200, 50
	r, queries := d1Rig(t)
	computed := 0
	call := r.tool("long", func(ctx context.Context, call *core.Call) (string, error) {
		for i := range steps {
			value, err := core.Step(ctx, call, "count", func() (int, error) {
				computed++
				return i, nil
			})
			assert.NoError(t, err)
			assert.Equal(t, i, value)
		}
		return call.Ask(ctx, "Go on?")
	})
	r.open(call)
	sub := r.send(0)
	r.idle()
	waiting, err := r.space.Questions(r.ctx)
	require.NoError(t, err)
	r.open(call)
	require.NoError(t, r.space.Answer(r.ctx, waiting[0].ID, core.Answer{Text: "Yes."}))
	r.idle()
	assert.Less(t, queries(), freePlan)
	r.wait(r.space.Submission(sub.ID))
	assert.Equal(t, steps, computed)
}
