// Package memory is a store that lives and dies with the process, for tests and throwaway spaces.
// It starts no goroutine and reads no clock, so it works under testing/synctest.
package memory

import (
	"bytes"
	"context"
	"sync"

	"github.com/tidwall/btree"

	"github.com/perdure/perdure/storage"
)

// data is what all the handles of one store share.
type data struct {
	mu    sync.Mutex
	rows  btree.Map[string, []byte]
	head  storage.Head
	owner string
	// holder is the handle that holds the lock, if any.
	holder *Store
}

// Store is a handle on data in memory. It is a [storage.Store].
type Store struct {
	*data
	closed bool
}

// New returns a handle on a new, empty store.
func New() *Store { return &Store{data: &data{}} }

// Reopen returns another handle on the same data, as a second process would have. It works after
// Close, which is how a test crashes an owner: Close, then Reopen.
func (s *Store) Reopen() *Store { return &Store{data: s.data} }

// Expire takes the lock from whoever holds it without telling them, as when a lease runs out. The
// next claim succeeds, and fences the old owner.
func (s *Store) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holder = nil
}

// locked runs f on the data, unless the handle or the context has ended.
func (s *Store) locked(ctx context.Context, f func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return storage.ErrClosed
	}
	return f()
}

func (d *data) first(r storage.Range) (key string, ok bool) {
	d.rows.Ascend(r.Start, func(k string, _ []byte) bool {
		key, ok = k, k < r.End
		return false
	})
	return key, ok
}

func (d *data) inboxPending() bool {
	_, pending := d.first(storage.Prefix(storage.Inbox))
	return pending
}

func (d *data) currentHead() storage.Head {
	if d.inboxPending() {
		return storage.Head{Epoch: d.head.Epoch, Wake: storage.Busy}
	}
	return d.head
}

// Head implements [storage.Store].
func (s *Store) Head(ctx context.Context) (head storage.Head, err error) {
	err = s.locked(ctx, func() error {
		head = s.currentHead()
		return nil
	})
	return head, err
}

// Get implements [storage.Store].
func (s *Store) Get(ctx context.Context, key string) (value []byte, err error) {
	err = s.locked(ctx, func() error {
		stored, _ := s.rows.Get(key)
		value = bytes.Clone(stored)
		return nil
	})
	return value, err
}

// Scan implements [storage.Store].
func (s *Store) Scan(ctx context.Context, scan storage.Scan) (rows []storage.Row, more bool, err error) {
	size := 0
	visit := func(key string, value []byte) bool {
		if !scan.Contains(key) {
			return scan.Reverse && key == scan.End
		}
		if more = len(rows) >= scan.Limit || size >= storage.PageBytes; more {
			return false
		}
		rows = append(rows, storage.Row{Key: key, Value: bytes.Clone(value)})
		size += len(value)
		return true
	}
	err = s.locked(ctx, func() error {
		if scan.Reverse {
			s.rows.Descend(scan.End, visit)
		} else {
			s.rows.Ascend(scan.Start, visit)
		}
		return nil
	})
	return rows, more, err
}

// Claim implements [storage.Store].
func (s *Store) Claim(ctx context.Context, c storage.Claim) (head storage.Head, err error) {
	err = s.locked(ctx, func() error {
		if c.Renew && (s.head.Epoch == 0 || s.owner != c.Owner) {
			return storage.ErrFenced
		}
		if s.holder != nil && s.holder != s {
			return storage.ErrOwned
		}
		s.holder, s.owner = s, c.Owner
		s.head.Epoch++
		head = s.currentHead()
		return nil
	})
	return head, err
}

// Commit implements [storage.Store].
func (s *Store) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	if err := b.Check(); err != nil {
		return err
	}
	return s.locked(ctx, func() error {
		if epoch == 0 || epoch != s.head.Epoch {
			return storage.ErrFenced
		}
		for _, r := range b.Clears {
			for key, ok := s.first(r); ok; key, ok = s.first(r) {
				s.rows.Delete(key)
			}
		}
		for _, key := range b.Deletes {
			s.rows.Delete(key)
		}
		for _, row := range b.Puts {
			s.rows.Set(row.Key, bytes.Clone(row.Value))
		}
		s.head.Wake = b.Wake
		return nil
	})
}

// Post implements [storage.Store].
func (s *Store) Post(ctx context.Context, key string, value []byte) error {
	row := storage.Row{Key: storage.Inbox + key, Value: value}
	if err := row.Check(); err != nil {
		return err
	}
	return s.locked(ctx, func() error {
		if _, exists := s.rows.Get(row.Key); !exists {
			s.rows.Set(row.Key, bytes.Clone(value))
		}
		return nil
	})
}

// Release implements [storage.Store].
func (s *Store) Release(ctx context.Context, epoch storage.Epoch) error {
	return s.locked(ctx, func() error {
		if epoch == 0 || epoch != s.head.Epoch {
			return nil
		}
		if s.inboxPending() {
			return storage.ErrInboxPending
		}
		s.holder = nil
		return nil
	})
}

// Close ends this handle and frees its lock. The data stays for other handles.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.holder == s {
		s.holder = nil
	}
	return nil
}
