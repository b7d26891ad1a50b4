package durable

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/perdure/perdure/storage"
)

// depose handles the loss of the store to another owner, and returns the error to report.
func (e *Engine) depose(err error) error {
	e.log.Warn("another owner has taken over the space")
	e.mu.Lock()
	defer e.mu.Unlock()
	e.broken = nil
	e.notifyIdle()
	if e.opts.Shared {
		return fmt.Errorf("%w: %w", storage.ErrOwned, err)
	}
	e.stop(err)
	return err
}

// fail drops a session whose store failed or was taken, and returns the error to report.
func (e *Engine) fail(s *session, err error) error {
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	fenced := errors.Is(err, storage.ErrFenced)
	if !fenced {
		err = storageError(err)
	}
	s.cancel(err)
	e.mu.Lock()
	if e.session == s {
		e.session = nil
		e.disarm()
		e.watches.pokeAll()
		if !fenced {
			e.broken, e.fault = s, err
			go e.reopen(s)
		}
	}
	e.mu.Unlock()
	if fenced {
		return e.depose(err)
	}
	e.log.Error("storage failed; reloading", "error", err)
	return err
}

// awaitRoom leaves a store that is too full to be claimed open for reading, and keeps trying.
func (e *Engine) awaitRoom(err error) {
	e.log.Error("the store is full; its work waits", "error", err)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.session == nil && e.broken == nil {
		e.broken, e.fault = &session{}, err
		go e.reopen(e.broken)
	}
}

// reopen claims the store again, with growing pauses, until this or another caller succeeds.
func (e *Engine) reopen(broken *session) {
	defer func() {
		if e.current() != nil {
			e.drainOrReload()
		}
	}()
	for {
		e.mu.Lock()
		e.failures++
		pause, needed := backoff(e.failures, 50*time.Millisecond, 30*time.Second), e.broken == broken
		e.mu.Unlock()
		if !needed {
			return
		}
		select {
		case <-time.After(pause):
		case <-e.Done():
			return
		}
		if e.own(e.base) == nil {
			return
		}
	}
}

// backoff doubles from first, for the nth failure, up to limit.
func backoff(n int, first, limit time.Duration) time.Duration {
	for ; n > 1 && first < limit; n-- {
		first *= 2
	}
	return min(first, limit)
}
