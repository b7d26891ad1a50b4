//go:build unix

package record

import (
	"os"
	"syscall"
)

// TryLock takes a file's exclusive lock if it is free. The lock belongs to the open file: a child
// process inherits it, and it ends when the last holder closes the file or dies.
func TryLock(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == syscall.EWOULDBLOCK || err == syscall.EINTR {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}

// Unlock gives the lock up for every process that shares the open file.
func Unlock(file *os.File) { _ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }

// SyncFolder makes the names in an open folder durable.
func SyncFolder(folder *os.File) error {
	// Some network and container file systems cannot, and keep names by their own means.
	if err := syscall.Fsync(int(folder.Fd())); err != syscall.EINVAL && err != syscall.ENOTSUP {
		return os.NewSyscallError("fsync", err)
	}
	return nil
}
