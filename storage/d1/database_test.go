//go:build !wasip1

package d1_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/sqlitefile"
	"github.com/perdure/perdure/storage/d1"
)

// database is real SQLite under the limits that Cloudflare enforces in production and a local
// workerd does not.
type database struct {
	file *sqlitefile.File
	// cursorless returns whole results, as D1 does.
	cursorless bool

	mu      sync.Mutex
	queries []*d1.Query
	// failures are given to the next queries, each after it has run.
	failures []error
}

func newDatabase(t *testing.T, cursorless bool) *database {
	path := filepath.Join(t.TempDir(), "d1.db")
	file, err := sqlitefile.New(path)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, file.Close())
		checkFile(t, path)
	})
	file.Confine = func(c *sqlite3.Conn) error {
		c.Limit(sqlite3.LIMIT_LENGTH, 2_000_000)
		c.Limit(sqlite3.LIMIT_SQL_LENGTH, 100_000)
		c.Limit(sqlite3.LIMIT_VARIABLE_NUMBER, 100)
		c.Limit(sqlite3.LIMIT_COMPOUND_SELECT, 5)
		c.Limit(sqlite3.LIMIT_EXPR_DEPTH, 100)
		return errors.Join(c.Exec("PRAGMA synchronous=OFF; PRAGMA journal_mode=MEMORY"),
			c.SetAuthorizer(func(action sqlite3.AuthorizerActionCode, _, _, _, _ string) sqlite3.AuthorizerReturnCode {
				if action == sqlite3.AUTH_PRAGMA || action == sqlite3.AUTH_SAVEPOINT {
					return sqlite3.AUTH_DENY
				}
				return sqlite3.AUTH_OK
			}))
	}
	return &database{file: file, cursorless: cursorless}
}

// checkFile has a connection of its own, since Cloudflare allows no PRAGMA.
func checkFile(t *testing.T, path string) {
	conn, err := sqlite3.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	check, _, err := conn.Prepare("PRAGMA integrity_check")
	require.NoError(t, err)
	defer func() { require.NoError(t, check.Close()) }()
	require.True(t, check.Step(), check.Err())
	require.Equal(t, "ok", check.ColumnText(0))
}

func (d *database) Exec(ctx context.Context, q *d1.Query) ([][]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queries = append(d.queries, q)
	sent := *q
	if d.cursorless {
		sent.MaxBytes = 0
	}
	cells, err := d.file.Exec(ctx, &sent)
	if len(d.failures) > 0 {
		cells, err, d.failures = nil, d.failures[0], d.failures[1:]
	}
	return cells, err
}

func (d *database) sql(t *testing.T, format string, args ...any) [][]byte {
	cells, err := d.file.Exec(t.Context(), &d1.Query{Write: true, Statements: []d1.Statement{{SQL: fmt.Sprintf(format, args...)}}})
	require.NoError(t, err)
	return cells
}

type cost struct{ queries, statements, rows int }

// cost says what f spent.
func (d *database) cost(t *testing.T, f func()) cost {
	changes := func() int {
		n, err := strconv.Atoi(string(d.sql(t, "SELECT total_changes()")[0]))
		require.NoError(t, err)
		return n
	}
	before := changes()
	d.mu.Lock()
	d.queries = nil
	d.mu.Unlock()
	f()
	d.mu.Lock()
	defer d.mu.Unlock()
	c := cost{queries: len(d.queries), rows: changes() - before}
	for _, q := range d.queries {
		c.statements += len(q.Statements)
	}
	return c
}
