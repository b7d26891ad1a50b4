//go:build !wasip1

package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/storage"
)

const (
	// patience is how long a command waits for an owner that is starting or leaving.
	patience = time.Minute
	pause    = 20 * time.Millisecond
	// Origin starts the URL of each request to a [Link].
	Origin = "http://localhost"
)

// Link is a [fetch.Client] for one space. It sends each request to the space's owner, and becomes
// the owner whenever there is none.
type Link struct {
	Home  Home
	Space string
	// Self is what other commands learn of this one while it is the owner.
	Self Owner
	// Open opens the space and resumes its work.
	Open func(ctx context.Context) (Backend, error)
	// Read, if set, is used in place of Open. It opens the space without claiming it or starting any work.
	Read func(ctx context.Context) (Backend, error)
	Log  *slog.Logger

	mu       sync.Mutex
	owned    *ownership
	reader   *ownership
	holdBack time.Time
	closed   bool
}

func (l *Link) file(suffix string) string { return l.Home.RunFile(l.Space, suffix) }

// Do implements [fetch.Client].
func (l *Link) Do(ctx context.Context, req *fetch.Request) (res *fetch.Response, err error) {
	err = l.reach(ctx, func(o *ownership) error {
		if o == nil {
			res, err = l.ask(ctx, req)
		} else {
			res, err = fetch.Local(fetch.HandlerFunc(o.trusted)).Do(ctx, req)
		}
		return err
	})
	return res, err
}

// reach calls fn with the ownership, or with nil if another process has it, until somebody answers.
func (l *Link) reach(ctx context.Context, fn func(*ownership) error) error {
	for deadline := time.Now().Add(patience); ; {
		o, err := l.acquire(ctx)
		if err != nil {
			return &OpenError{err}
		}
		if err = fn(o); !errors.Is(err, errNobody) {
			return err
		}
		if l.Read != nil {
			if o, err = l.openReader(ctx); err != nil {
				return &OpenError{err}
			}
			return fn(o)
		}
		if time.Now().After(deadline) {
			return &OpenError{fmt.Errorf("%w, which does not answer", storage.ErrOwned)}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// OpenError means that the space could not be opened, so that asking again is no use.
type OpenError struct{ error }

func (e *OpenError) Unwrap() error { return e.error }

// Permanent marks the error for a client that retries.
func (*OpenError) Permanent() {}

func (l *Link) ask(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
	if _, err := os.Stat(l.file(".sock")); err != nil {
		return nil, errNobody
	}
	token, err := l.Home.Token()
	if err != nil {
		return nil, &OpenError{err}
	}
	out := *req
	out.Header = fetch.Header{ownerHeader: token}
	maps.Copy(out.Header, req.Header)
	if _, inMemory := req.Body.(*fetch.Parts); req.Body != nil && !inMemory {
		out.Body = io.NopCloser(req.Body) // a failed dial would close it
	}
	return socketClient(l.file(".sock")).Do(ctx, &out)
}

func (l *Link) openReader(ctx context.Context) (*ownership, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reader == nil {
		backend, err := l.Read(ctx)
		if err != nil {
			return nil, err
		}
		l.reader = &ownership{Backend: backend, ended: context.Background()}
	}
	return l.reader, nil
}

// acquire returns nil if another process owns the space.
func (l *Link) acquire(ctx context.Context) (*ownership, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, errors.New("the space is closed")
	}
	if l.owned != nil || l.Read != nil || time.Now().Before(l.holdBack) {
		return l.owned, nil
	}
	if err := os.MkdirAll(l.Home.Path("run"), 0o700); err != nil {
		return nil, err
	}
	token, err := l.Home.Token()
	if err != nil {
		return nil, err
	}
	o := &ownership{lock: flock.New(l.file(".lock")), socket: l.file(".sock")}
	if locked, err := o.lock.TryLock(); !locked {
		return nil, err
	}
	if o.Backend, err = l.Open(context.WithoutCancel(ctx)); err != nil {
		return nil, errors.Join(err, o.lock.Close())
	}
	o.ended, o.end = context.WithCancel(context.Background())
	l.Self.PID = os.Getpid()
	if err := o.share(l, token); err != nil {
		l.Log.Warn("other commands cannot use this space meanwhile", "error", err)
	}
	l.owned = o
	return o, nil
}

// stepDown makes way for a server.
func (l *Link) stepDown(o *ownership) {
	if o.Drain != nil {
		o.Drain()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owned == o {
		if err := o.close(); err != nil {
			l.Log.Warn("closing the space", "error", err)
		}
		l.owned, l.holdBack = nil, time.Now().Add(2*time.Second)
	}
}

// Own makes this process the owner, and returns the space. A command that has the space is
// asked to step down, and goes on through this process.
func (l *Link) Own(ctx context.Context) (backend *Backend, err error) {
	err = l.reach(ctx, func(o *ownership) error {
		if o != nil {
			backend = &o.Backend
			return nil
		}
		res, err := l.ask(ctx, &fetch.Request{Method: "POST", URL: Origin + pathLeave})
		if err == nil && res.Body.Close() == nil && res.Status != 200 {
			return fmt.Errorf("%w: another server has it", storage.ErrOwned)
		}
		return errNobody
	})
	return backend, err
}

// Owner returns the space's owner, which is this process if there was none.
func (l *Link) Owner(ctx context.Context) (owner Owner, err error) {
	err = l.reach(ctx, func(o *ownership) error {
		if owner = l.Self; o == nil {
			owner = l.Home.Owner(l.Space)
		}
		if o == nil && owner.PID == 0 {
			return errNobody
		}
		return nil
	})
	return owner, err
}

// Owner says who runs a space's work. The PID is zero if nobody answers.
func (h Home) Owner(space string) (owner Owner) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	res, err := (&Link{Home: h, Space: space}).ask(ctx, &fetch.Request{URL: Origin + pathOwner})
	if err != nil || errors.Join(json.NewDecoder(res.Body).Decode(&owner), res.Body.Close()) != nil {
		return Owner{}
	}
	return owner
}

// Owned returns the space if this process is its owner just now, and otherwise nil.
func (l *Link) Owned() *Backend {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owned == nil {
		return nil
	}
	return &l.owned.Backend
}

// Exclusively runs fn while no other command of this space is inside it.
func (l *Link) Exclusively(ctx context.Context, fn func() error) error {
	if err := os.MkdirAll(l.Home.Path("run"), 0o700); err != nil {
		return err
	}
	lock := flock.New(l.file(".turn"))
	if _, err := lock.TryLockContext(ctx, pause/4); err != nil {
		return err
	}
	return errors.Join(fn(), lock.Close())
}

// Close gives the space up. Unfinished work stays stored.
func (l *Link) Close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.owned != nil {
		err = l.owned.close()
	}
	if l.reader != nil {
		err = errors.Join(err, l.reader.Close())
	}
	l.owned, l.reader, l.closed = nil, nil, true
	return err
}
