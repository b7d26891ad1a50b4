package d1

import (
	"context"
	"errors"
	"time"

	"github.com/perdure/perdure/storage"
)

// In a shared database, a space's keys start with spaceRows, its name and a tab. A space that has
// a wake time or a posted message also has a row under pendingRows, so that the cron trigger reads
// only those, however many spaces lie idle.
const (
	spaceRows   = "s/"
	pendingRows = "p/"

	fromPending = ` FROM perdure d LEFT JOIN perdure h ON h.k='` + spaceRows + `'||d.v||char(9)` +
		` WHERE d.k>='` + pendingRows + `' AND d.k<'p0' AND ifnull(h.lease,0)<=? AND ifnull(h.format,0)<=?`
	hasPosts = `EXISTS(SELECT 1 FROM perdure i WHERE i.k>='` + spaceRows + `'||d.v||char(9)||'` + storage.Inbox + `'` +
		` AND i.k<'` + spaceRows + `'||d.v||char(9)||'` + storage.Inbox + `~')`

	sqlForgetIdle = `DELETE FROM perdure WHERE k IN(SELECT d.k` + fromPending + ` AND ifnull(h.wake,0)=0 AND NOT ` + hasPosts + `)`
	// A claim moves the lease forward, so a space that keeps failing goes to the back of the line.
	sqlDue = `SELECT d.v` + fromPending + ` AND (h.wake BETWEEN 1 AND ? OR ` + hasPosts + `)` +
		` ORDER BY max(ifnull(h.lease,0),ifnull(h.wake,0)), d.k LIMIT ?`
)

func (s *SharedStore) markPending() Statement { return s.putIfAbsent(pendingRows+s.space, s.space) }

// Due names up to limit spaces of a shared database that need an owner and have none: their wake
// time has come, their inbox holds something, or their owner died at work. Those that have waited
// longest come first. It is one query, and is what a cron trigger calls.
func Due(ctx context.Context, exec Executor, limit int) ([]string, error) {
	now := time.Now().UnixMilli()
	cells, err := newBudget(exec, maxAttempts).Exec(parting(ctx), &Query{Write: true, Statements: []Statement{
		statement(sqlForgetIdle, now, int64(storage.Format)),
		statement(sqlDue, now, int64(storage.Format), now, int64(limit)),
	}})
	if err = classify(err); err != nil && !errors.Is(err, errNoTable) {
		return nil, err
	}
	spaces := make([]string, len(cells))
	for i, cell := range cells {
		spaces[i] = string(cell)
	}
	return spaces, nil
}
