//go:build !wasip1

package runner

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// maxKept bounds the MCP servers of a runner, and its scripts.
	maxKept = 128
	// keptIdle is how long one is kept unused. At the limit, one unused for spareIdle makes room.
	keptIdle, spareIdle = 30 * time.Minute, time.Minute
	// keptAtMost is the longest that one runs, however busy.
	keptAtMost = 30 * 24 * time.Hour
)

// program is a process that is kept between operations.
type program interface {
	// stop ends it, and returns once it is gone.
	stop()
	ended() bool
}

// keeper holds programs by key. Its zero value is empty.
type keeper[P program] struct {
	mu       sync.Mutex
	kept     map[string]*kept[P]
	closed   bool
	stopping sync.WaitGroup
}

type kept[P program] struct {
	program P
	users   int
	used    time.Time
	idle    *time.Timer
}

var errNotKept = errors.New("no such program is running")

// use returns the program of that key, which is kept at least until done is called. If there is
// none it calls start, which must not take long, or fails with errNotKept if start is nil.
func (k *keeper[P]) use(key string, start func() P) (p P, done func(), err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if old := k.kept[key]; old != nil && start != nil && old.program.ended() {
		k.remove(key)
	}
	entry := k.kept[key]
	if entry == nil {
		if start == nil {
			return p, nil, errNotKept
		}
		if err := k.makeRoom(); err != nil {
			return p, nil, unavailable(err)
		}
		entry = &kept[P]{program: start()}
		entry.idle = time.AfterFunc(keptIdle, func() {
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.kept[key] == entry && entry.users == 0 {
				k.remove(key)
			}
		})
		k.kept[key] = entry
	}
	entry.users++
	return entry.program, func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if entry.users, entry.used = entry.users-1, time.Now(); k.kept[key] == entry {
			entry.idle.Reset(keptIdle)
		}
	}, nil
}

func (k *keeper[P]) makeRoom() error {
	if k.closed {
		return errors.New("it is shutting down")
	}
	if k.kept == nil {
		k.kept = map[string]*kept[P]{}
	}
	for key, entry := range k.kept {
		if len(k.kept) >= maxKept && entry.users == 0 && (entry.program.ended() || time.Since(entry.used) > spareIdle) {
			k.remove(key)
		}
	}
	if len(k.kept) >= maxKept {
		return fmt.Errorf("it is at its limit of %d MCP servers or scripts", maxKept)
	}
	return nil
}

func (k *keeper[P]) remove(key string) {
	if entry := k.kept[key]; entry != nil {
		delete(k.kept, key)
		entry.idle.Stop()
		k.stopping.Go(entry.program.stop)
	}
}

func (k *keeper[P]) drop(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.remove(key)
}

func (k *keeper[P]) close() {
	k.mu.Lock()
	k.closed = true
	for key := range k.kept {
		k.remove(key)
	}
	k.mu.Unlock()
	k.stopping.Wait()
}
