package durable

import (
	"context"
	"time"
)

// schedule acts on a task's record once it is durable. The caller holds the engine's mutex.
func (e *Engine) schedule(s *session, r *record) {
	ready := r
	if _, blocked := s.blocked[r.ID]; r.Status != Running || blocked || e.opts.Passive {
		ready = nil
	}
	w := s.workers[r.ID]
	switch {
	case w == nil && ready == nil:
		delete(s.queued, r.ID)
	case w == nil:
		e.enqueue(s, r)
	case ready != nil && r.turn == w.record.turn:
		if len(r.Early) > w.early {
			w.signal()
		}
		w.early = len(r.Early)
	default:
		// The task's next phase waits until this one has returned, so the two never overlap.
		w.next = ready
		w.cancel(errSuperseded)
		if !w.returned && w.overdue == nil {
			w.overdue = time.AfterFunc(grace, func() { e.abandon(s, w) })
		}
	}
}

func (e *Engine) enqueue(s *session, r *record) {
	if s.queued[r.ID] == nil {
		s.queue = append(s.queue, r.ID)
	}
	s.queued[r.ID] = r
	if w := e.dequeue(s); w != nil {
		e.spawn(s, w)
	}
}

func (e *Engine) spawn(s *session, w *worker) {
	s.active.Go(func() {
		growStack(0)
		for w != nil {
			w.work()
			passed := w.handover
			if w = e.retire(s, w); w != nil {
				w.inherited = passed
			}
		}
	})
}

// dequeue makes a worker for the task that has waited longest, if there is room.
func (e *Engine) dequeue(s *session) *worker {
	for len(s.queue) > 0 && len(s.workers) < e.opts.MaxRunning && !s.closing && s.ctx.Err() == nil {
		r := s.queued[s.queue[0]]
		s.queue = s.queue[1:]
		if r == nil {
			continue
		}
		delete(s.queued, r.ID)
		w := &worker{e: e, s: s, record: r, kind: e.defs[r.Name]}
		w.ctx, w.cancel = context.WithCancelCause(s.ctx)
		s.workers[r.ID] = w
		return w
	}
	return nil
}

// retire removes a worker and returns the next for its goroutine, so that a task's steps need no
// new ones. A task that has more to do goes to the back of the queue.
func (e *Engine) retire(s *session, w *worker) *worker {
	e.mu.Lock()
	defer e.mu.Unlock()
	w.cancel(errSuperseded)
	if w.overdue != nil {
		w.overdue.Stop()
	}
	if s.workers[w.record.ID] != w {
		return nil
	}
	delete(s.workers, w.record.ID)
	if w.next != nil {
		s.queue, s.queued[w.next.ID] = append(s.queue, w.next.ID), w.next
	}
	next := e.dequeue(s)
	if next == nil {
		e.notifyIdle()
	}
	return next
}

// abandon goes on without a phase that ignores its cancellation. It can commit nothing more.
func (e *Engine) abandon(s *session, w *worker) {
	e.log.Warn("a phase ignored its cancellation", "task", w.record.ID, "name", w.record.Name)
	w.acquit()
	next := e.retire(s, w)
	if next != nil {
		e.spawn(s, next)
	}
}

// forgiveCrashes undoes the counting of the phases that an orderly close is about to interrupt.
func (e *Engine) forgiveCrashes(ctx context.Context, s *session) {
	var counted []*worker
	e.mu.Lock()
	for _, w := range s.workers {
		if w.counted {
			counted = append(counted, w)
		}
	}
	e.mu.Unlock()
	// Also waits for commits under way. If it fails, one crash too many stays counted.
	_ = e.update(ctx, s, "", func(tx *Tx) error {
		for _, w := range counted {
			if r := tx.task(w.record.ID); r != nil && r.turn == w.record.turn && r.Crashes > 0 {
				tx.own(r).Crashes--
			}
		}
		return nil
	})
}

// growStack gives a new goroutine the stack that a commit needs, while there are no frames to move.
//
//go:noinline
func growStack(i int) byte {
	var frame [5 << 10]byte
	frame[i] = 1
	return frame[len(frame)-1-i]
}
