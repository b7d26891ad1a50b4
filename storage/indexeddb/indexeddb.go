// Package indexeddb keeps a space in a browser's IndexedDB database, through a port of the host.
//
// The host decides which tab drives, with a Web Lock, so every claim succeeds. A tab that has lost
// its lock may still be running: a claim closes its connection, and its first write on a new one
// checks the epoch inside its own transaction.
package indexeddb

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage"
)

// The store's own rows sort before every key that the contract allows.
const (
	formatKey = "\x01format"
	epochKey  = "\x01epoch"
	ownerKey  = "\x01owner"
	wakeKey   = "\x01wake"
	firstKey  = " "
)

// Options configure a store.
type Options struct {
	// Relaxed does not wait for the disk. A commit still survives a killed browser, but the last
	// ones may be lost if the machine loses power.
	Relaxed bool
}

// New returns a handle on the database behind port.
func New(port Port, o Options) storage.Store {
	s := &store{port: port, writeMode: modeStrict}
	if o.Relaxed {
		s.writeMode = modeRelaxed
	}
	return s
}

type store struct {
	port      Port
	writeMode byte
	closed    atomic.Bool

	// writing guards written, the wake time that is known to be stored and the epoch that stored it.
	writing sync.Mutex
	written storage.Head
	// owner made this handle's last claim, which gave the epoch claimed. writing guards both.
	owner   string
	claimed storage.Epoch
}

// state is the store's own rows.
type state struct {
	storage.Head
	owner        string
	inboxPending bool
}

func (s state) head() storage.Head {
	if s.inboxPending {
		s.Wake = storage.Busy
	}
	return s.Head
}

// number is the stored form of n. Zero is stored as no row.
func number[T ~int | ~int64](n T) []byte {
	if n == 0 {
		return nil
	}
	return strconv.AppendInt(nil, int64(n), 10)
}

func (s *store) run(ctx context.Context, t transaction) (*abi.Reader, error) {
	if s.closed.Load() {
		return nil, storage.ErrClosed
	}
	reply, err := s.port(ctx, t)
	return &abi.Reader{Rest: reply}, classify(err)
}

func (s *store) state(ctx context.Context) (st state, err error) {
	r, err := s.run(ctx, transaction{modeRead}.
		scan(storage.Scan{Range: storage.Range{End: firstKey}, Limit: 16}).
		scan(storage.Scan{Range: storage.Prefix(storage.Inbox), Limit: 1}))
	if err != nil {
		return st, err
	}
	own, _ := readPage(r)
	inbox, _ := readPage(r)
	st.inboxPending = len(inbox) > 0
	var damaged error
	for _, row := range own {
		n, err := strconv.ParseInt(string(row.Value), 10, 64)
		switch row.Key {
		case ownerKey:
			st.owner, err = string(row.Value), nil
		case epochKey:
			st.Epoch = storage.Epoch(n)
		case wakeKey:
			st.Wake = storage.Wake(n)
		case formatKey:
			if n > storage.Format {
				return state{}, storage.ErrNewerFormat
			}
		}
		if err != nil {
			damaged = fmt.Errorf("%w: the row %q holds %.40q", storage.ErrDamaged, row.Key, row.Value)
		}
	}
	return st, errors.Join(damaged, r.Err())
}

func (s *store) Head(ctx context.Context) (storage.Head, error) {
	st, err := s.state(ctx)
	return st.head(), err
}

func (s *store) Get(ctx context.Context, key string) ([]byte, error) {
	r, err := s.run(ctx, transaction{modeRead}.keyed(opGet, key))
	if err != nil {
		return nil, err
	}
	if value := r.Bytes(); len(value) > 0 && key >= firstKey {
		return value, r.Err()
	}
	return nil, r.Err()
}

func (s *store) Scan(ctx context.Context, scan storage.Scan) ([]storage.Row, bool, error) {
	scan.Start = max(scan.Start, firstKey)
	t := transaction{modeRead}
	if scan.Start >= scan.End { // IndexedDB refuses an empty range
		_, err := s.run(ctx, t)
		return nil, false, err
	}
	r, err := s.run(ctx, t.scan(scan))
	if err != nil {
		return nil, false, err
	}
	rows, more := readPage(r)
	return rows, more, r.Err()
}

func (s *store) Claim(ctx context.Context, c storage.Claim) (storage.Head, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	before, err := s.state(ctx)
	if err != nil {
		return storage.Head{}, err
	}
	if c.Renew && (before.Epoch == 0 || before.owner != c.Owner) {
		return storage.Head{}, storage.ErrFenced
	}
	_, err = s.run(ctx, transaction{modeAlone}.expect(epochKey, number(before.Epoch)).
		put(formatKey, number(storage.Format)).put(epochKey, number(before.Epoch+1)).put(ownerKey, []byte(c.Owner)))
	if errors.Is(err, errUnexpected) {
		err = storage.ErrFenced
	}
	if err != nil {
		return storage.Head{}, err
	}
	// The old owner may have committed between the read and the claim.
	after, err := s.state(ctx)
	if err == nil && after.Epoch != before.Epoch+1 {
		return storage.Head{}, storage.ErrFenced
	}
	s.written, s.owner, s.claimed = after.Head, c.Owner, before.Epoch+1
	return after.head(), err
}

func (s *store) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	if err := b.Check(); err != nil {
		return err
	}
	if epoch == 0 {
		return storage.ErrFenced
	}
	size := 128
	for _, row := range b.Puts {
		size += 9 + len(row.Key) + len(row.Value)
	}

	s.writing.Lock()
	defer s.writing.Unlock()
	t := append(make(transaction, 0, size), s.writeMode).fence(epochKey, number(epoch))
	if epoch == s.claimed {
		// Epochs start again if the site's data is cleared.
		t = t.fence(ownerKey, []byte(s.owner))
	}
	for _, r := range b.Clears {
		if r.Start = max(r.Start, firstKey); r.Start < r.End {
			t = t.clear(r)
		}
	}
	for _, key := range b.Deletes {
		if key >= firstKey {
			t = t.keyed(opDelete, key)
		}
	}
	for _, row := range b.Puts {
		t = t.put(row.Key, row.Value)
	}
	next := storage.Head{Epoch: epoch, Wake: b.Wake}
	if next != s.written {
		if b.Wake == storage.Never {
			t = t.keyed(opDelete, wakeKey)
		} else {
			t = t.put(wakeKey, number(b.Wake))
		}
	}
	_, err := s.run(ctx, t)
	if s.written = next; err != nil {
		s.written = storage.Head{}
	}
	if errors.Is(err, errUnexpected) {
		return storage.ErrFenced
	}
	return err
}

func (s *store) Post(ctx context.Context, key string, value []byte) error {
	row := storage.Row{Key: storage.Inbox + key, Value: value}
	if err := row.Check(); err != nil {
		return err
	}
	if _, err := s.state(ctx); err != nil {
		return err
	}
	_, err := s.run(ctx, transaction{s.writeMode}.expect(row.Key, nil).put(formatKey, number(storage.Format)).put(row.Key, value))
	if errors.Is(err, errUnexpected) {
		return nil
	}
	return err
}

func (s *store) Release(ctx context.Context, epoch storage.Epoch) error {
	st, err := s.state(ctx)
	if err == nil && epoch != 0 && epoch == st.Epoch && st.inboxPending {
		return storage.ErrInboxPending
	}
	return err
}

func (s *store) Close() error {
	s.closed.Store(true)
	return nil
}
