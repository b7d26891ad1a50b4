//go:build !wasip1

package journal

import (
	"context"
	"errors"
	"os"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner/internal/record"
)

// ErrFull means that the journal holds as many operations as it may.
var ErrFull = errors.New("the journal is full")

// Create opens an operation's record, which it creates unless the journal holds limit of them.
//
// The length of the lock "tally", which takes no disk space, is never below the number of records.
// Removals do not lower it, so the records are counted when it reaches the limit. It is not
// synced: a process passes recount the first time, in case the machine has crashed.
func (j Journal) Create(ctx context.Context, id env.ID, limit int, recount bool) (record.Record, error) {
	tally, err := j.Lock(ctx, "tally")
	if err != nil {
		return record.Record{}, err
	}
	defer Release(tally)
	info, err := tally.Stat()
	if err != nil {
		return record.Record{}, err
	}
	n := info.Size()
	if recount || n >= int64(limit) {
		ids, err := j.List()
		if err != nil {
			return record.Record{}, err
		}
		n = int64(len(ids))
	}
	if n >= int64(limit) {
		return record.Record{}, ErrFull
	}
	if err := tally.Truncate(n + 1); err != nil {
		return record.Record{}, err
	}
	return j.Open(id, os.O_CREATE)
}
