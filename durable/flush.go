package durable

import (
	"context"
	"errors"
	"runtime"

	"github.com/perdure/perdure/storage"
)

// flush commits one batch and does what was waiting for it. The next batch gets a goroutine of its
// own, so that no caller is kept committing for others.
func (e *Engine) flush(s *session, c *changes) {
	defer s.active.Done()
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
		s.flushing = &changes{} // keeps others from leading a flush meanwhile
		s.active.Add(1)
		go e.flushPending(s)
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

// flushPending first lets the goroutines that are ready add to the batch, since few large commits
// cost less than many small ones.
func (e *Engine) flushPending(s *session) {
	runtime.Gosched()
	e.mu.Lock()
	c := s.pending
	s.flushing, s.pending = c, nil
	e.mu.Unlock()
	e.flush(s, c)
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
