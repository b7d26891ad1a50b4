package hosted

import (
	"context"
	"sync"

	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage"
)

// announcer tells the host of the store's wake time, so that its alarm is never later than what is
// stored: an earlier time is announced before its commit, and a later one after.
type announcer struct {
	guest *host.Guest

	mu    sync.Mutex
	known bool
	wake  storage.Wake // as last announced
	// watched says that the host may hold suspended requests that have not heard of a change.
	watched bool
}

func earlier(a, b storage.Wake) bool { return a != storage.Never && (b == storage.Never || a < b) }

// announce sends wake. The mutex is held.
func (a *announcer) announce(wake storage.Wake) {
	if a.known, a.wake = true, wake; wake == storage.Held {
		wake = storage.Never
	}
	a.guest.Notify(abi.PortAlarm, abi.AppendI64(nil, int64(wake)))
}

func (a *announcer) bringForward(wake storage.Wake) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if earlier(wake, a.wake) {
		a.announce(wake)
	}
}

// found takes a wake time that was read, which restores an alarm that the host has lost.
func (a *announcer) found(head storage.Head, err error) (storage.Head, error) {
	if err == nil {
		a.bringForward(head.Wake)
	}
	return head, err
}

func (a *announcer) stored(wake storage.Wake) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.known || wake != a.wake {
		a.announce(wake)
	}
	if a.watched {
		a.watched = false
		a.guest.Notify(abi.PortChanged, nil)
	}
}

// repeat sets the host's alarm again after it has fired.
func (a *announcer) repeat() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.announce(a.wake)
}

// reset is repeat for a space at rest, whose stored wake time is certain.
func (a *announcer) reset(wake storage.Wake) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.announce(wake)
}

func (a *announcer) watch() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watched = true
}

// announcedStore is a store whose wake time the host hears of.
type announcedStore struct {
	storage.Store
	announcer *announcer
	onCommit  func()
}

func (s announcedStore) Head(ctx context.Context) (storage.Head, error) {
	return s.announcer.found(s.Store.Head(ctx))
}

func (s announcedStore) Claim(ctx context.Context, c storage.Claim) (storage.Head, error) {
	return s.announcer.found(s.Store.Claim(ctx, c))
}

func (s announcedStore) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	s.announcer.bringForward(b.Wake)
	if err := s.Store.Commit(ctx, epoch, b); err != nil {
		return err
	}
	s.announcer.stored(b.Wake)
	s.onCommit()
	return nil
}

func (s announcedStore) Post(ctx context.Context, key string, value []byte) error {
	s.announcer.bringForward(storage.Busy)
	if err := s.Store.Post(ctx, key, value); err != nil {
		return err
	}
	s.announcer.stored(storage.Busy)
	return nil
}
