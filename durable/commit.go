package durable

import (
	"context"
	"errors"
	"strings"
)

// commitTries bounds how often a batch is sent before its session is given up.
const commitTries = 3

// Viewer reads durable state. Engines and running tasks are viewers, as are conversations.
type Viewer interface {
	View(ctx context.Context, fn func(tx *Tx) error) error
}

// Update runs fn and stores all that it changed, or nothing if it returns an error, fails the
// transaction or panics. It returns once the changes are durable. Transactions run one at a time
// and concurrent ones share a commit, so fn must be quick, do no outside I/O and not call the engine.
func (e *Engine) Update(ctx context.Context, fn func(tx *Tx) error) error {
	return e.update(ctx, nil, "", fn)
}

// View runs fn, which may only read, on a consistent state. It returns once that state is durable.
// It claims nothing.
func (e *Engine) View(ctx context.Context, fn func(tx *Tx) error) error {
	s, awaited, err := e.view(ctx, fn)
	if stored := await(ctx, s, awaited); errors.Is(stored, ErrStorage) && ctx.Err() == nil {
		return unsettled{stored}
	} else if stored != nil {
		return stored
	}
	return err
}

// unsettled is the error of a view that saw changes whose commit then failed. Looking again shows
// what is stored.
type unsettled struct{ error }

func (u unsettled) Unwrap() error { return u.error }

func (e *Engine) view(ctx context.Context, fn func(tx *Tx) error) (*session, *changes, error) {
	if err := e.enter(ctx); err != nil {
		return nil, nil, err
	}
	defer e.leave()
	s, err := e.viewable(ctx)
	if err != nil {
		return nil, nil, err
	}
	tx := e.newTx(ctx, s, "")
	tx.readOnly = true
	err = tx.run(fn)
	if s == nil {
		return nil, nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return s, s.latest(), err
}

func (e *Engine) enter(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case e.gate <- struct{}{}:
	default:
		select {
		case e.gate <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if err := e.Err(); err != nil {
		e.leave()
		return err
	}
	return nil
}

func (e *Engine) leave() { <-e.gate }

// update commits under the session s, or under any if s is nil.
func (e *Engine) update(ctx context.Context, s *session, scope string, fn func(tx *Tx) error) error {
	s, awaited, lead, err := e.stage(ctx, s, scope, fn)
	if lead {
		e.flush(s, false)
	}
	// Even a refusal may rest on changes that are not durable yet.
	if stored := await(ctx, s, awaited); stored != nil {
		return stored
	}
	return err
}

// stage runs fn and queues its changes. The caller that finds no flush under way leads one.
func (e *Engine) stage(ctx context.Context, s *session, scope string, fn func(tx *Tx) error) (_ *session, awaited *changes, lead bool, err error) {
	if err := e.enterToWrite(ctx); err != nil {
		return nil, nil, false, err
	}
	defer e.leave()
	if s == nil {
		if s = e.current(); s == nil {
			if s, err = e.claim(ctx); err != nil {
				return nil, nil, false, err
			}
		}
	}
	if s.hold.Holds() && !isPrivileged(ctx) {
		return nil, nil, false, refusalOf(s.hold)
	}
	tx := e.newTx(ctx, s, scope)
	err = tx.run(fn)
	e.mu.Lock()
	defer e.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, nil, false, context.Cause(s.ctx)
	}
	if err != nil || !s.apply(tx.state) {
		return s, s.latest(), false, err
	}
	c := &tx.changes
	if s.pending != nil {
		s.pending.merge(c)
		c.recycle()
		return s, s.pending, false, nil
	}
	c.done, s.pending = make(chan struct{}), c
	if lead = s.flushing == nil; lead {
		s.reserveFlush()
	}
	return s, c, lead, nil
}

func (s *session) latest() *changes {
	if s.pending != nil {
		return s.pending
	}
	return s.flushing
}

// apply makes a transaction visible to later ones, and reports whether it needs a commit.
func (s *session) apply(tx *state) bool {
	c := &tx.changes
	c.dropCleared(s.cache.young)
	c.dropCleared(s.cache.old)
	for key, v := range c.cells {
		switch {
		case v.task != nil && v.task.Status == Running: // held in ready
		case v.task != nil, strings.HasPrefix(key, documentPrefix):
			s.cache.put(key, v)
		default:
			s.cache.update(key, v)
		}
	}
	for key, seq := range tx.logs {
		s.cache.put(key, cell{seq: seq})
	}
	for _, r := range c.tasks {
		if was := s.ready[r.ID]; r.Status != Running || was == nil || was.turn != r.turn {
			delete(s.blocked, r.ID)
		}
		if r.Status == Running {
			s.ready[r.ID] = r
		} else {
			delete(s.ready, r.ID)
		}
	}
	s.timer = tx.timer
	c.wake = s.nextWake()
	changed := !c.empty() || c.wake != s.wake
	s.wake = c.wake
	return changed
}

func await(ctx context.Context, s *session, c *changes) error {
	if c == nil {
		return nil
	}
	// A result that is already there wins over a cancellation.
	select {
	case <-c.done:
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	select {
	case <-c.done:
		return c.err
	default:
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return context.Cause(ctx)
}
