package durable

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/perdure/perdure/internal/archive"
	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

// An archive ties up its space while it streams, so the other end may fall at most stallLimit
// behind the slowest rate.
const (
	stallLimit  = 30 * time.Second
	slowestRate = 16 << 10 // bytes a second
)

func errStalled() error {
	return fmt.Errorf("%w: the archive stalled: it fell %v behind %d KiB a second", ErrLimit, stallLimit, slowestRate>>10)
}

// paced is a reader or writer that calls giveUp, even while a call blocks, once it is too slow.
type paced struct {
	move   func([]byte) (int, error)
	giveUp func()
	behind time.Duration
}

func (p *paced) Read(b []byte) (int, error) { return p.Write(b) }

func (p *paced) Write(b []byte) (int, error) {
	if p.behind >= stallLimit {
		return 0, errStalled()
	}
	began, timer := time.Now(), time.AfterFunc(stallLimit-p.behind, p.giveUp)
	n, err := p.move(b)
	if !timer.Stop() {
		p.behind = stallLimit
		return n, errStalled()
	}
	p.behind = max(p.behind+time.Since(began)-time.Duration(n)*time.Second/slowestRate, 0)
	return n, err
}

// holdCommits holds commits back while read looks at the store, which it must not change or close.
// Views go on. It claims the store, and fails if another owner may have written meanwhile.
func (e *Engine) holdCommits(ctx context.Context, read func(store storage.Store) error) error {
	return e.still(ctx, func(movestate.Move, func()) error { return read(e.store) })
}

// still gives read the means to let commits go on early, after which its result is worthless.
func (e *Engine) still(ctx context.Context, read func(hold movestate.Move, letGo func()) error) error {
	if err := e.enterToWrite(ctx); err != nil {
		return err
	}
	s, err := e.settled(ctx)
	if err != nil {
		e.leave()
		return err
	}
	over, epoch := make(chan struct{}), s.epoch
	e.snapshot.Store(&over)
	e.leave()
	letGo := sync.OnceFunc(func() {
		e.snapshot.Store(nil)
		close(over)
		e.mu.Lock()
		defer e.mu.Unlock()
		e.notifyIdle()
	})
	defer letGo()
	if s.hold.State == movestate.Loading {
		return refusalOf(s.hold)
	}
	if err := read(s.hold, letGo); err != nil {
		return err
	}
	head, err := e.store.Head(ctx)
	if err != nil {
		return storageError(err)
	} else if head.Epoch != epoch {
		return e.fail(s, storage.ErrFenced)
	}
	return nil
}

// Export writes the whole space to w as one consistent archive, in bounded memory. Commits wait
// meanwhile, so it gives up on a reader that stalls for 30 seconds. After an error, what was
// written is no archive, and no import takes it.
func (e *Engine) Export(ctx context.Context, w io.Writer) error {
	var out *archive.Writer
	sink := &paced{move: w.Write}
	err := e.still(ctx, func(hold movestate.Move, letGo func()) error {
		if sink.giveUp = letGo; hold.State != movestate.Frozen {
			hold.ID = ""
		}
		out = archive.NewWriter(sink, hold.ID)
		for row, err := range storage.All(ctx, e.store, storage.Scan{Range: storage.Prefix("")}) {
			if err != nil {
				return storageError(err)
			}
			if row.Key != moveKey {
				if err := out.Write(row); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return out.Close()
}
