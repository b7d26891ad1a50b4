//go:build !wasip1

// Package journal is the folder in which a runner remembers operations. Any number of processes
// may use one journal at once: all that they share is guarded by file locks.
//
//	journal.json          the format and the journal's random identity
//	ops/NONCE.SEQ.SUB     an operation's record, and beside it, as NAME.out, its first output
//	marks/XX              low-water marks, spread over 256 files
//	locks/                a lock for each running command and workspace folder, and the tally of records
//	private/WORKSPACE/    the home and temporary folders of a workspace's commands
package journal

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner/internal/record"
)

const (
	format       = 1
	outputSuffix = ".out"
)

// Journal is a journal's folder.
type Journal struct{ Dir string }

type header struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

// Identity returns the journal's identity, and creates the journal if there is none. It looks
// every time, since a journal that was deleted must not come back under its old identity.
func (j Journal) Identity() (string, error) {
	path := filepath.Join(j.Dir, "journal.json")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := j.create(path); err != nil {
			return "", fmt.Errorf("cannot create the journal: %w", err)
		}
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return "", err
	}
	var h header
	if json.Unmarshal(data, &h) != nil || h.Format < 1 || h.Format == format && h.ID == "" {
		return "", fmt.Errorf("%s is damaged", path)
	}
	if h.Format > format {
		return "", fmt.Errorf("the journal in %s has format %d, and this version reads only %d: use a newer version", j.Dir, h.Format, format)
	}
	return h.ID, nil
}

func (j Journal) create(path string) error {
	for _, name := range []string{"ops", "marks", "locks"} {
		if err := os.MkdirAll(filepath.Join(j.Dir, name), 0o700); err != nil {
			return err
		}
	}
	lock, err := j.Lock(context.Background(), "create")
	if err != nil {
		return err
	}
	defer Release(lock)
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	temp, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	err = json.NewEncoder(temp).Encode(header{format, strings.ToLower(rand.Text())})
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	return j.sync(".")
}

func (j Journal) sync(folder string) error {
	file, err := os.Open(filepath.Join(j.Dir, folder))
	if err != nil {
		return err
	}
	return errors.Join(record.SyncFolder(file), file.Close())
}

// Name is the name of an operation's record.
func Name(id env.ID) string { return fmt.Sprintf("%s.%d.%d", id.Nonce, id.Seq, id.Sub) }

func (j Journal) path(id env.ID) string { return filepath.Join(j.Dir, "ops", Name(id)) }

// Open opens an operation's record, without its lock. The flag is zero or [os.O_CREATE].
func (j Journal) Open(id env.ID, flag int) (record.Record, error) {
	file, err := os.OpenFile(j.path(id), os.O_RDWR|os.O_APPEND|flag, 0o600)
	return record.Record{File: file}, err
}

// Output opens the file that holds the start of a command's output, for watching it live.
func (j Journal) Output(id env.ID, flag int) (*os.File, error) {
	return os.OpenFile(j.path(id)+outputSuffix, flag, 0o600)
}

// SyncNames makes the existence of every record durable.
func (j Journal) SyncNames() error { return j.sync("ops") }

// Remove forgets an operation.
func (j Journal) Remove(id env.ID) error {
	for _, path := range []string{j.path(id) + outputSuffix, j.path(id)} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// List returns the operations that have a record.
func (j Journal) List() ([]env.ID, error) {
	folder, err := os.Open(filepath.Join(j.Dir, "ops"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	names, err := folder.Readdirnames(0)
	var ids []env.ID
	for _, name := range names {
		nonce, rest, _ := strings.Cut(name, ".")
		seqText, subText, _ := strings.Cut(rest, ".")
		seq, seqErr := strconv.ParseInt(seqText, 10, 64)
		if sub, subErr := strconv.Atoi(subText); seqErr == nil && subErr == nil {
			ids = append(ids, env.ID{Nonce: nonce, Seq: seq, Sub: sub})
		}
	}
	return ids, err
}

// Private returns the folder for the home and temporary files of a workspace's commands.
func (j Journal) Private(workspace string) string { return filepath.Join(j.Dir, "private", workspace) }

func (j Journal) openLock(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(j.Dir, "locks", name), os.O_RDWR|os.O_CREATE, 0o600)
}

// Slot takes one of limit locks, which a command holds while it runs. It returns nil if none is free.
func (j Journal) Slot(limit int) (*os.File, error) {
	for n := range limit {
		file, err := j.openLock("command-" + strconv.Itoa(n))
		if err != nil {
			return nil, err
		}
		locked, err := record.TryLock(file)
		if locked {
			return file, nil
		}
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// Lock waits for the lock of that name.
func (j Journal) Lock(ctx context.Context, name string) (*os.File, error) {
	file, err := j.openLock(name)
	if err != nil {
		return nil, err
	}
	return file, await(ctx, file)
}

// await waits for a file's lock, and closes the file if it fails.
func await(ctx context.Context, file *os.File) error {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		locked, err := record.TryLock(file)
		if locked {
			return nil
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			_ = file.Close()
			return err
		}
		time.Sleep(pause)
	}
}

// Release unlocks and closes a file. Closing alone would leave the lock with any child process
// that is just being started.
func Release(file *os.File) {
	record.Unlock(file)
	_ = file.Close()
}
