// Package storage is the one contract that every back end meets: an ordered map from ASCII keys to
// UTF-8 values, written in atomic batches by one owner at a time.
package storage

import (
	"context"
	"errors"
)

// Format is the version of what this release stores. A store of a later one is refused untouched.
const Format = 1

const (
	// MaxKey is the longest key. Keys are bytes from '!' to '}'; '~' is kept for the pieces of
	// split values and for ends of ranges.
	MaxKey = 1024
	// MaxValue is the longest value that a back end takes, well below Cloudflare's 2 MB row.
	// [Split] lifts the limit.
	MaxValue = 1 << 20
	// Inbox is the prefix of the keys that [Store.Post] writes. The owner reads and deletes them
	// like any others.
	Inbox = "inbox/"
)

var (
	// ErrOwned means that a live owner holds the store: its lock is taken or its lease is running.
	ErrOwned = errors.New("the space is open in another process")
	// ErrFenced means that another owner has claimed the store since. Nothing was written.
	ErrFenced = errors.New("another owner has taken over the space")
	// ErrNewerFormat means that a later release wrote the store.
	ErrNewerFormat = errors.New("the space was written by a newer version of Perdure")
	// ErrInboxPending means that the owner cannot let go, because the inbox holds something.
	ErrInboxPending = errors.New("the inbox is not empty")
	// ErrFull means that the disk or the quota is used up.
	ErrFull = errors.New("storage is full")
	// ErrDamaged means that what is stored is not what Perdure wrote.
	ErrDamaged = errors.New("the store is damaged")
)

// Epoch counts the claims of a store. Zero means that it was never claimed.
type Epoch int64

// Wake says when a space next needs a host: [Never], [Busy], [Held], or a time in Unix milliseconds.
type Wake int64

const (
	// Never means that nothing is due.
	Never Wake = 0
	// Busy means that work is running, so a space whose owner has died is due at once.
	Busy Wake = 1
	// Held means that a move holds the space still, so nothing is due. To a back end it is only a
	// time that never comes.
	Held Wake = 1 << 48
)

// Head is what a store knows about itself.
type Head struct {
	Epoch Epoch
	Wake  Wake
}

// Claim asks for ownership.
type Claim struct {
	// Owner is a random name that the claimant keeps for as long as it lives.
	Owner string
	// Renew makes the claim conditional: it fails with [ErrFenced] unless Owner made the last one.
	// After a commit of unknown outcome, this stops that commit from landing later.
	Renew bool
}

// Row is a key and its value.
type Row struct {
	Key   string
	Value []byte
}

// Range is the keys from Start up to but not including End.
type Range struct{ Start, End string }

// Prefix is the range of the keys that start with p.
func Prefix(p string) Range { return Range{p, p + "~"} }

// Contains reports whether key is in the range.
func (r Range) Contains(key string) bool { return r.Start <= key && key < r.End }

// Batch is one atomic change, applied in the order of its fields. No key is in Deletes or Puts
// twice, or in both. Applying a batch again gives the same state.
type Batch struct {
	Clears  []Range
	Deletes []string
	Puts    []Row
	// Wake replaces the wake time. A back end writes no row for one that did not change.
	Wake Wake
	// Scrub asks that what the batch removes be gone from free pages and logs too, where the back
	// end allows.
	Scrub bool
}

// Scan asks for one page of a range.
type Scan struct {
	Range
	Reverse bool
	// Limit is the most rows to return, and is positive.
	Limit int
}

// PageBytes is the size at which a back end ends a page early, so that a scan's memory is bounded.
const PageBytes = 1 << 20

// Store is one space's storage. Its methods are safe for concurrent use. Values passed in are not
// changed or kept, and values returned belong to the caller.
type Store interface {
	// Head, like Get and Scan, claims nothing and writes nothing, even in a store that does not
	// exist yet. It fails with [ErrNewerFormat], as do Claim and Post.
	Head(ctx context.Context) (Head, error)
	// Get returns the value of key, or nil if there is none. Values are never empty.
	Get(ctx context.Context, key string) ([]byte, error)
	// Scan returns rows in key order. It may stop short of the limit once the values reach
	// [PageBytes]; more is false only if the range holds nothing further.
	Scan(ctx context.Context, s Scan) (rows []Row, more bool, err error)
	// Claim makes the caller the owner under a new epoch, or fails with [ErrOwned] or [ErrFenced].
	Claim(ctx context.Context, c Claim) (Head, error)
	// Commit applies the batch durably, or fails with [ErrFenced] if the epoch is not the latest.
	// After any other error the batch may have landed, or may land until the next claim.
	Commit(ctx context.Context, epoch Epoch, b *Batch) error
	// Post stores value under Inbox+key unless that key is there, and marks the space due until
	// the inbox is empty again. It needs no ownership.
	Post(ctx context.Context, key string, value []byte) error
	// Release gives up ownership, or fails with [ErrInboxPending]. A stale epoch is no error.
	Release(ctx context.Context, epoch Epoch) error
	// Close frees the handle and any local lock. It writes nothing.
	Close() error
}
