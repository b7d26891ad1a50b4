package d1

import (
	"context"
	"errors"
	"time"

	"github.com/perdure/perdure/storage"
)

// FileOptions configures a store in a local file.
type FileOptions struct {
	// Relaxed uses synchronous=NORMAL, not FULL. A commit is then about ten times faster and still
	// survives a killed process, but the last ones may be lost if the machine loses power.
	Relaxed bool
}

// File returns the store in a local SQLite file, which holds one space. Ownership is an exclusive
// lock on a second file, which the operating system frees when its holder dies.
func File(exec FileExecutor, o FileOptions) storage.Store {
	return &file{table: newTable(exec, "", local), locks: exec, options: o}
}

type file struct {
	*table
	locks   FileExecutor
	options FileOptions
	// ready and locked are guarded by table.writing.
	ready, locked bool
}

// alone runs a statement that may not be inside a transaction.
func (f *file) alone(ctx context.Context, sql string) ([][]byte, error) {
	return f.run(ctx, &Query{Statements: []Statement{{SQL: sql}}, Write: true})
}

// prepare sets the connection up for writing, once it is sure that the file is ours to write.
func (f *file) prepare(ctx context.Context) error {
	if f.ready {
		return nil
	}
	if _, err := f.readHead(ctx); err != nil {
		return err
	}
	synchronous := "PRAGMA synchronous=FULL"
	if f.options.Relaxed {
		synchronous = "PRAGMA synchronous=NORMAL"
	}
	for _, sql := range []string{synchronous, "PRAGMA secure_delete=ON", "PRAGMA journal_size_limit=16777216"} {
		if _, err := f.alone(ctx, sql); err != nil {
			return err
		}
	}
	err := f.useWAL(ctx)
	f.ready = err == nil
	return err
}

// useWAL tries again by itself, because SQLite does not wait when two processes create a file at once.
func (f *file) useWAL(ctx context.Context) error {
	for attempt := 0; ; attempt++ {
		_, err := f.alone(ctx, "PRAGMA journal_mode=WAL")
		if err == nil || !mentions(err, "database is locked") || attempt == 100 {
			return err
		}
		if err := pause(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

func (f *file) takeLock(ctx context.Context) error {
	if f.locked {
		return nil
	}
	err := f.locks.Lock(ctx)
	if err != nil && mentions(err, "database is locked") {
		return storage.ErrOwned
	}
	f.locked = err == nil
	return classify(err)
}

func (f *file) dropLock(ctx context.Context) error {
	if !f.locked {
		return nil
	}
	f.locked = false
	return f.locks.Unlock(context.WithoutCancel(ctx))
}

func (f *file) Claim(ctx context.Context, c storage.Claim) (storage.Head, error) {
	if err := f.lock(ctx); err != nil {
		return storage.Head{}, err
	}
	defer f.unlock()
	h, err := f.readHead(ctx)
	if err != nil {
		return storage.Head{}, err
	}
	if c.Renew && (h.Epoch == 0 || h.owner != c.Owner) {
		return storage.Head{}, storage.ErrFenced
	}
	wasLocked := f.locked
	if err := f.takeLock(ctx); err != nil {
		return storage.Head{}, err
	}
	var claimed storage.Head
	if err = f.prepare(ctx); err == nil {
		claimed, err = f.claim(ctx, c, 0, 0)
	}
	if err != nil && !wasLocked {
		err = errors.Join(err, f.dropLock(ctx))
	}
	return claimed, err
}

func (f *file) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	if err := f.lock(ctx); err != nil {
		return err
	}
	defer f.unlock()
	if err := f.prepare(ctx); err != nil {
		return err
	}
	if _, err := f.commit(ctx, epoch, b); err != nil || !b.Scrub {
		return err
	}
	return f.scrub(ctx)
}

// scrub rebuilds the file and empties the log. A secure delete is not enough: when SQLite moves
// rows between pages, it leaves copies of some in the gaps.
func (f *file) scrub(ctx context.Context) error {
	// A full disk must not refuse the erase that would make room on it.
	if _, err := f.alone(ctx, "VACUUM"); err != nil && !errors.Is(err, storage.ErrFull) {
		return err
	}
	cells, err := f.alone(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	if err == nil && len(cells) > 0 && string(cells[0]) != "0" {
		return errors.New("the erased rows are still in the write-ahead log: another process is reading it")
	}
	return err
}

func (f *file) Post(ctx context.Context, key string, value []byte) error {
	if err := f.lock(ctx); err != nil {
		return err
	}
	defer f.unlock()
	if err := f.prepare(ctx); err != nil {
		return err
	}
	return f.post(ctx, key, value)
}

func (f *file) Release(ctx context.Context, epoch storage.Epoch) error {
	if err := f.lock(ctx); err != nil {
		return err
	}
	defer f.unlock()
	h, err := f.readHead(ctx)
	switch {
	case err != nil:
		return err
	case h.holdsBack(epoch):
		return storage.ErrInboxPending
	case epoch != f.epoch || !f.locked:
		return nil
	}
	if err := f.dropLock(ctx); err != nil {
		return err
	}
	// Someone may have posted since the check, found the lock taken, and left the work to us.
	if h, err = f.readHead(ctx); err == nil && h.holdsBack(epoch) && f.takeLock(ctx) == nil {
		return storage.ErrInboxPending
	}
	return err
}

func (f *file) Close() error {
	f.closed.Store(true)
	f.writing <- struct{}{}
	defer f.unlock()
	return f.dropLock(context.Background())
}
