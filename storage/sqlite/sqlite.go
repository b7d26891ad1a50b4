//go:build !wasip1

// Package sqlite keeps a space in a local SQLite file, without cgo. The Node host and the Go hosts
// of a Wasm module open the same file and honour the same lock.
package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"

	"github.com/perdure/perdure/internal/sqlitefile"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
)

// Options configures a [Store]. The zero value is the safest.
type Options struct {
	// Relaxed uses synchronous=NORMAL, not FULL. A commit is then about ten times faster and still
	// survives a killed process, but the last ones may be lost if the machine loses power.
	Relaxed bool
}

// Store is a [storage.Store] in a file.
type Store struct {
	storage.Store
	file *sqlitefile.File
}

// Open returns a handle on the store at path. The file and its folder are created, for this user
// alone, by the first claim or post. A file that is damaged or of a newer format is refused untouched.
func Open(path string, o Options) (*Store, error) {
	file, err := sqlitefile.New(path)
	if err != nil {
		return nil, err
	}
	s := &Store{Store: d1.File(file, d1.FileOptions(o)), file: file}
	if _, err := s.Head(context.Background()); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), s.Close())
	}
	return s, nil
}

// Check reads the whole file and reports, with [storage.ErrDamaged], any fault in its structure.
// It writes nothing and needs no ownership.
func (s *Store) Check(ctx context.Context) error {
	if _, err := s.Head(ctx); err != nil {
		return err
	}
	faults, err := s.file.Exec(ctx, &d1.Query{Statements: []d1.Statement{{SQL: "PRAGMA integrity_check(10)"}}})
	switch {
	case errors.Is(err, sqlitefile.ErrAbsent):
		return nil
	case errors.Is(err, sqlite3.CORRUPT):
		return fmt.Errorf("%w: %w", storage.ErrDamaged, err)
	case err != nil:
		return err
	case len(faults) != 1 || string(faults[0]) != "ok":
		return fmt.Errorf("%w: %s", storage.ErrDamaged, bytes.Join(faults, []byte("; ")))
	}
	return nil
}

// Close frees the lock and closes the file.
func (s *Store) Close() error { return errors.Join(s.Store.Close(), s.file.Close()) }
