//go:build !wasip1

// Package disk is a workspace folder as the file tools see it. Every path goes through [os.Root],
// so no link leads outside, even one that a running command swaps in.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/perdure/perdure/internal/files"
	"github.com/perdure/perdure/runner/internal/record"
)

const maxLinks = 40

// Disk is an open workspace folder.
type Disk struct{ *os.Root }

// Open opens a regular file.
func (d Disk) Open(name string) (io.ReadCloser, error) {
	// Looking first keeps devices from being opened at all; the second look closes the race.
	if err := regular(d.Stat(name)); err != nil {
		return nil, err
	}
	file, err := d.OpenFile(name, os.O_RDONLY|openWithoutWaiting, 0)
	if err != nil {
		return nil, explain(err)
	}
	if err := regular(file.Stat()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func regular(info fs.FileInfo, err error) error {
	switch {
	case err != nil:
		return explain(err)
	case info.IsDir():
		return files.ErrFolder
	case !info.Mode().IsRegular():
		return files.ErrSpecial
	}
	return nil
}

func explain(err error) error {
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		return files.ErrNotFolder
	case err != nil && strings.HasSuffix(err.Error(), "path escapes from parent"): // os does not export it
		return files.ErrOutside
	}
	return err
}

func entries(folder *os.File) ([]files.Entry, error) {
	list, err := folder.ReadDir(0)
	entries := make([]files.Entry, len(list))
	for i, entry := range list {
		entries[i] = files.Entry{Name: entry.Name(), Type: entry.Type()}
	}
	return entries, err
}

// Target follows links in the last part of a path, so that a change replaces the file and not the link.
func (d Disk) Target(name string) (string, error) {
	for range maxLinks {
		to, err := d.Readlink(name)
		if err != nil {
			return name, nil
		}
		if path.IsAbs(to) {
			return "", files.ErrOutside
		}
		folder, _ := path.Split(name)
		name = folder + to // not cleaned: ".." after a link is for the root to resolve
	}
	return "", syscall.ELOOP
}

// Stage writes content to temp, durably, ready to take the place of target with its mode and owner.
func (d Disk) Stage(temp, target, content string) error {
	if folder, _ := path.Split(temp); folder != "" {
		if err := d.MkdirAll(folder, 0o777); err != nil {
			return explain(err)
		}
	}
	old, statErr := d.Stat(target)
	mode := fs.FileMode(0o666)
	if statErr == nil {
		mode = 0o600 // nobody else reads the new content until it has the old mode
	}
	file, err := d.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return explain(err)
	}
	if _, err = file.WriteString(content); err == nil && statErr == nil {
		keepOwner(file, old)
		err = file.Chmod(old.Mode().Perm())
	}
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return d.SyncName(temp)
}

// SyncName makes durable that a name exists, or that it does not.
func (d Disk) SyncName(name string) error {
	parent, _ := path.Split(name)
	folder, err := d.OpenFile(parent+".", os.O_RDONLY|openFolderOnly, 0)
	if err != nil {
		return err
	}
	return errors.Join(record.SyncFolder(folder), folder.Close())
}
