//go:build unix

package disk

import (
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/perdure/perdure/internal/files"
)

const (
	openWithoutWaiting = unix.O_NONBLOCK | unix.O_NOCTTY
	openFolderOnly     = unix.O_DIRECTORY
)

// Folder opens a folder.
func (d Disk) Folder(name string) (files.Folder, error) {
	file, err := d.OpenFile(name, os.O_RDONLY|openFolderOnly, 0)
	if err != nil {
		return nil, explain(err)
	}
	return folder{file}, nil
}

// folder goes to the kernel directly, which halves the system calls that a search spends on a file.
type folder struct{ *os.File }

func (f folder) Entries() ([]files.Entry, error) {
	// A file opened through a root would stat each entry, though the listing already has its type.
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	plain := os.NewFile(uintptr(fd), f.Name())
	defer func() { _ = plain.Close() }()
	return entries(plain)
}

func (f folder) Open(name string) (io.ReadCloser, error) {
	fd, err := unix.Openat(int(f.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|openWithoutWaiting, 0)
	if err != nil {
		return nil, err
	}
	return descriptor(fd), nil
}

type descriptor int

func (d descriptor) Read(b []byte) (int, error) {
	n, err := unix.Read(int(d), b)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (d descriptor) Close() error { return unix.Close(int(d)) }

func keepOwner(file *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = file.Chown(int(stat.Uid), int(stat.Gid)) // only root may give a file away
	}
}
