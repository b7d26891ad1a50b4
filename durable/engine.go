// Package durable runs work that survives the death of its process: atomic commits, tasks that
// store a checkpoint between phases, timers, signals and documents. It knows nothing of models.
//
// Nothing is acknowledged, shown or started before its commit is durable. After a crash only a
// task's current phase runs again, from its top.
package durable

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/storage"
)

// Options configure an engine. The zero value suits a program that owns its store.
type Options struct {
	// Tasks are the definitions that the engine can run. See also [Engine.Register].
	Tasks []Definition
	// Logger gets events, never stored text. The default discards them.
	Logger *slog.Logger
	// MaxCrashes is how often a phase may be recovered without progress before its task fails.
	// The default is 10.
	MaxCrashes int
	// MaxRunning is how many phases run at once. The default is 512.
	MaxRunning int

	// OnDemand delays claiming the store until something is written or is due.
	OnDemand bool
	// HostAlarms says that the host calls [Engine.Wake] at each commit's wake time, so that an
	// idle engine holds no timer.
	HostAlarms bool
	// Shared says that another engine may own the store at any time. This one then reads, polls
	// for its watchers and posts signals to the inbox. It implies OnDemand.
	Shared bool
	// Passive runs no task and fires no timer, for a program that only exports, imports or moves
	// the space. It implies OnDemand.
	Passive bool

	// Now and Rand replace the clock and the source of ids, for simulations.
	Now  func() time.Time
	Rand io.Reader
}

// Engine is the owner of one space. Its methods are safe for concurrent use.
type Engine struct {
	store storage.Store
	opts  Options
	log   *slog.Logger
	base  context.Context
	stop  context.CancelCauseFunc

	// onPost applies a posted message. An error drops the message, unless it is an [ErrStorage] or an
	// [ErrBlocked].
	onPost func(tx *Tx, message []byte) error
	// onStage hears that the archive of a move has replaced what the space held.
	onStage func()

	// gate admits one transaction at a time. It is a channel so that waiting can be cancelled.
	gate chan struct{}
	// suspect admits one task near the crash limit at a time.
	suspect chan struct{}

	// These belong to the holder of the gate.
	owner string
	turns int64

	// snapshot is set while commits are held back, and closed when they may go on.
	snapshot atomic.Pointer[chan struct{}]

	randMu sync.Mutex

	mu       sync.Mutex
	defs     map[string]*kind
	session  *session // nil while the store is not claimed
	broken   *session // the last session, if it failed and no claim has succeeded since
	failures int      // of the store, since the last commit that landed
	fault    error    // the latest of them
	wake     storage.Wake
	alarm    alarm
	watches  watches
	idle     chan struct{} // closed when the engine next rests; nil until someone waits for that
	// maybeHeld says that a view without a session must first ask whether a move holds the space.
	maybeHeld bool
}

// Open starts an engine on store and resumes its unfinished work. Unless the options say otherwise
// it claims the store, and fails with [storage.ErrOwned] if a live process has it. The values of
// ctx reach every phase; its cancellation does not. The engine closes the store.
func Open(ctx context.Context, store storage.Store, opts Options) (*Engine, error) {
	e := newEngine(ctx, store, opts)
	if err := e.begin(ctx); err != nil {
		return nil, err
	}
	return e, nil
}

// newEngine is the first half of [Open], for callers that need the engine before any task runs.
func newEngine(ctx context.Context, store storage.Store, opts Options) *Engine {
	opts.MaxCrashes = cmp.Or(opts.MaxCrashes, 10)
	opts.MaxRunning = cmp.Or(opts.MaxRunning, 512)
	if opts.Rand == nil {
		opts.Rand = bufio.NewReaderSize(rand.Reader, 512) // in a module, each read is a call to the host
	}
	if opts.Now == nil {
		opts.Now = time.Now
	}
	e := &Engine{
		store:   storage.Split(store),
		opts:    opts,
		log:     cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		gate:    make(chan struct{}, 1),
		suspect: make(chan struct{}, 1),
		defs:    map[string]*kind{},
	}
	e.base, e.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	e.owner = e.NewID()
	e.Register(opts.Tasks...)
	return e
}

// begin is the second half of [Open]. If it fails, the engine and its store are closed.
func (e *Engine) begin(ctx context.Context) error {
	var err error
	if e.opts.OnDemand || e.opts.Shared || e.opts.Passive {
		err = e.Wake(ctx)
	} else if err = e.own(ctx); err == nil {
		err = e.drainInbox(ctx)
	}
	if errors.Is(err, storage.ErrFull) {
		e.awaitRoom(err)
		return nil
	} else if err != nil {
		_ = e.Close() // the first error is the one that explains
	}
	return err
}

// Register adds definitions, or replaces those of the same name from their next phase on. Tasks
// that were blocked are tried again.
func (e *Engine) Register(defs ...Definition) {
	e.mu.Lock()
	for _, d := range defs {
		e.defs[d.definition().name] = d.definition()
	}
	s := e.session
	var unblocked []*record
	if s != nil {
		for id := range s.blocked {
			unblocked = append(unblocked, s.ready[id])
		}
		clear(s.blocked)
	}
	e.mu.Unlock()
	if len(unblocked) == 0 {
		return
	}
	// Through a commit, so that the host is told of the work before it starts.
	_ = e.update(s.ctx, s, "", func(tx *Tx) error { // a failed session reloads them all
		for _, r := range unblocked {
			if r := tx.editTask(r.ID); r != nil && r.Status == Running {
				tx.makeReady(r)
			}
		}
		return nil
	})
}

// Now is the engine's clock.
func (e *Engine) Now() time.Time { return e.opts.Now() }

// NewID returns 16 random lower-case letters and digits.
func (e *Engine) NewID() string {
	const digits = "0123456789abcdefghjkmnpqrstvwxyz"
	var b [16]byte
	e.randMu.Lock()
	_, err := io.ReadFull(e.opts.Rand, b[:])
	e.randMu.Unlock()
	if err != nil {
		panic("durable: no randomness: " + err.Error())
	}
	for i := range b {
		b[i] = digits[b[i]%32]
	}
	return string(b[:])
}

// Done is closed when the engine has stopped for good.
func (e *Engine) Done() <-chan struct{} { return e.base.Done() }

// Err says why the engine stopped, [ErrClosed] or [storage.ErrFenced], and is nil before that.
func (e *Engine) Err() error { return context.Cause(e.base) }

// Close stops running phases, which resume at the next opening, and closes the store.
func (e *Engine) Close() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(e.base), grace)
	defer cancel()
	e.mu.Lock()
	s := e.session
	if s != nil {
		s.closing = true
	}
	e.mu.Unlock()
	if s != nil {
		e.forgiveCrashes(ctx, s)
	}
	e.stop(ErrClosed)
	e.mu.Lock()
	e.session = nil
	e.disarm()
	e.notifyIdle()
	e.mu.Unlock()
	if s != nil && s.drain(ctx) {
		// A lease that cannot be given back lapses, and a full inbox keeps the space due.
		_ = e.store.Release(ctx, s.epoch)
	}
	return e.store.Close()
}
