// Package d1 is Perdure's SQL, written once for every SQLite there is: Cloudflare D1 ([Shared]),
// a Durable Object ([Object]), and a local file under Go or Node ([File]). A platform supplies an
// [Executor], which only runs statements.
package d1

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/perdure/perdure/storage"
)

// Statement is one SQL statement. Its text is one of a few dozen, so an executor should cache what
// it prepares. Parameters are anonymous, bound in order, and never more than 100.
type Statement struct {
	SQL string
	// Args holds int64, string and []byte values. Both of the last two are bound as TEXT.
	Args []any
}

// Query is one trip to the database.
type Query struct {
	// Statements run in order as one transaction, which any failure undoes. A lone statement is
	// atomic by itself, and in a file it must run with no BEGIN, since it may be a pragma.
	Statements []Statement
	// Write says that the query may write. In a file, it begins with BEGIN IMMEDIATE, and only such
	// a query creates the file; without the file, any other fails with "no such table".
	Write bool
	// MaxBytes, if positive, ends the result after the row that brings its cells to that many
	// bytes or more. D1 has no cursor and may ignore it.
	MaxBytes int
}

// Executor runs SQL on one database. It is safe for concurrent use.
type Executor interface {
	// Exec returns the cells of the last statement's rows, row after row, as text that the caller
	// then owns. No cell is NULL. An error carries the database's own message.
	Exec(ctx context.Context, q *Query) (cells [][]byte, err error)
}

// FileExecutor runs SQL on a local file, which it creates readable by its user alone.
type FileExecutor interface {
	Executor
	// Lock opens the SQLite database at the file's real path plus ".lock" and, without waiting,
	// runs "PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE" on it. It does nothing if the lock is held
	// already. If another holds it, the error says "database is locked".
	Lock(ctx context.Context) error
	// Unlock closes that database, if it is open.
	Unlock(ctx context.Context) error
}

// errNoTable means that nothing was ever written to the database.
var errNoTable = errors.New("no such table")

// classify turns a database's message, which is all that crosses from JavaScript, into the
// contract's errors.
func classify(err error) error {
	switch {
	case err == nil:
		return nil
	case mentions(err, "NOT NULL constraint failed: perdure.v"):
		return storage.ErrFenced
	case mentions(err, "no such table"):
		return errNoTable
	case mentions(err, "disk is full", "SQLITE_FULL", "Exceeded maximum DB size", "maximum account storage limit",
		"no space left on device", "disk quota exceeded"):
		return fmt.Errorf("%w: %w", storage.ErrFull, err)
	case mentions(err, "is malformed", "malformed database schema", "is not a database", "SQLITE_CORRUPT",
		"no such column", "has no column named"):
		return fmt.Errorf("%w: %w", storage.ErrDamaged, err)
	}
	return err
}

// transient reports whether Cloudflare advises trying again after err.
func transient(err error) bool {
	return err != nil && mentions(err, "Network connection lost", "reset because its code was updated",
		"caused object to be reset", "transient issue on remote node")
}

func mentions(err error, phrases ...string) bool {
	message := err.Error()
	for _, phrase := range phrases {
		if strings.Contains(message, phrase) {
			return true
		}
	}
	return false
}
