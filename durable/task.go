package durable

import (
	"context"
	"encoding/json"
	"time"
)

// Phase is one step of a task. It is a struct whose exported fields are the checkpoint. Run may do
// anything, but after a crash it runs again from its top, so outside effects take
// [Run.IdempotencyKey].
type Phase[In, Out any] interface {
	Run(ctx context.Context, r *Run[In, Out]) Next
}

// Reattacher is a phase that can say that running it again only waits for outside work that is
// already under way. Recovering such a phase does not count as a crash.
type Reattacher interface{ Reattaching() bool }

// Phases names a task's phases. The names are stored, so the Go types can be renamed freely.
type Phases[In, Out any] map[string]Phase[In, Out]

// Def defines a kind of task.
type Def[In, Out any] struct {
	// Name and Version are stored with every task. The version defaults to 1.
	Name    string
	Version int
	// Start is the first phase, and Phases lists them all.
	Start  Phase[In, Out]
	Phases Phases[In, Out]
	// Cleanup runs when the task fails or is aborted, after its children have ended. It returns
	// [Run.End] or [Run.Retry], directly or from [Run.Commit].
	Cleanup func(ctx context.Context, r *Run[In, Out]) Next
	// Migrate reads a task that an earlier version stored. Without it, such a task is blocked.
	Migrate func(old Stored) (In, Phase[In, Out], error)
	// Retry bounds [Run.Retry].
	Retry RetryPolicy
	// Transient drops the task's record when it ends, for work whose result is kept elsewhere.
	Transient bool
	// Direct hands a phase to [Run.Goto]'s successor as it is, where otherwise it would get a copy
	// decoded from the store. That is quicker, but hides any state that would not survive a crash.
	Direct bool
}

// RetryPolicy says how a phase is tried again. The pause doubles from First up to Max.
type RetryPolicy struct {
	Attempts int           // in all; 10 by default
	First    time.Duration // one second by default
	Max      time.Duration // five minutes by default
}

// Stored is a task as an earlier version left it.
type Stored struct {
	Version      int
	Phase        string
	Input, State json.RawMessage
}

// Definition is a [Task] of any types. Only this package implements it.
type Definition interface{ definition() *kind }

// Task is a kind of task. List it in [Options.Tasks] so that the engine can run it.
type Task[In, Out any] struct{ kind *kind }

func (t *Task[In, Out]) definition() *kind { return t.kind }

// NewTask checks a definition, and panics if it is wrong.
func NewTask[In, Out any](def Def[In, Out]) *Task[In, Out] {
	k := newKind(def.Name, def.Version, def.Retry)
	k.transient, k.direct, k.cleanup = def.Transient, def.Direct, def.Cleanup != nil
	for name, phase := range def.Phases {
		k.addPhase(name, phase)
	}
	k.setStart(def.Start)
	if def.Migrate != nil {
		k.migrate = func(old Stored, input any) (phase any, err error) {
			*input.(*In), phase, err = def.Migrate(old)
			return phase, err
		}
	}
	k.newRun = func(w *worker) (any, func(context.Context) Next) {
		r := &Run[In, Out]{w: w}
		return &r.Input, func(ctx context.Context) Next {
			if r.ID = w.record.ID; w.record.Ending == "" {
				return r.Phase().Run(ctx, r)
			} else if def.Cleanup != nil {
				return def.Cleanup(ctx, r)
			}
			return r.End()
		}
	}
	return &Task[In, Out]{k}
}

// CreateOptions change how a task is created.
type CreateOptions struct {
	// Key makes creation idempotent within the scope: the same key again returns the first task,
	// finished or not, until it is pruned. A task with a key has no parent.
	Key string
	// Background makes a task that has no parent, and outlives an abort of its creator or scope.
	Background bool
	// At delays the first phase until that time.
	At time.Time
}

// Create adds a task, which starts once the transaction is durable. Created by a phase, it is that
// task's child: it is joined by [Run.Join], and aborted when its parent ends.
func (t *Task[In, Out]) Create(tx *Tx, input In) Ref[Out] {
	return t.CreateWith(tx, input, CreateOptions{})
}

// CreateWith is [Task.Create] with options.
func (t *Task[In, Out]) CreateWith(tx *Tx, input In, opts CreateOptions) Ref[Out] {
	return Ref[Out]{t.kind.create(tx, input, opts)}
}

// Start creates a task in a commit of its own.
func (t *Task[In, Out]) Start(ctx context.Context, e *Engine, input In) (ref Ref[Out], err error) {
	err = e.Update(ctx, func(tx *Tx) error {
		ref = t.Create(tx, input)
		return nil
	})
	return ref, err
}

// Checkpoint returns the stored phase of an unfinished task of this kind, or nil.
func (t *Task[In, Out]) Checkpoint(tx *Tx, id ID) Phase[In, Out] {
	phase, _ := t.kind.checkpoint(tx, id, new(In)).(Phase[In, Out])
	return phase
}
