//go:build unix

package scale

import (
	"context"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
)

type (
	taskRun = durable.Run[int, int]
	// branch has as many tasks below it as its input says, with at most three children each.
	branch struct{}
	// listen awaits as many signals as its input says, each with a key of its own.
	listen struct{ Heard int }
	finish struct{}
)

var tick = durable.NewSignal[int]("tick")

var treeTask, listenTask, finishTask = newTask("tree", branch{}), newTask("listen", listen{}), newTask("finish", finish{})

func newTask(name string, start durable.Phase[int, int]) *durable.Task[int, int] {
	phases := durable.Phases[int, int]{"start": start}
	if _, same := start.(finish); !same {
		phases["finish"] = finish{}
	}
	return durable.NewTask(durable.Def[int, int]{Name: name, Start: start, Phases: phases})
}

func (finish) Run(_ context.Context, r *taskRun) durable.Next { return r.Done(0) }

func (branch) Run(_ context.Context, r *taskRun) durable.Next {
	return r.Commit(func(tx *durable.Tx) durable.Next {
		for i := range min(r.Input, 3) {
			treeTask.Create(tx, (max(r.Input-3, 0)+i)/3)
		}
		return r.Sleep(time.Hour, finish{})
	})
}

func (p listen) Run(_ context.Context, r *taskRun) durable.Next {
	if p.Heard == r.Input {
		return r.Done(p.Heard)
	}
	return r.Await(tick.For(strconv.Itoa(p.Heard)), 0, listen{p.Heard + 1})
}

func (r *rig) startTask(task *durable.Task[int, int], input int) durable.Ref[int] {
	r.agent.Tasks = []durable.Definition{task}
	r.open()
	ref, err := task.Start(r.ctx, r.space.Engine(), input)
	require.NoError(r, err)
	r.idle()
	return ref
}

func (r *rig) requireNoTasks() {
	r.idle()
	r.update(func(tx *durable.Tx) { require.Empty(r, tx.Tasks(durable.TaskPage{Limit: 1})) })
}

var abortTree = workload{"abort-a-tree-of-tasks", 1000, func(r *rig, n int) func() {
	root := r.startTask(treeTask, n)
	r.open() // so that none of the tree is in memory
	return func() {
		r.update(func(tx *durable.Tx) { tx.Abort(root.ID, "enough") })
		r.requireNoTasks()
	}
}}

var signals = workload{"signals-to-one-task", 200, func(r *rig, n int) func() {
	task := r.startTask(listenTask, n)
	return func() {
		for i := range n {
			require.NoError(r, tick.For(strconv.Itoa(i)).Send(r.ctx, r.space.Engine(), task.ID, i))
			r.idle()
		}
		r.requireNoTasks()
	}
}}

var timers = workload{"timers-due-at-once", 1000, func(r *rig, n int) func() {
	r.agent.Tasks = []durable.Definition{finishTask}
	r.open()
	r.update(func(tx *durable.Tx) {
		at := tx.Now().Add(time.Hour)
		for range n {
			finishTask.CreateWith(tx, 0, durable.CreateOptions{At: at})
		}
	})
	return func() {
		r.skipped.Add(int64(2 * time.Hour))
		require.NoError(r, r.space.Engine().Wake(r.ctx))
		r.requireNoTasks()
	}
}}

// race goes on when the first of its two children is done.
type race struct{}

var raceTask = newTask("race", race{})

func (race) Run(_ context.Context, r *taskRun) durable.Next {
	return r.Commit(func(tx *durable.Tx) durable.Next {
		finishTask.Create(tx, 0)
		finishTask.Create(tx, 0)
		return r.Join(durable.Any, finish{})
	})
}

var races = workload{"races-between-children", 300, func(r *rig, n int) func() {
	r.agent.Tasks = []durable.Definition{raceTask, finishTask}
	r.open()
	return func() {
		r.update(func(tx *durable.Tx) {
			for range n {
				raceTask.Create(tx, 0)
			}
		})
		r.requireNoTasks()
	}
}}
