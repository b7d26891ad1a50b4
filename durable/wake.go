package durable

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/perdure/perdure/storage"
)

const (
	// nearDeadline is how close a deadline must be for waiting to count as work: an alarm or a cron
	// trigger would cost more than staying awake.
	nearDeadline = 5 * time.Second
	// longestTimer bounds the harm of a clock that jumps or a machine that sleeps.
	longestTimer = time.Minute
	// recheckBlocked is how often a space with blocked tasks wakes, in case new code was deployed.
	recheckBlocked = time.Hour
	timersAtOnce   = 512
)

// alarm is the engine's only timer.
type alarm struct {
	timer *time.Timer
	at    int64
}

func (s *session) nextWake() storage.Wake {
	switch {
	case s.hold.Holds():
		return heldWake(s.hold)
	case len(s.ready) > len(s.blocked):
		return storage.Busy
	case len(s.blocked) > 0:
		return storage.Wake(min(cmp.Or(s.timer, s.recheck), s.recheck))
	default:
		return storage.Wake(s.timer)
	}
}

// NextWake is the wake time of the last commit. A host sets its alarm from it after [Engine.Wake].
func (e *Engine) NextWake() storage.Wake {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.wake == storage.Held {
		return storage.Never
	}
	return e.wake
}

// Busy reports whether work is running, being stored or about to be due.
func (e *Engine) Busy() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.busy()
}

func (e *Engine) busy() bool {
	s := e.session
	if s == nil {
		return e.broken != nil && e.Err() == nil
	}
	if s.flushing != nil || len(s.workers) > 0 || e.snapshot.Load() != nil {
		return true
	}
	return !e.opts.Passive && (s.wake == storage.Busy || s.timer != 0 && e.timeUntil(s.timer) <= nearDeadline)
}

func (e *Engine) timeUntil(ms int64) time.Duration { return time.UnixMilli(ms).Sub(e.Now()) }

// Idle waits until the engine is not [Engine.Busy]: every task has ended, waits or is blocked.
func (e *Engine) Idle(ctx context.Context) error {
	e.mu.Lock()
	if !e.busy() {
		e.mu.Unlock()
		return e.Err()
	}
	if e.idle == nil {
		e.idle = make(chan struct{})
	}
	idle := e.idle
	e.mu.Unlock()
	select {
	case <-idle:
		return e.Err()
	case <-e.Done():
		return e.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (e *Engine) notifyIdle() {
	if e.idle != nil && !e.busy() {
		close(e.idle)
		e.idle = nil
	}
}

// arm sets the timer for the first deadline, unless the host's alarm will do. The caller holds the mutex.
func (e *Engine) arm() {
	var at int64
	if e.opts.Passive {
		return
	} else if e.session != nil {
		at = e.session.timer
	} else if e.wake > storage.Busy && e.wake != storage.Held {
		at = int64(e.wake)
	}
	if at != 0 && e.opts.HostAlarms && e.wake != storage.Busy && e.timeUntil(at) > nearDeadline {
		at = 0
	}
	if at == e.alarm.at {
		return
	}
	e.disarm()
	if at != 0 && e.Err() == nil {
		e.alarm = alarm{time.AfterFunc(min(e.timeUntil(at), longestTimer), e.ring), at}
	}
}

func (e *Engine) disarm() {
	if e.alarm.timer != nil {
		e.alarm.timer.Stop()
	}
	e.alarm = alarm{}
}

func (e *Engine) ring() {
	var err error
	if s := e.current(); s == nil {
		err = e.Wake(e.base)
	} else if err = e.fireTimers(s.ctx, s); err != nil {
		err = e.fail(s, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.disarm()
	if err == nil && (e.session != nil || e.timeUntil(int64(e.wake)) > 0) {
		e.arm()
	} else if e.session == nil && e.broken == nil && !e.opts.HostAlarms && e.Err() == nil {
		// Due, but the store is not to be had just now.
		e.alarm = alarm{time.AfterFunc(nearDeadline, e.ring), int64(e.wake)}
	}
	e.notifyIdle()
}

// Wake starts whatever is due and applies the inbox. Hosts call it on an alarm; calling it early
// or twice does no harm, and claims nothing if nothing is due.
func (e *Engine) Wake(ctx context.Context) error {
	if e.current() == nil {
		if due, err := e.due(ctx); !due || err != nil {
			return err
		}
	}
	if e.opts.Passive {
		return nil
	}
	err := e.fireTimers(ctx, nil)
	if err == nil || isRefusal(err) {
		err = e.drainInbox(ctx)
	}
	if e.opts.Shared && errors.Is(err, storage.ErrOwned) {
		return nil
	}
	return err
}

func (e *Engine) due(ctx context.Context) (bool, error) {
	head, err := e.store.Head(ctx)
	if err != nil {
		return false, err
	}
	due := head.Wake != storage.Never && int64(head.Wake) <= e.Now().UnixMilli()
	if !due && head.Wake != storage.Never && head.Wake != storage.Held {
		// Tasks that are ready in a space that is not busy are blocked, and this may be new code.
		rows, _, err := e.store.Scan(ctx, storage.Scan{Range: storage.Prefix(readyPrefix), Limit: 1})
		if due = len(rows) > 0; err != nil {
			return false, err
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.session == nil {
		e.maybeHeld = head.Wake == storage.Held || head.Wake == storage.Busy
		if e.wake = head.Wake; !due {
			e.arm()
		}
	}
	return due, nil
}

func (e *Engine) fireTimers(ctx context.Context, s *session) error {
	for more := true; more; {
		err := e.update(ctx, s, "", func(tx *Tx) error {
			more = tx.fireTimers()
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) fireTimers() (more bool) {
	now := tx.Now()
	if tx.s.recheck <= now.UnixMilli() {
		tx.s.recheck = now.Add(recheckBlocked).UnixMilli()
	}
	if tx.timer == 0 || tx.timer > now.UnixMilli() {
		return false
	}
	due := tx.scan(storage.Scan{Range: storage.Range{Start: timerPrefix, End: timerPrefix + sortable(now.UnixMilli()+1)}, Limit: timersAtOnce})
	for _, row := range due {
		tx.set(row.key, cell{})
		if r := tx.editTask(ID(row.key[len(timerPrefix)+sortableWidth+1:])); r != nil && r.Status == Waiting {
			tx.makeReady(r)
		}
	}
	tx.timer = tx.firstTimer()
	return len(due) == timersAtOnce
}
