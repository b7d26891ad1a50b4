//go:build !wasip1

package host

import (
	"context"
	"fmt"
	"regexp"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/perdure/perdure/internal/sqlitefile"
	"github.com/perdure/perdure/storage/d1"
	"github.com/perdure/perdure/storage/sqlite"
)

// maxResult is where the result of a module's query is cut off.
const maxResult = 64 << 20

// ownFileOnly matches the statements that cannot name another file, as ATTACH, VACUUM INTO and
// some pragmas can. The executor runs one statement for each text.
var ownFileOnly = regexp.MustCompile(`^(?:(?:SELECT|INSERT|UPDATE|DELETE|CREATE TABLE) |VACUUM$|` +
	`PRAGMA (?:synchronous|secure_delete|journal_size_limit|journal_mode|wal_checkpoint)[=(])`)

// database is a space's file as its module may use it.
type database struct {
	*sqlitefile.File
	in *instance
}

func (in *instance) openDatabase() (database, error) {
	file, err := sqlitefile.New(sqlite.PathIn(in.space.host.options.Dir, in.space.name))
	file.Confine = func(conn *sqlite3.Conn) error {
		conn.SetInterrupt(in.ctx)
		return nil
	}
	return database{file, in}, err
}

func (d database) Exec(ctx context.Context, q *d1.Query) (_ [][]byte, err error) {
	limit := d.in.space.host.options.MaxStep
	watchdog := time.AfterFunc(limit, func() { d.in.stop(fmt.Errorf("the agent's module was stopped: its SQL ran for over %v", limit)) })
	defer watchdog.Stop()
	for _, s := range q.Statements {
		if !ownFileOnly.MatchString(s.SQL) {
			return nil, fmt.Errorf("a module may not run %.60q", s.SQL)
		}
		if s.SQL == "VACUUM" { // takes as long as the file is large
			watchdog.Stop()
		}
	}
	if q.MaxBytes <= 0 || q.MaxBytes > maxResult {
		q.MaxBytes = maxResult
	}
	// The driver panics when SQLite uses up its 256 MiB, and the connection is of no use afterwards.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the agent's module was stopped: its SQL failed: %v", r)
			d.in.stop(err)
		}
	}()
	return d.File.Exec(ctx, q)
}
