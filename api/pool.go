package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage"
)

// PoolOptions bound a [Pool].
type PoolOptions struct {
	// Max is how many spaces may be open. The default is 256. Past it the longest idle one is closed,
	// and if all are in use the request is refused.
	Max int
	// Idle is how long a space stays open with no request and no work. The default is a minute.
	Idle time.Duration
	// Logger hears of spaces that could not be woken or closed.
	Logger *slog.Logger
}

// Pool holds the spaces of a host that serves many. It opens each when it is first needed, closes
// it when it is idle, and opens it again when one of its timers is due.
type Pool struct {
	open func(ctx context.Context, name string) (*core.Space, error)
	opts PoolOptions

	mu     sync.Mutex
	spaces map[string]*pooled
	alarms map[string]*time.Timer // of closed spaces
	// pauses are how long each space that could not be woken was last left alone.
	pauses map[string]time.Duration
	closed bool
}

type pooled struct {
	name string
	// changing is not nil while the space opens or closes, and is closed when that is over.
	changing chan struct{}
	space    *core.Space
	users    int
	used     time.Time
	timer    *time.Timer
}

// NewPool returns an empty pool. If open sets [durable.Options.OnDemand], reading a space that does
// not exist creates nothing.
func NewPool(open func(ctx context.Context, name string) (*core.Space, error), opts PoolOptions) *Pool {
	opts.Max, opts.Idle = cmp.Or(opts.Max, 256), cmp.Or(opts.Idle, time.Minute)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	return &Pool{
		open: open, opts: opts,
		spaces: map[string]*pooled{}, alarms: map[string]*time.Timer{}, pauses: map[string]time.Duration{},
	}
}

// Open is a [Config.Open]. The space stays open until release is called.
func (p *Pool) Open(ctx context.Context, name string) (space *core.Space, release func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch s := p.spaces[name]; {
		case p.closed:
			return nil, nil, durable.ErrClosed
		case s == nil && len(p.spaces) >= p.opts.Max:
			err = p.makeRoom(ctx)
		case s == nil:
			err = p.add(ctx, name)
		case s.changing != nil:
			err = p.await(ctx, s)
		case s.space.Engine().Err() != nil:
			p.report(p.remove(s))
		default:
			s.users++
			return s.space, sync.OnceFunc(func() { p.release(s) }), nil
		}
		if err != nil {
			return nil, nil, err
		}
	}
}

// unlocked runs fn without the mutex, which the methods that follow are called with.
func (p *Pool) unlocked(fn func()) {
	p.mu.Unlock()
	defer p.mu.Lock()
	fn()
}

func (p *Pool) await(ctx context.Context, s *pooled) (err error) {
	changing := s.changing
	p.unlocked(func() {
		select {
		case <-changing:
		case <-ctx.Done():
			err = ctx.Err()
		}
	})
	return err
}

func (p *Pool) add(ctx context.Context, name string) (err error) {
	s := &pooled{name: name, changing: make(chan struct{}), used: time.Now()}
	p.spaces[name] = s
	defer func() { // also if open panics
		close(s.changing)
		if s.changing = nil; s.space == nil {
			delete(p.spaces, name)
		}
	}()
	var space *core.Space
	p.unlocked(func() { space, err = p.open(context.WithoutCancel(ctx), name) })
	if err != nil {
		return err
	}
	s.space, s.timer = space, time.AfterFunc(p.opts.Idle, func() { p.expire(s) })
	return space.Engine().Err()
}

func (s *pooled) idle() bool { return s.changing == nil && s.users == 0 && !s.space.Engine().Busy() }

func (p *Pool) makeRoom(ctx context.Context) error {
	var oldest, changing *pooled
	for _, s := range p.spaces {
		if s.changing != nil {
			changing = s
		} else if (oldest == nil || s.used.Before(oldest.used)) && s.idle() {
			oldest = s
		}
	}
	if oldest != nil {
		p.report(p.remove(oldest))
		return nil
	} else if changing != nil {
		return p.await(ctx, changing)
	}
	return fmt.Errorf("%w: all %d spaces that may be open are in use", durable.ErrCrowded, p.opts.Max)
}

func (p *Pool) remove(s *pooled) (err error) {
	s.changing = make(chan struct{})
	s.timer.Stop()
	p.unlocked(func() { err = s.space.Close() })
	delete(p.spaces, s.name)
	close(s.changing)
	if wake := s.space.Engine().NextWake(); wake != storage.Never && wake != storage.Held {
		p.setAlarm(s.name, time.Until(time.UnixMilli(int64(wake))))
	} else {
		p.clearAlarm(s.name)
	}
	return err
}

func (p *Pool) clearAlarm(name string) {
	if alarm := p.alarms[name]; alarm != nil {
		alarm.Stop()
		delete(p.alarms, name)
	}
}

func (p *Pool) setAlarm(name string, after time.Duration) {
	// The least pause keeps a space that another process owns from being tried without rest.
	const leastPause = 250 * time.Millisecond
	if p.clearAlarm(name); !p.closed {
		p.alarms[name] = time.AfterFunc(max(after, leastPause), func() { p.report(p.Wake(context.Background(), name)) })
	}
}

func (p *Pool) report(err error) {
	if err != nil && !errors.Is(err, durable.ErrClosed) && !errors.Is(err, storage.ErrOwned) {
		p.opts.Logger.Warn("a space could not be woken or closed", "error", err)
	}
}

func (p *Pool) release(s *pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users--
	s.used = time.Now()
}

func (p *Pool) expire(s *pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch left := p.opts.Idle - time.Since(s.used); {
	case s.changing != nil:
	case !s.idle():
		s.timer.Reset(p.opts.Idle)
	case left > 0:
		s.timer.Reset(left)
	default:
		p.report(p.remove(s))
	}
}

// Wake opens a space and starts whatever is due in it. Call it for each space when the host
// starts. If it fails, as when another process has the space, the pool tries again, ever less often.
func (p *Pool) Wake(ctx context.Context, name string) error {
	const firstPause, longestPause = time.Second, 5 * time.Minute
	space, release, err := p.Open(ctx, name)
	if err == nil {
		defer release()
		err = space.Engine().Wake(ctx)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		delete(p.pauses, name)
		return nil
	}
	p.pauses[name] = min(max(2*p.pauses[name], firstPause), longestPause)
	p.setAlarm(name, p.pauses[name])
	return err
}

// Close closes every space, which ends the requests that use them. Unfinished work resumes at the
// next opening.
func (p *Pool) Close() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for name := range p.alarms {
		p.clearAlarm(name)
	}
	for len(p.spaces) > 0 {
		for _, s := range p.spaces {
			if s.changing != nil {
				err = errors.Join(err, p.await(context.Background(), s))
			} else {
				err = errors.Join(err, p.remove(s))
			}
			break
		}
	}
	return err
}
