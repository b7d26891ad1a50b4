package durable

import (
	"context"
	"errors"
	"runtime"

	"github.com/perdure/perdure/storage"
)

// gathering stands for a flush that has not taken its batch yet. It is never written.
var gathering = &changes{}

// reserveFlush keeps others from leading a flush. The caller holds the engine's mutex.
func (s *session) reserveFlush() {
	s.flushing = gathering
	s.active.Add(1)
}

// flush commits the pending batch and does what was waiting for it. The next batch gets a goroutine
// of its own, so that no caller is kept committing for others.
func (e *Engine) flush(s *session, crowded bool) {
	defer s.active.Done()
	c := e.gather(s, crowded)
	if err := e.commit(s, c.batch()); err != nil {
		c.err = e.fail(s, err)
		close(c.done)
		return
	}
	for _, fn := range c.after {
		fn()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// Before any phase is cancelled, so that its own commit is never reported as cancelled.
	close(c.done)
	defer c.recycle()
	if s.flushing = nil; s.pending != nil {
		s.reserveFlush()
		go e.flush(s, true)
	}
	if e.session != s {
		return
	}
	if e.fault != nil {
		e.watches.pokeAll() // it was shown with each running task
	}
	e.failures, e.fault, e.wake = 0, nil, c.wake
	for _, r := range c.tasks {
		e.schedule(s, r)
	}
	e.watches.notify(c)
	e.arm()
	e.notifyIdle()
}

// gather takes the pending batch. If others are committing or at work, those that are ready add to it first:
// few large commits cost less than many small ones, and a commit that waits for no disk gives way to nobody.
func (e *Engine) gather(s *session, crowded bool) *changes {
	e.mu.Lock()
	defer e.mu.Unlock()
	if crowded || len(s.workers) > 1 {
		e.mu.Unlock()
		runtime.Gosched()
		e.mu.Lock()
	}
	s.flushing, s.pending = s.pending, nil
	return s.flushing
}

// commit rides out a passing fault. A batch that reported an error may have landed or may land
// later; a new epoch shuts it out, and applying it a second time changes nothing.
func (e *Engine) commit(s *session, b *storage.Batch) error {
	for try := 1; ; try++ {
		if s.ctx.Err() != nil {
			return context.Cause(s.ctx)
		}
		err := e.store.Commit(s.ctx, s.epoch, b)
		if err == nil || try == commitTries || errors.Is(err, storage.ErrFenced) || errors.Is(err, storage.ErrFull) {
			return err
		}
		head, renewal := e.store.Claim(s.ctx, storage.Claim{Owner: e.owner, Renew: true})
		if errors.Is(renewal, storage.ErrFenced) {
			return renewal
		} else if renewal != nil {
			return err
		}
		s.epoch = head.Epoch
	}
}
