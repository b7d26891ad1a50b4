package d1

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/perdure/perdure/storage"
)

// maxSpaceName bounds a space's name, which is part of each of its keys.
const maxSpaceName = 256

// SharedOptions configures one space's store in a shared database.
type SharedOptions struct {
	// Space is the space's name: up to 256 bytes of UTF-8 with no control character.
	Space string
	// Lease is how long the space stays an owner's after its last sign of life; 30 s if zero.
	Lease time.Duration
	// Poll is how often [SharedStore.Keep] looks at the inbox; 1 s if zero.
	Poll time.Duration
	// MaxQueries is how many queries the handle may make; 1,000 if zero, which is what a paid
	// Worker's invocation gets. The free plan gives 50.
	MaxQueries int
}

// SharedStore is one space's slice of a database that holds many, as on D1. Ownership is a lease,
// which decides only who should work; the fence on each commit decides who may write.
type SharedStore struct {
	*table
	space       string
	lease, poll time.Duration
	budget      *budget
	// leaseEnd is zero when this handle is not the owner, and heard is when a claim or commit last
	// looked at the inbox. Both are Unix milliseconds, guarded by table.writing.
	leaseEnd, heard int64
	// posted is signalled when a commit finds the inbox not empty.
	posted chan struct{}
}

// Shared returns a handle on one space, to be used for one invocation of a Worker.
func Shared(exec Executor, o SharedOptions) (*SharedStore, error) {
	if o.Space == "" || len(o.Space) > maxSpaceName || !utf8.ValidString(o.Space) || strings.ContainsFunc(o.Space, unicode.IsControl) {
		return nil, fmt.Errorf("a space's name must be 1 to %d bytes of UTF-8 with no control character, not %.80q", maxSpaceName, o.Space)
	}
	b := newBudget(exec, cmp.Or(o.MaxQueries, 1000))
	lease := cmp.Or(o.Lease, 30*time.Second)
	return &SharedStore{
		table: newTable(b, spaceRows+o.Space+"\t", billed), space: o.Space, budget: b,
		lease: lease, poll: min(cmp.Or(o.Poll, time.Second), lease/4), posted: make(chan struct{}, 1),
	}, nil
}

// QueriesLeft says how many more queries the handle may make. A host stops the work and releases
// the space before they run out, and the next invocation carries on.
func (s *SharedStore) QueriesLeft() int { return int(s.budget.left.Load()) }

// Scan implements [storage.Store].
func (s *SharedStore) Scan(ctx context.Context, scan storage.Scan) ([]storage.Row, bool, error) {
	order := "ASC"
	if scan.Reverse {
		order = "DESC"
	}
	start, end := s.bounds(scan.Range)
	return s.page(ctx, statement(sqlSizedScan(order), start, end, int64(scan.Limit), int64(storage.PageBytes)), scan.Limit)
}

// Claim implements [storage.Store].
func (s *SharedStore) Claim(ctx context.Context, c storage.Claim) (storage.Head, error) {
	if err := s.lock(ctx); err != nil {
		return storage.Head{}, err
	}
	defer s.unlock()
	now := time.Now().UnixMilli()
	h, err := s.claim(repeatable(ctx), c, now, now+s.lease.Milliseconds())
	if err == nil {
		s.leaseEnd = now + s.lease.Milliseconds()
		s.heard = now
	}
	return h, err
}

// renewal returns the statement that extends the lease, once half of it has run.
func (s *SharedStore) renewal(now int64) (statements []Statement, leaseEnd int64) {
	if s.leaseEnd == 0 || s.leaseEnd-now > s.lease.Milliseconds()/2 {
		return nil, s.leaseEnd
	}
	leaseEnd = now + s.lease.Milliseconds()
	return []Statement{statement(sqlRenew, leaseEnd, s.prefix, int64(s.epoch))}, leaseEnd
}

// Commit implements [storage.Store]. In the same query it renews the lease when that is due, and
// looks at the inbox.
func (s *SharedStore) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	now := time.Now().UnixMilli()
	also, leaseEnd := s.renewal(now)
	if b.Wake != storage.Never && s.changesWake(epoch, b) {
		also = append(also, s.markPending())
	}
	cells, err := s.commit(ctx, epoch, b, append(also, s.selectHead())...)
	if err != nil {
		return err
	}
	s.leaseEnd = leaseEnd
	s.heard = now
	h, err := parseHead(cells)
	if h.inbox {
		select {
		case s.posted <- struct{}{}:
		default:
		}
	}
	return err
}

// Post implements [storage.Store].
func (s *SharedStore) Post(ctx context.Context, key string, value []byte) error {
	return s.post(repeatable(ctx), key, value, s.markPending())
}

// Release implements [storage.Store]. It may use the queries that other calls must leave.
func (s *SharedStore) Release(ctx context.Context, epoch storage.Epoch) error {
	if err := s.lock(ctx); err != nil {
		return err
	}
	defer s.unlock()
	start, end := s.bounds(storage.Prefix(storage.Inbox))
	h, err := s.change(parting(ctx), statement(sqlRelease, s.prefix, int64(epoch), start, end))
	switch {
	case err != nil:
		return err
	case h.holdsBack(epoch):
		return storage.ErrInboxPending
	case epoch == s.epoch:
		s.leaseEnd = 0
	}
	return nil
}

// Keep holds the lease for as long as ctx lives, and calls onInbox whenever the inbox is found not
// empty. Run it while work is live. It makes a query only when no commit has made one for
// [SharedOptions.Poll]. It returns [storage.ErrFenced] if another owner has taken over, and
// [ErrQueryLimit] or the database's error if the lease could not be kept.
func (s *SharedStore) Keep(ctx context.Context, onInbox func()) error {
	tick := time.NewTicker(s.poll)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.posted:
			onInbox()
		case <-tick.C:
			inbox, err := s.tend(ctx)
			if err != nil {
				return err
			}
			if inbox {
				onInbox()
			}
		}
	}
}

func (s *SharedStore) tend(ctx context.Context) (inbox bool, err error) {
	if err := s.lock(ctx); err != nil {
		return false, err
	}
	defer s.unlock()
	now := time.Now().UnixMilli()
	renew, leaseEnd := s.renewal(now)
	if s.leaseEnd == 0 || renew == nil && now-s.heard < s.poll.Milliseconds() {
		return false, nil
	}
	h, err := s.change(repeatable(ctx), renew...)
	if transient(err) && now < s.leaseEnd {
		return false, nil // the next tick tries again
	}
	if err != nil {
		return false, err
	}
	if h.Epoch != s.epoch {
		return false, storage.ErrFenced
	}
	s.leaseEnd = leaseEnd
	return h.inbox, nil
}
