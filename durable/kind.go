package durable

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"time"
)

// kind is a [Task] without its types. The work is done here, once, because generic code is
// compiled again for each type and a Wasm module has little room.
type kind struct {
	name                       string
	version                    int
	retry                      RetryPolicy
	cleanup, transient, direct bool
	start                      any
	types                      map[string]reflect.Type
	names                      map[reflect.Type]string
	// migrate fills in the input that it is pointed to, and returns the phase.
	migrate func(old Stored, input any) (any, error)
	// newRun returns where the input goes, and the function that runs the worker's phase.
	newRun func(w *worker) (input any, run func(context.Context) Next)
}

func newKind(name string, version int, retry RetryPolicy) *kind {
	mustName("task", name)
	return &kind{
		name: name, version: cmp.Or(version, 1), types: map[string]reflect.Type{}, names: map[reflect.Type]string{},
		retry: RetryPolicy{cmp.Or(retry.Attempts, 10), cmp.Or(retry.First, time.Second), cmp.Or(retry.Max, 5*time.Minute)},
	}
}

func (k *kind) addPhase(name string, phase any) {
	mustName("phase", name)
	t := reflect.TypeOf(phase)
	if other, ok := k.names[t]; ok {
		panic(fmt.Sprintf("durable: task %s: the phases %q and %q have the same type", k.name, other, name))
	}
	k.names[t], k.types[name] = name, t
}

func (k *kind) setStart(phase any) {
	if _, ok := k.names[reflect.TypeOf(phase)]; !ok {
		panic(fmt.Sprintf("durable: task %s: Start must be one of Phases", k.name))
	}
	k.start = phase
}

func (k *kind) create(tx *Tx, input any, opts CreateOptions) ID {
	r := &record{
		Name: k.name, Version: k.version, Created: tx.Now().UnixMilli(), Input: tx.encode(input),
		Cleanup: k.cleanup, Transient: k.transient, details: details{Background: opts.Background},
	}
	switch {
	case opts.Key != "":
		sum := sha256.Sum256([]byte(k.name + "\x00" + opts.Key))
		r.ID, r.Salt, r.Creator = tx.rootID(hex.EncodeToString(sum[:12])), tx.e.NewID(), tx.parent
		if tx.task(r.ID) != nil {
			return r.ID
		}
	case tx.parent == "" || opts.Background:
		r.ID, r.Creator = tx.rootID(sortable(r.Created)[1:]+tx.e.NewID()[:11]), tx.parent
	default:
		parent := tx.editTask(tx.parent)
		parent.Children++
		tallyOf(parent.ID).Edit(tx).Live++
		r.ID, r.Salt = parent.ID.child(parent.Children), parent.Salt
		if parent.Ending != "" {
			tx.Fail(fmt.Errorf("durable: task %s is ending, and can create only background tasks", parent.ID))
		} else if !r.ID.valid() {
			tx.Fail(fmt.Errorf("%w: tasks are nested too deeply", ErrLimit))
		}
	}
	r.Phase, r.State = k.encodePhase(tx, k.start)
	tx.addTask(r)
	if opts.At.IsZero() {
		tx.makeReady(r)
	} else {
		r.Status, r.Until = Waiting, deadline(opts.At)
	}
	return r.ID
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

func (k *kind) encodePhase(tx *Tx, phase any) (string, json.RawMessage) {
	name, ok := k.names[reflect.TypeOf(phase)]
	if !ok {
		tx.Fail(fmt.Errorf("durable: task %s: %T is not one of its Phases", k.name, phase))
		return "", nil
	}
	state := tx.encode(phase)
	if string(state) == "{}" {
		return name, nil
	}
	return name, state
}

// accepts says why this definition cannot run the task, as far as that shows without decoding it.
func (k *kind) accepts(r *record) error {
	switch {
	case k == nil:
		return fmt.Errorf("this program does not define the task %s", r.Name)
	case r.Version > k.version:
		return fmt.Errorf("it was stored by version %d of %s, and this program has version %d", r.Version, r.Name, k.version)
	case r.Version < k.version && k.migrate == nil:
		return fmt.Errorf("it was stored by version %d of %s, and version %d has no Migrate", r.Version, r.Name, k.version)
	case r.Version == k.version && k.types[r.Phase] == nil:
		return fmt.Errorf("%s has no phase %q", r.Name, r.Phase)
	}
	return nil
}

// decode reads the input and checkpoint of a task that it accepts, migrating them if they are old.
func (k *kind) decode(r *record, input any) (phase any, err error) {
	state := r.State
	if state == nil {
		state = json.RawMessage("{}")
	}
	if r.Version < k.version {
		phase, err = k.migrate(Stored{r.Version, r.Phase, r.Input, state}, input)
	} else if err = json.Unmarshal(r.Input, input); err == nil {
		target := reflect.New(k.types[r.Phase])
		err = json.Unmarshal(state, target.Interface())
		phase = target.Elem().Interface()
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot read what version %d stored: %w", r.Name, r.Version, err)
	}
	return phase, nil
}

func (k *kind) checkpoint(tx *Tx, id ID, input any) any {
	r := tx.task(id)
	if r == nil || r.Name != k.name || r.Status.Ended() || k.accepts(r) != nil {
		return nil
	}
	phase, _ := k.decode(r, input) // one that cannot be read is shown as blocked
	return phase
}
