package durable

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

// grace is how long a cancelled phase gets to return before the engine goes on without it.
const grace = 5 * time.Second

// session is everything that the engine knows under one claim of the store. When the store fails
// the session is dropped whole and a new one is loaded, exactly as after a crash.
type session struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	active  sync.WaitGroup     // workers and the flush
	epoch   storage.Epoch      // belongs to the flush
	decoded map[string]decoded // belongs to the holder of the gate
	hold    movestate.Move     // the move that holds the space still, if any; never changes

	// The rest is guarded by the engine's mutex, and includes changes that are not yet durable.
	flushing *changes // being committed
	pending  *changes // to be committed next; nil unless flushing is set
	cache    cache
	ready    map[ID]*record
	blocked  map[ID]string // the ready tasks that cannot run, with the reason
	timer    int64         // the earliest deadline, or zero
	recheck  int64         // when to look again for the code of blocked tasks
	wake     storage.Wake
	closing  bool

	workers map[ID]*worker
	queue   []ID
	queued  map[ID]*record
}

// drain waits for the session's goroutines, and reports whether they ended.
func (s *session) drain(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	done := make(chan struct{})
	go func() {
		s.active.Wait()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

func (e *Engine) current() *session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.session
}

// claim makes this engine the owner and starts the unfinished work. The caller holds the gate.
func (e *Engine) claim(ctx context.Context) (*session, error) {
	e.mu.Lock()
	broken := e.broken
	e.mu.Unlock()
	renew := broken != nil && broken.ctx != nil // one with no context never had the store
	if renew {
		broken.drain(ctx)
	}
	head, err := e.store.Claim(ctx, storage.Claim{Owner: e.owner, Renew: renew})
	switch {
	case errors.Is(err, storage.ErrFenced):
		return nil, e.depose(err)
	case errors.Is(err, storage.ErrOwned), errors.Is(err, storage.ErrNewerFormat):
		return nil, err
	case err != nil:
		return nil, storageError(err)
	}
	s := &session{
		epoch: head.Epoch, wake: head.Wake, recheck: e.Now().Add(recheckBlocked).UnixMilli(),
		ready: map[ID]*record{}, blocked: map[ID]string{}, workers: map[ID]*worker{}, queued: map[ID]*record{},
	}
	found, err := e.load(ctx, s)
	if err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancelCause(e.base)
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.Err(); err != nil {
		return nil, err
	}
	e.session, e.broken, e.wake, e.maybeHeld = s, nil, s.wake, s.hold.Holds()
	for _, r := range found {
		e.schedule(s, r)
	}
	e.arm()
	e.watches.pokeAll()
	e.notifyIdle()
	e.log.Debug("claimed the store", "epoch", head.Epoch, "resumed", len(found))
	return s, nil
}

// load reads the tasks that were running and the first deadline. Waiting tasks stay in the store.
func (e *Engine) load(ctx context.Context, s *session) ([]*record, error) {
	if s.wake == storage.Never {
		return nil, nil
	}
	var found []*record
	for row, err := range storage.All(ctx, e.store, storage.Scan{Range: storage.Range{Start: moveKey, End: readyPrefix + "~"}}) {
		if err != nil {
			return nil, storageError(err)
		}
		if row.Key == moveKey {
			if held, err := e.takeHold(ctx, s, row.Value); held || err != nil {
				return nil, err
			}
			continue
		}
		r, err := decodeRecord(row.Key, row.Value)
		if err != nil {
			return nil, err
		}
		e.turns++
		r.turn, r.recovered = e.turns, true
		s.ready[r.ID] = r
		found = append(found, r)
	}
	tx := e.newTx(ctx, nil, "")
	s.timer = tx.firstTimer()
	return found, tx.err
}

// Release waits until the engine is idle and gives up the store, so that another engine can claim
// it at once. This engine can still read, and claims again when it next writes.
func (e *Engine) Release(ctx context.Context) error {
	for {
		if err := e.Idle(ctx); err != nil {
			return err
		}
		released, err := e.releaseIfIdle(ctx)
		if errors.Is(err, storage.ErrInboxPending) {
			err = e.drainInbox(ctx)
		}
		if released || err != nil {
			return err
		}
	}
}

func (e *Engine) releaseIfIdle(ctx context.Context) (bool, error) {
	if err := e.enter(ctx); err != nil {
		return false, err
	}
	defer e.leave()
	if e.Busy() {
		return false, nil
	}
	s := e.current()
	if s == nil {
		return true, nil
	}
	if err := e.store.Release(ctx, s.epoch); err != nil {
		return false, err
	}
	s.cancel(ErrClosed)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.session = nil
	e.arm()
	e.watches.pokeAll()
	return true, nil
}
