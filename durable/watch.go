package durable

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/perdure/perdure/storage"
)

// A reader beside another owner is told nothing, so it asks, less often the longer it waits.
const (
	firstPoll   = 250 * time.Millisecond
	slowestPoll = 2 * time.Second
)

// watcher learns when something that a view has read may have changed. It keeps no backlog, so a
// slow reader gets merged changes and holds nobody up. Most callers want [Follow] or [Until].
type watcher struct {
	e       *Engine
	changed chan struct{}
	polls   int

	// Guarded by the engine's mutex.
	topics []string
	ranges []storage.Range
}

// newWatcher returns a watcher that tracks nothing yet. Call Stop when done with it.
func newWatcher() *watcher { return &watcher{changed: make(chan struct{}, 1)} }

// View runs fn as v's view, and follows whatever it reads from then on. If it saw changes that could
// not be stored it runs fn again, so that another's failed commit does not end a watch.
func (w *watcher) View(ctx context.Context, v Viewer, fn func(tx *Tx) error) error {
	for {
		err := v.View(ctx, func(tx *Tx) error {
			w.track(tx)
			return fn(tx)
		})
		if !errors.As(err, &unsettled{}) {
			return err
		}
	}
}

func (w *watcher) track(tx *Tx) {
	w.Stop()
	w.e, tx.watcher = tx.e, w
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	w.e.watches.enter(w)
}

func (w *watcher) poke() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// Wait returns true when it is worth looking again, or false if other, which may be nil, fires
// first. It fails when ctx or the engine has ended.
func (w *watcher) Wait(ctx context.Context, other <-chan struct{}) (bool, error) {
	var poll <-chan time.Time
	if w.e.opts.Shared && w.e.current() == nil {
		w.polls++
		timer := time.NewTimer(backoff(w.polls/4, firstPoll, slowestPoll))
		defer timer.Stop()
		poll = timer.C
	}
	select {
	case <-w.changed:
	case <-poll:
	case <-other:
		return false, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	case <-w.e.Done():
		return false, w.e.Err()
	}
	return true, nil
}

// Stop makes the watcher follow nothing.
func (w *watcher) Stop() {
	if w.e == nil {
		return
	}
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	w.e.watches.leave(w)
}

func (w *watcher) add(topic string) {
	if w == nil {
		return
	}
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	w.e.watches.addTopic(w, topic)
}

func (w *watcher) addRange(r storage.Range) {
	if w == nil {
		return
	}
	w.e.mu.Lock()
	defer w.e.mu.Unlock()
	w.e.watches.addRange(w, r)
}

// Follow yields what read returns, now and again whenever something that it read may have changed.
// Leaving the loop or cancelling ctx ends it.
func Follow[T any](ctx context.Context, v Viewer, read func(tx *Tx) T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		w := newWatcher()
		defer w.Stop()
		var err error
		for ; err == nil; _, err = w.Wait(ctx, nil) {
			var value T
			err = w.View(ctx, v, func(tx *Tx) error {
				value = read(tx)
				return nil
			})
			if err != nil {
				break
			}
			if !yield(value, nil) {
				return
			}
		}
		var zero T
		yield(zero, err)
	}
}

// Until waits until done reports true of the durable state.
func Until(ctx context.Context, v Viewer, done func(tx *Tx) bool) error {
	for ok, err := range Follow(ctx, v, done) {
		if ok || err != nil {
			return err
		}
	}
	return nil
}
