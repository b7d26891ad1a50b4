package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/perdure/perdure/storage"
)

const (
	// MaxSignals is how many signals a task keeps that it has not awaited.
	MaxSignals = 1024
	// MaxSignalBytes is the size of one signal's value.
	MaxSignalBytes = 1 << 20

	maxSignalName = 1024
	endedSignal   = "ended/" // + id
)

// ErrBadSignal means that a signal's name or value cannot be used.
var ErrBadSignal = errors.New("bad signal")

// Signal is a typed message to a task. A task takes each signal once: one that comes before it is
// awaited is kept, and a second is ignored. Use [Signal.For] to send a kind of signal many times.
type Signal[T any] struct{ name string }

// AnySignal is a [Signal] of any type.
type AnySignal interface{ Name() string }

// Receiver is a [Run] of any types.
type Receiver interface{ received(name string) []byte }

// NewSignal names a signal, and panics if the name is not valid.
func NewSignal[T any](name string) Signal[T] {
	mustName("signal", name)
	return Signal[T]{name}
}

// rawSignal is the signal with that full name, for code that does not know its type.
func rawSignal(name string) Signal[json.RawMessage] { return Signal[json.RawMessage]{name} }

// Name is the signal's full name: the one it was given, then '@' and the key, if it has one.
func (s Signal[T]) Name() string { return s.name }

// For returns a signal of the same type that is told apart by key.
func (s Signal[T]) For(key string) Signal[T] { return Signal[T]{s.name + "@" + key} }

// Send delivers the signal durably. Sending to a task that has ended does nothing. An id of the
// form "ID@KEY" sends For(KEY) to ID, so one string can address one wait.
func (s Signal[T]) Send(ctx context.Context, e *Engine, to ID, value T) error {
	raw, err := marshal(value)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadSignal, err)
	}
	send := func(tx *Tx) error {
		tx.signal(to, s.name, raw)
		return nil
	}
	if err = e.catchUp(ctx); err == nil {
		err = e.Update(ctx, send)
	}
	if !e.opts.Shared || !errors.Is(err, storage.ErrOwned) {
		return err
	}
	if err := e.View(ctx, func(tx *Tx) error { return tx.checkSignal(to, s.name, raw) }); err != nil {
		return err
	}
	return e.post(ctx, posted{To: to, Signal: s.name, Value: raw})
}

// Deliver is [Signal.Send] as part of a transaction.
func (s Signal[T]) Deliver(tx *Tx, to ID, value T) { tx.signal(to, s.name, tx.encode(value)) }

// Received returns the signal's value in a phase that follows its wait. It reports false if the
// wait timed out. A value that is not a T fails the task.
func (s Signal[T]) Received(r Receiver) (value T, ok bool) {
	raw := r.received(s.name)
	if raw == nil {
		return value, false
	}
	if err := json.Unmarshal(raw, &value); err != nil {
		panic(fmt.Errorf("%w: %s: %w", ErrBadSignal, s.name, err))
	}
	return value, true
}

// Arrived reports whether the signal has reached the committing task, awaited or not. With
// [Run.Signalled] it lets a phase that is busy with other things react at once.
func (s Signal[T]) Arrived(tx *Tx) bool {
	r := tx.task(tx.parent)
	if r != nil && strings.HasPrefix(s.name, endedSignal) {
		r = tx.own(r)
		tx.watchEnd(r, s.name)
	}
	return r != nil && (r.Early[s.name] != nil || tx.received(r, s.name) != nil)
}

// Take returns the value of a signal that has [Signal.Arrived] and forgets it, so that the same
// signal can be sent again.
func (s Signal[T]) Take(tx *Tx) (value T, ok bool) {
	if !s.Arrived(tx) {
		return value, false
	}
	if err := json.Unmarshal(tx.takeSignal(s.name), &value); err != nil {
		tx.Fail(fmt.Errorf("%w: %s: %w", ErrBadSignal, s.name, err))
	}
	return value, true
}

func (tx *Tx) takeSignal(name string) []byte {
	r := tx.editTask(tx.parent)
	raw := tx.received(r, name)
	if raw == nil {
		raw = r.Early[name]
	}
	delete(r.Received, name)
	delete(r.Early, name)
	if r.Filed {
		filedSignal(r.ID, name).delete(tx)
	}
	return raw
}

// forgetSignals drops every signal that the committing task holds.
func (tx *Tx) forgetSignals() {
	if r := tx.task(tx.parent); r != nil && (len(r.Received)+len(r.Early) > 0 || r.Filed) {
		r = tx.own(r)
		tx.dropFiled(r)
		r.Received, r.Early = nil, nil
	}
}
