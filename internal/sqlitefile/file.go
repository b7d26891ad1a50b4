//go:build !wasip1

// Package sqlitefile runs storage/d1's SQL on a local file, for the native store and for the Go
// hosts of a Wasm module.
package sqlitefile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/perdure/perdure/storage"
)

// busyTimeout is how long a statement waits for another process's write.
const busyTimeout = 10 * time.Second

// ErrAbsent answers a read of a file that does not exist, in the words that storage/d1 expects.
var ErrAbsent = errors.New("no such table: the file does not exist")

// File is a d1.FileExecutor. It opens the database at its first use, and creates it only to write.
type File struct {
	path string
	// Confine, if set before the first use, is called on the new connection to restrict it.
	Confine func(*sqlite3.Conn) error

	mu       sync.Mutex
	closed   bool
	conn     *sqlite3.Conn
	prepared map[string]*sqlite3.Stmt
	lock     *sqlite3.Conn
	// indexHidden is set once the log's index exists and is closed to other users.
	indexHidden bool
}

// New returns the executor for path, and touches nothing.
func New(path string) (*File, error) {
	path, err := filepath.Abs(path)
	return &File{path: path, prepared: map[string]*sqlite3.Stmt{}}, err
}

// create makes an empty file for its user alone, unless one is there.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return f.Close()
}

// connect opens an existing file. The logs that SQLite puts beside it get the same permissions.
func connect(path string) (*sqlite3.Conn, error) {
	uri := url.URL{
		Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "modeof=" + strings.ReplaceAll(url.QueryEscape(path), "+", "%20"),
	}
	conn, err := sqlite3.OpenFlags(uri.String(), sqlite3.OPEN_READWRITE|sqlite3.OPEN_URI)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return conn, nil
}

func (f *File) open(write bool) error {
	if f.closed {
		return storage.ErrClosed
	}
	if f.conn != nil {
		return nil
	}
	if write {
		if err := create(f.path); err != nil {
			return err
		}
	} else if _, err := os.Stat(f.path); errors.Is(err, fs.ErrNotExist) {
		return ErrAbsent
	}
	conn, err := connect(f.path)
	if err != nil {
		return err
	}
	if err = conn.BusyTimeout(busyTimeout); err == nil && f.Confine != nil {
		err = f.Confine(conn)
	}
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	f.conn = conn
	return nil
}

// hideIndex covers the one file that the driver creates without regard to "modeof".
func (f *File) hideIndex() {
	f.indexHidden = !errors.Is(os.Chmod(f.conn.Filename("").String()+"-shm", 0o600), fs.ErrNotExist)
}

// Lock implements d1.FileExecutor.
func (f *File) Lock(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return storage.ErrClosed
	}
	if f.lock != nil {
		return nil
	}
	if err := create(f.path); err != nil {
		return err
	}
	// Two names of one file must lead to one lock.
	real, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return err
	}
	if err := create(real + ".lock"); err != nil {
		return err
	}
	conn, err := connect(real + ".lock")
	if err != nil {
		return err
	}
	// Two who ask in the same instant can each see the other's first step, and must not both give up.
	if err = conn.BusyTimeout(20 * time.Millisecond); err == nil {
		err = conn.Exec("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
	}
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	f.lock = conn
	return nil
}

// Unlock implements d1.FileExecutor.
func (f *File) Unlock(context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	lock := f.lock
	f.lock = nil
	return lock.Close()
}

// Close closes the database and frees the lock.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := errors.Join(f.forgetPrepared(), f.conn.Close(), f.lock.Close())
	f.closed, f.conn, f.lock = true, nil, nil
	return err
}
