package record

import (
	"os"

	"golang.org/x/sys/windows"
)

// Windows bars others from a locked range, so the lock is on a byte that no file reaches.
func farByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

// TryLock takes a file's exclusive lock if it is free. The lock ends when the file is closed.
func TryLock(file *os.File) (bool, error) {
	const flags = windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY
	err := windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, farByte())
	if err == windows.ERROR_LOCK_VIOLATION {
		return false, nil
	}
	return err == nil, os.NewSyscallError("LockFileEx", err)
}

// Unlock gives the lock up.
func Unlock(file *os.File) { _ = windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, farByte()) }

// SyncFolder does nothing: Windows cannot flush a folder that is open for reading.
func SyncFolder(*os.File) error { return nil }
