//go:build !wasip1

// Package host runs an agent's Wasm module in a Go program, over local SQLite files. Open one with
// package wazero or package wasmtime, which supply the engine.
//
// Each space gets an instance of its own. The module has no files and no environment, reaches only
// the origins it was granted, and is stopped if it spins, traps or outgrows its memory; the next
// event then gets a fresh instance, which recovers from storage.
package host

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
	"github.com/perdure/perdure/wasm/internal/machine"
)

// unavailable is an error that a client may get past by trying again.
type unavailable string

func (u unavailable) Error() string { return string(u) }

const (
	errClosed   unavailable = "the host is shutting down"
	errReplaced unavailable = "the space's instance was replaced; try again"
)

// Host serves the HTTP API of every space in a folder. It is a [fetch.Handler].
type Host struct {
	engine  machine.Engine
	options Options
	client  fetch.Client
	source  source
	// running counts the goroutines that Close waits for.
	running sync.WaitGroup

	mu      sync.Mutex
	closed  bool
	program *program
	spaces  map[string]*space
	// open holds the spaces that have a current instance, the gate aside.
	open map[*space]bool
}

// Open is for the engines' packages: call wazero.Open or wasmtime.Open. It opens no space; see
// [Host.Resume].
func Open(ctx context.Context, engine machine.Engine, o Options) (*Host, error) {
	o, err := o.withDefaults()
	if err != nil {
		return nil, err
	}
	h := &Host{engine: engine, options: o, spaces: map[string]*space{}, open: map[*space]bool{}}
	if h.client, err = limitTo(o.Origins, o.Client); err != nil {
		return nil, err
	}
	if err := h.Reload(ctx); err != nil {
		return nil, err
	}
	return h, nil
}

// Resume looks through the folder and sees to it that each space's unfinished work goes on when it
// is due. A server calls it once at its start. It loads no instance for a space with nothing due,
// and a file that cannot be read is reported without holding up the rest.
func (h *Host) Resume(ctx context.Context) error {
	names, err := sqlite.Spaces(h.options.Dir)
	for _, name := range names {
		err = errors.Join(err, h.resume(ctx, name))
	}
	return err
}

func (h *Host) resume(ctx context.Context, name string) error {
	store, err := sqlite.Open(sqlite.PathIn(h.options.Dir, name), sqlite.Options{})
	if err != nil {
		return err
	}
	head, err := store.Head(ctx)
	if err := errors.Join(err, store.Close()); err != nil || head.Wake == storage.Never {
		return err
	}
	s := h.enter(name)
	defer s.leave()
	h.mu.Lock()
	defer h.mu.Unlock()
	s.arm(time.UnixMilli(int64(head.Wake)))
	return nil
}

// Wake starts whatever is due in one space, and keeps its timer from then on. It does not wait for
// the work to finish.
func (h *Host) Wake(ctx context.Context, space string) error {
	if space == "" {
		return errors.New("a space's name cannot be empty")
	}
	s := h.enter(space)
	defer s.leave()
	return s.wake(ctx)
}

// enter returns the named space, which stays in the map until the caller leaves it.
func (h *Host) enter(name string) *space {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.spaces[name]
	if s == nil {
		s = &space{host: h, name: name, log: h.options.Logger.With("space", name), changed: make(chan struct{})}
		h.spaces[name] = s
	}
	s.users++
	return s
}

// makeRoom reports whether another instance may start. The mutex is held.
func (h *Host) makeRoom() bool {
	if len(h.open) < h.options.MaxInstances {
		return true
	}
	for s := range h.open {
		if s.current.isQuiet() {
			s.retire(errReplaced)
			return true
		}
	}
	return false
}

// Close stops every space's work in good order and gives up the files. Unfinished work stays
// stored, for the next host.
func (h *Host) Close() error {
	h.mu.Lock()
	if !h.closed {
		h.closed = true
		for _, s := range h.spaces {
			s.disarm()
			s.retire(errClosed)
			s.signalChange()
		}
		h.discard(h.program)
	}
	h.mu.Unlock()
	h.running.Wait()
	return nil
}
