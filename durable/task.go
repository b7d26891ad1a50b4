package durable

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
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
type Definition interface {
	name() string
	accepts(r *record) error
	prepare(w *worker) (prepared, error)
}

// prepared is a phase that is ready to run.
type prepared struct {
	run         func(ctx context.Context) Next
	reattaching bool
}

// Task is a kind of task. List it in [Options.Tasks] so that the engine can run it.
type Task[In, Out any] struct {
	def   Def[In, Out]
	names map[reflect.Type]string
}

// NewTask checks a definition, and panics if it is wrong.
func NewTask[In, Out any](def Def[In, Out]) *Task[In, Out] {
	mustName("task", def.Name)
	def.Version = cmp.Or(def.Version, 1)
	def.Retry = RetryPolicy{cmp.Or(def.Retry.Attempts, 10), cmp.Or(def.Retry.First, time.Second), cmp.Or(def.Retry.Max, 5*time.Minute)}
	t := &Task[In, Out]{def: def, names: map[reflect.Type]string{}}
	for name, phase := range def.Phases {
		mustName("phase", name)
		if other, ok := t.names[reflect.TypeOf(phase)]; ok {
			panic(fmt.Sprintf("durable: task %s: the phases %q and %q have the same type", def.Name, other, name))
		}
		t.names[reflect.TypeOf(phase)] = name
	}
	if _, ok := t.names[reflect.TypeOf(def.Start)]; !ok {
		panic(fmt.Sprintf("durable: task %s: Start must be one of Phases", def.Name))
	}
	return t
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
	r := &record{
		Name: t.def.Name, Version: t.def.Version, Created: tx.Now().UnixMilli(), Input: tx.encode(input),
		Cleanup: t.def.Cleanup != nil, Transient: t.def.Transient, Background: opts.Background,
	}
	switch {
	case opts.Key != "":
		sum := sha256.Sum256([]byte(t.def.Name + "\x00" + opts.Key))
		r.ID, r.Salt, r.Creator = tx.rootID(hex.EncodeToString(sum[:12])), tx.e.NewID(), tx.parent
		if tx.task(r.ID) != nil {
			return Ref[Out]{r.ID}
		}
	case tx.parent == "" || opts.Background:
		r.ID, r.Creator = tx.rootID(sortable(r.Created)[1:]+tx.e.NewID()[:11]), tx.parent
	default:
		parent := tx.editTask(tx.parent)
		parent.Children++
		parent.Live++
		r.ID, r.Salt = parent.ID+"."+ID(strconv.Itoa(parent.Children)), parent.Salt
		if parent.Ending != "" {
			tx.Fail(fmt.Errorf("durable: task %s is ending, and can create only background tasks", parent.ID))
		} else if !r.ID.valid() {
			tx.Fail(fmt.Errorf("%w: tasks are nested too deeply", ErrLimit))
		}
	}
	r.Phase, r.State = t.encodePhase(tx, t.def.Start)
	tx.addTask(r)
	if opts.At.IsZero() {
		tx.makeReady(r)
	} else {
		r.Status, r.Until = Waiting, deadline(opts.At)
	}
	return Ref[Out]{r.ID}
}

// Start creates a task in a commit of its own.
func (t *Task[In, Out]) Start(ctx context.Context, e *Engine, input In) (ref Ref[Out], err error) {
	err = e.Update(ctx, func(tx *Tx) error {
		ref = t.Create(tx, input)
		return nil
	})
	return ref, err
}

func (tx *Tx) rootID(name string) ID {
	if tx.scope == "" {
		return ID(name)
	}
	return ID(tx.scope + ":" + name)
}

// deadline rounds up, so that nothing wakes early, and stays clear of the special wake values.
func deadline(t time.Time) int64 {
	return min(max(t.Add(time.Millisecond-1).UnixMilli(), 2), maxSortable)
}

func (t *Task[In, Out]) encodePhase(tx *Tx, phase Phase[In, Out]) (string, json.RawMessage) {
	name, ok := t.names[reflect.TypeOf(phase)]
	if !ok {
		tx.Fail(fmt.Errorf("durable: task %s: %T is not one of its Phases", t.def.Name, phase))
		return "", nil
	}
	state := tx.encode(phase)
	if string(state) == "{}" {
		return name, nil
	}
	return name, state
}

func (t *Task[In, Out]) name() string { return t.def.Name }

func (t *Task[In, Out]) accepts(r *record) error {
	switch {
	case r.Version > t.def.Version:
		return fmt.Errorf("it was stored by version %d of %s, and this program has version %d", r.Version, r.Name, t.def.Version)
	case r.Version < t.def.Version && t.def.Migrate == nil:
		return fmt.Errorf("it was stored by version %d of %s, and version %d has no Migrate", r.Version, r.Name, t.def.Version)
	case r.Version == t.def.Version && t.def.Phases[r.Phase] == nil:
		return fmt.Errorf("%s has no phase %q", r.Name, r.Phase)
	}
	return nil
}

// decode reads a record's input and checkpoint, through Migrate if they are of an earlier version.
func (t *Task[In, Out]) decode(rec *record) (input In, phase Phase[In, Out], err error) {
	if err := t.accepts(rec); err != nil {
		return input, nil, err
	}
	state := rec.State
	if state == nil {
		state = json.RawMessage("{}")
	}
	if rec.Version < t.def.Version {
		input, phase, err = t.def.Migrate(Stored{rec.Version, rec.Phase, rec.Input, state})
	} else if err = json.Unmarshal(rec.Input, &input); err == nil {
		target := reflect.New(reflect.TypeOf(t.def.Phases[rec.Phase]))
		err = json.Unmarshal(state, target.Interface())
		phase, _ = target.Elem().Interface().(Phase[In, Out])
	}
	if err != nil {
		err = fmt.Errorf("%s cannot read what version %d stored: %w", rec.Name, rec.Version, err)
	}
	return input, phase, err
}

// Checkpoint returns the stored phase of an unfinished task of this kind, or nil.
func (t *Task[In, Out]) Checkpoint(tx *Tx, id ID) Phase[In, Out] {
	rec := tx.task(id)
	if rec == nil || rec.Name != t.def.Name || rec.Status.Ended() {
		return nil
	}
	if _, phase, err := t.decode(rec); err == nil {
		return phase
	}
	return nil
}

// prepare always decodes the checkpoint, so that a phase sees the same with and without a crash.
func (t *Task[In, Out]) prepare(w *worker) (prepared, error) {
	r := &Run[In, Out]{ID: w.record.ID, task: t, w: w}
	var err error
	if r.Input, r.phase, err = t.decode(w.record); err != nil {
		return prepared{}, err
	}
	if w.record.Ending != "" {
		return prepared{run: r.cleanUp}, nil
	}
	reattacher, ok := r.phase.(Reattacher)
	return prepared{
		run:         func(ctx context.Context) Next { return r.phase.Run(ctx, r) },
		reattaching: ok && reattacher.Reattaching(),
	}, nil
}
