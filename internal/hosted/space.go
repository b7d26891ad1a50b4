// Package hosted runs one space inside a module: it picks the store for the kind of host, opens
// the engine on demand, keeps the host's alarm in step with it, and answers the host's ports.
package hosted

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/internal/sqlport"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
	"github.com/perdure/perdure/storage/indexeddb"
)

// ErrReleased means that the host has let go of the space. Another instance carries on.
var ErrReleased = fmt.Errorf("%w: this host has let go of it; try again", durable.ErrClosed)

// Opener starts an engine on store with the options, to which it may add, and returns it together
// with whatever the application builds on it.
type Opener[T any] func(ctx context.Context, store storage.Store, options durable.Options) (T, *durable.Engine, error)

// Space is the instance's one space.
type Space[T any] struct {
	guest     *host.Guest
	settings  host.Settings
	log       *slog.Logger
	open      Opener[T]
	announcer *announcer
	// opening is held while the engine opens or closes. It is a channel so that waiting can be cancelled.
	opening  chan struct{}
	current  atomic.Pointer[opened[T]]
	released atomic.Bool
}

type opened[T any] struct {
	value  T
	engine *durable.Engine
}

// New returns the space of an instance. Nothing is read until [Space.Get] or a wake.
func New[T any](g *host.Guest, s host.Settings, open Opener[T]) *Space[T] {
	return &Space[T]{
		guest: g, settings: s, log: Logger(g, s), open: open,
		announcer: &announcer{guest: g, watched: true}, opening: make(chan struct{}, 1),
	}
}

// App serves the host's requests with handler, and its wakes with the engine.
func (s *Space[T]) App(handler fetch.Handler) host.App {
	// In a shared database another instance may change the space, and this host would not hear.
	if s.settings.Host != abi.HostD1 && s.settings.Host != abi.HostGate {
		handler = suspending{next: handler, quiet: s.guest.Quiet, onSuspend: s.announcer.watch}
	}
	return host.App{
		Handler: handler,
		Ports:   map[string]host.Port{abi.PortWake: s.wake, abi.PortRelease: s.release, abi.PortDue: s.due},
		Busy: func() bool {
			o := s.current.Load()
			return o != nil && o.engine.Busy()
		},
	}
}

// Get returns the open space. It opens it at first, and again if its engine has stopped.
func (s *Space[T]) Get(ctx context.Context) (T, error) {
	o, _, err := s.get(ctx)
	if err != nil {
		var none T
		return none, err
	}
	return o.value, nil
}

func (s *Space[T]) get(ctx context.Context) (o *opened[T], fresh bool, err error) {
	select {
	case s.opening <- struct{}{}:
		defer func() { <-s.opening }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if s.released.Load() {
		return nil, false, ErrReleased
	}
	if o = s.current.Load(); o != nil {
		if o.engine.Err() == nil {
			return o, false, nil
		}
		s.current.Store(nil)
		if err := o.engine.Close(); err != nil {
			s.log.Warn("could not close the store", "error", err)
		}
	}
	if o, err = s.start(); err != nil {
		return nil, false, err
	}
	s.current.Store(o)
	return o, true, nil
}

func (s *Space[T]) start() (*opened[T], error) {
	options := durable.Options{Logger: s.log, OnDemand: true, HostAlarms: true}
	store := announcedStore{announcer: s.announcer, onCommit: func() {}}
	exec := sqlport.Executor{Host: s.guest}
	relaxed := s.settings.Vars["PERDURE_SYNCHRONOUS"] == "normal"
	var lease *lease
	switch s.settings.Host {
	case abi.HostObject:
		store.Store = d1.Object(exec)
	case abi.HostFile:
		store.Store = d1.File(exec, d1.FileOptions{Relaxed: relaxed})
	case abi.HostBrowser:
		store.Store = indexeddb.New(func(ctx context.Context, payload []byte) ([]byte, error) {
			return s.guest.Call(ctx, abi.PortIndexedDB, payload)
		}, indexeddb.Options{Relaxed: relaxed})
	case abi.HostD1:
		var err error
		if lease, err = newLease(exec, s.settings, s.log, s.releaseSoon); err != nil {
			return nil, err
		}
		store.Store, store.onCommit, options.Shared = lease.store, lease.committed, true
	default:
		return nil, fmt.Errorf("a host of kind %q has no storage that this module knows", s.settings.Host)
	}
	// The engine outlives the request that happens to open it, and takes none of its values.
	value, engine, err := s.open(fetch.WithClient(context.Background(), s.guest), store, options)
	if err != nil {
		return nil, err
	}
	if lease != nil {
		lease.keep(engine, s.log)
	}
	return &opened[T]{value, engine}, nil
}

func (s *Space[T]) wake(ctx context.Context, _ []byte) ([]byte, error) {
	o, fresh, err := s.get(ctx)
	if err == nil && !fresh {
		err = o.engine.Wake(ctx)
	}
	if err != nil {
		return nil, err
	}
	// With nothing to do, the engine has just read the wake time, which another process may have changed.
	if o.engine.Busy() {
		s.announcer.repeat()
	} else {
		s.announcer.reset(o.engine.NextWake())
	}
	return nil, nil
}

func (s *Space[T]) release(context.Context, []byte) ([]byte, error) {
	s.released.Store(true)
	s.opening <- struct{}{}
	defer func() { <-s.opening }()
	if o := s.current.Swap(nil); o != nil {
		return nil, o.engine.Close()
	}
	return nil, nil
}

func (s *Space[T]) releaseSoon() {
	go func() {
		if _, err := s.release(context.Background(), nil); err != nil {
			s.log.Warn("could not close the store", "error", err)
		}
	}()
}
