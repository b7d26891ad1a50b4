//go:build !wasip1

package runner

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/files"
	"github.com/perdure/perdure/runner/internal/disk"
	"github.com/perdure/perdure/runner/internal/journal"
	"github.com/perdure/perdure/runner/internal/record"
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// change applies a write or an edit: the new content goes to a temporary file, the journal says
// so, and a rename puts it in place.
func (o *operation) change(ctx context.Context) error {
	lock, err := o.runner.journal.Lock(ctx, "folder-"+digest(o.runner.workspaceFolder(o.Workspace)))
	if err != nil {
		return unavailable(err)
	}
	defer journal.Release(lock)
	w, err := o.runner.openWorkspace(o.Workspace)
	if err != nil {
		return unavailable(err)
	}
	defer w.close()
	c := w.Prepare(o.args)
	if c.Result.Failed {
		return o.conclude(c.Result)
	}
	target, err := w.disk.Target(c.Path)
	if err != nil {
		return o.conclude(files.Failure(c.Path, err))
	}
	folder, _ := path.Split(target)
	progress := record.Change{Path: target, Temp: folder + ".perdure-" + o.marker() + ".tmp"}
	if err := o.record.Add(record.State{Change: &progress}); err != nil {
		return unavailable(err)
	}
	if err := w.disk.Stage(progress.Temp, target, c.New); err != nil {
		_ = w.disk.Remove(progress.Temp) // it may never have been made
		return o.conclude(files.Failure(c.Path, err))
	}
	if progress.Staged = &c.Result; c.Old != c.New {
		progress.Before = digest(c.Old)
	}
	if err := o.commit(record.State{Change: &progress}); err != nil {
		return errors.Join(err, o.unstage(w.disk, progress))
	}
	if err := w.disk.Rename(progress.Temp, target); err != nil {
		if err := o.unstage(w.disk, progress); err != nil {
			return err
		}
		return o.conclude(files.Failure(c.Path, err))
	}
	return o.landed(w.disk, progress)
}

// unstage takes back a change that did not land. The journal goes first, since while it says
// "staged" a missing temporary file means the opposite.
func (o *operation) unstage(d disk.Disk, progress record.Change) error {
	if state, err := o.record.Load(); err != nil {
		return unavailable(err)
	} else if state.Change.Staged != nil {
		if err := o.commit(record.State{Change: &record.Change{Path: progress.Path, Temp: progress.Temp}}); err != nil {
			return err
		}
	}
	_ = d.Remove(progress.Temp) // it may never have been made
	return nil
}

func (o *operation) landed(d disk.Disk, progress record.Change) error {
	if err := d.SyncName(progress.Path); err != nil {
		return unavailable(err)
	}
	_ = o.record.Add(record.State{Result: progress.Staged}) // without it, the same is worked out again
	err := o.load()
	o.state.Result = progress.Staged
	return err
}

// salvageChange settles a change whose runner died. It leaves no result if nothing landed.
func (o *operation) salvageChange() error {
	progress := *o.state.Change
	root, err := os.OpenRoot(o.runner.workspaceFolder(o.state.Workspace))
	switch {
	case errors.Is(err, fs.ErrNotExist) && progress.Staged == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w: the workspace vanished while %s was being changed", env.ErrUnknown, progress.Path)
	case err != nil:
		return unavailable(err)
	}
	d := disk.Disk{Root: root}
	defer func() { _ = d.Close() }()
	if _, err := d.Lstat(progress.Temp); progress.Staged == nil || err == nil {
		return o.unstage(d, progress)
	}
	// A command may have cleaned the temporary file away, or undone the change. The two look alike.
	if now, err := contentOf(d, progress.Path); err != nil || digest(now) == progress.Before {
		return fmt.Errorf("%w: the runner died while changing %s, which does not show the change now", env.ErrUnknown, progress.Path)
	}
	return o.landed(d, progress)
}

func contentOf(d disk.Disk, name string) (string, error) {
	file, err := d.Open(name)
	if err != nil {
		return "", err
	}
	data, err := io.ReadAll(io.LimitReader(file, files.MaxFile+1))
	return string(data), errors.Join(err, file.Close())
}
