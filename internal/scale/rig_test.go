//go:build unix

package scale

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
)

// A workload prepares a job of size n and returns the part to measure.
type workload struct {
	name    string
	usual   int
	prepare func(r *rig, n int) (job func())
}

// cost is what a job used.
type cost struct {
	wall, processor time.Duration
	// moved is the bytes read from and written to the store.
	queries, moved, scrubs, allocated int64
}

// meter counts the use of a store.
type meter struct {
	storage.Store
	*counts
}

type counts struct{ queries, moved, scrubs atomic.Int64 }

func (m meter) count(rows ...storage.Row) {
	m.queries.Add(1)
	for _, row := range rows {
		m.moved.Add(int64(len(row.Key) + len(row.Value)))
	}
}

func (m meter) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := m.Store.Get(ctx, key)
	m.count(storage.Row{Key: key, Value: value})
	return value, err
}

func (m meter) Scan(ctx context.Context, s storage.Scan) ([]storage.Row, bool, error) {
	rows, more, err := m.Store.Scan(ctx, s)
	m.count(rows...)
	return rows, more, err
}

func (m meter) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	if m.count(b.Puts...); b.Scrub {
		m.scrubs.Add(1)
	}
	return m.Store.Commit(ctx, epoch, b)
}

// rig is a space with a scripted model, on a store that can be opened again.
type rig struct {
	testing.TB
	counts
	ctx    context.Context
	store  func() storage.Store
	agent  core.Agent
	shared bool
	space  *core.Space
	// skipped is how far the space's clock is ahead.
	skipped atomic.Int64
}

func newRig(tb testing.TB, store func() storage.Store) *rig {
	unlimited := core.Budget{Turns: -1, Tokens: -1, Seconds: -1}
	return &rig{TB: tb, ctx: tb.Context(), store: store, agent: core.Agent{Budget: unlimited, DailyBudget: unlimited}}
}

// open starts the space anew. The model makes the calls in its first reply, and otherwise says "done".
func (r *rig) open(calls ...scripted.Step) {
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		if len(calls) > 0 && req.Last(model.Assistant).Role == "" {
			return scripted.Parallel(calls...)
		}
		return scripted.Say("done")
	}))
	m.Forget, m.ContextWindow = true, 1<<28
	r.openWith(m)
}

func (r *rig) openWith(m model.Model) {
	r.close()
	var err error
	r.space, err = core.Open(r.ctx, core.Config{
		Agent: r.agent, Store: meter{r.store(), &r.counts}, Models: core.OneModel(m),
		Engine: durable.Options{Shared: r.shared, Now: func() time.Time { return time.Now().Add(time.Duration(r.skipped.Load())) }},
	})
	require.NoError(r, err)
}

func (r *rig) close() {
	if r.space != nil {
		require.NoError(r, r.space.Close())
		r.space = nil
	}
}

func (r *rig) tool(name string, fn func(ctx context.Context, call *core.Call) (string, error)) scripted.Step {
	r.agent.Tools = append(r.agent.Tools, core.NewTool(name, "A test tool.",
		func(ctx context.Context, call *core.Call, _ struct{}) (string, error) { return fn(ctx, call) }))
	return scripted.Call(name, "{}")
}

func (r *rig) conversation(i int) *core.Conversation { return r.space.Conversation(fmt.Sprint("c", i)) }

func (r *rig) send(i int) *core.Submission {
	sub, err := r.conversation(i).Send(r.ctx, core.Input{Text: "go on"})
	assert.NoError(r, err)
	return sub
}

func (r *rig) wait(sub *core.Submission) {
	answer, err := sub.Wait(r.ctx)
	assert.NoError(r, err)
	assert.Equal(r, "done", answer)
}

func (r *rig) idle() { require.NoError(r, r.space.Engine().Idle(r.ctx)) }

func (r *rig) update(fn func(tx *durable.Tx)) {
	require.NoError(r, r.space.Engine().Update(r.ctx, func(tx *durable.Tx) error {
		fn(tx)
		return nil
	}))
}

// each does n things, a few at a time so that they share commits.
func each(n int, do func(i int)) {
	const atOnce = 25
	var wg sync.WaitGroup
	for first := range atOnce {
		wg.Go(func() {
			for i := first; i < n; i += atOnce {
				do(i)
			}
		})
	}
	wg.Wait()
}

func (r *rig) used() cost {
	var usage syscall.Rusage
	require.NoError(r, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return cost{
		time.Duration(time.Now().UnixNano()), time.Duration(usage.Utime.Nano() + usage.Stime.Nano()),
		r.queries.Load(), r.moved.Load(), r.scrubs.Load(), int64(memory.TotalAlloc),
	}
}

func (r *rig) measure(w workload, n int) cost {
	defer r.close()
	job := w.prepare(r, n)
	runtime.GC()
	before := r.used()
	job()
	after := r.used()
	return cost{
		after.wall - before.wall, after.processor - before.processor,
		after.queries - before.queries, after.moved - before.moved, after.scrubs - before.scrubs, after.allocated - before.allocated,
	}
}
