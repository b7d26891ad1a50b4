package durable_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

var internals = durable.Internals(friend.Key{})

// rig is an engine on a store that outlives it. It runs on a fake clock.
type rig struct {
	*testing.T
	*durable.Engine
	ctx    context.Context
	data   *memory.Store
	store  *storagetest.Faulty
	opts   durable.Options
	onPost func(tx *durable.Tx, message []byte) error
}

func withRig(t *testing.T, tasks []durable.Definition, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, ctx: t.Context(), data: memory.New(), opts: durable.Options{Tasks: tasks}}
		r.open()
		defer func() { _ = r.Close() }()
		test(r)
		synctest.Wait()
		require.NoError(t, durable.Check(r.ctx, r.data.Reopen()))
	})
}

func (r *rig) open() {
	r.store = storagetest.NewFaulty(r.data.Reopen(), nil)
	e, err := r.openOn(r.store)
	require.NoError(r.T, err)
	r.Engine = e
}

func (r *rig) openOn(store storage.Store) (*durable.Engine, error) {
	e := internals.New(r.ctx, store, r.opts)
	internals.OnPost(e, r.onPost)
	return e, internals.Start(r.ctx, e)
}

// kill ends the engine with no chance to write anything more.
func (r *rig) kill() {
	synctest.Wait()
	r.store.Crash()
	_ = r.Close()
}

func (r *rig) restart() {
	r.kill()
	r.open()
	synctest.Wait()
}

func (r *rig) update(fn func(tx *durable.Tx)) {
	r.Helper()
	require.NoError(r.T, r.Update(r.ctx, func(tx *durable.Tx) error { fn(tx); return nil }))
}

func (r *rig) info(id durable.ID) (info durable.TaskInfo) {
	r.Helper()
	synctest.Wait()
	require.NoError(r.T, r.View(r.ctx, func(tx *durable.Tx) error { info, _ = tx.Task(id); return nil }))
	return info
}

func (r *rig) wake() storage.Wake {
	synctest.Wait()
	head, err := r.data.Head(r.ctx)
	require.NoError(r.T, err)
	return head.Wake
}

func start[In, Out any](r *rig, task *durable.Task[In, Out], in In) durable.Ref[Out] {
	r.Helper()
	ref, err := task.Start(r.ctx, r.Engine, in)
	require.NoError(r.T, err)
	return ref
}

func result[Out any](r *rig, ref durable.Ref[Out]) Out {
	r.Helper()
	out, err := ref.Wait(r.ctx, r.Engine)
	require.NoError(r.T, err)
	return out
}

// A script is a task whose one kind of phase calls a function of the test, so that tests stay short.
type (
	run    = durable.Run[int, int]
	script func(ctx context.Context, r *run, at at) durable.Next
	at     struct {
		N    int
		Kids []durable.Ref[int]
	}
)

var scripts = map[string]script{}

func (a at) Run(ctx context.Context, r *run) durable.Next {
	var name string
	_ = r.View(ctx, func(tx *durable.Tx) error { info, _ := tx.Task(r.ID); name = info.Name; return nil })
	if scripts[name] == nil {
		return r.Fail(context.Cause(ctx))
	}
	return scripts[name](ctx, r, a)
}

func define(name string, s script, tune ...func(*durable.Def[int, int])) *durable.Task[int, int] {
	scripts[name] = s
	def := durable.Def[int, int]{Name: name, Start: at{}, Phases: durable.Phases[int, int]{"at": at{}}}
	for _, fn := range tune {
		fn(&def)
	}
	return durable.NewTask(def)
}

func tasks(defs ...durable.Definition) []durable.Definition { return defs }

func hang(ctx context.Context, r *run) durable.Next {
	<-ctx.Done()
	return r.Fail(ctx.Err())
}
