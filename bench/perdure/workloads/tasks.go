package workloads

import (
	"context"
	"time"

	"github.com/perdure/perdure/durable"
)

type (
	run    = durable.Run[int, int]
	phases = durable.Phases[int, int]
)

var stepsTask = durable.NewTask(durable.Def[int, int]{Name: "bench.steps", Start: step{}, Phases: phases{"step": step{}}})

type step struct{ I, Sum int }

func (s step) Run(_ context.Context, r *run) durable.Next {
	if s.I+1 < r.Input {
		return r.Goto(step{s.I + 1, s.Sum + s.I})
	}
	return r.Done(s.Sum + s.I)
}

var childTask = durable.NewTask(durable.Def[int, int]{Name: "bench.child", Start: finish{}, Phases: phases{"run": finish{}}})

type finish struct{}

func (finish) Run(_ context.Context, r *run) durable.Next { return r.Done(r.Input) }

var parentTask = durable.NewTask(durable.Def[int, int]{Name: "bench.parent", Start: spawn{}, Phases: phases{"spawn": spawn{}, "join": join{}}})

type (
	spawn struct{}
	join  struct{ Children []durable.Ref[int] }
)

func (spawn) Run(_ context.Context, r *run) durable.Next {
	return r.Commit(func(tx *durable.Tx) durable.Next {
		var next join
		for i := range r.Input {
			next.Children = append(next.Children, childTask.Create(tx, i))
		}
		return r.Join(durable.All, next)
	})
}

func (j join) Run(_ context.Context, r *run) durable.Next {
	sum := 0
	for _, n := range durable.Results(r, j.Children) {
		sum += n
	}
	return r.Done(sum)
}

var sleeperTask = durable.NewTask(durable.Def[int, int]{Name: "bench.sleeper", Start: sleep{}, Phases: phases{"sleep": sleep{}, "wake": finish{}}})

type sleep struct{}

func (sleep) Run(_ context.Context, r *run) durable.Next {
	return r.SleepUntil(time.UnixMilli(int64(r.Input)), finish{})
}
