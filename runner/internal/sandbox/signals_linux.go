//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// With neither a PID namespace nor Landlock's scopes, a careless pkill would reach the user's own
// programs. So these calls, whose first argument is the target, also stop at the supervisor.
var signalCalls = [...]uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO}

const (
	// These aim a file's SIGIO at a process, as F_SETOWN does.
	ioctlSetOwner, ioctlSetGroup = 0x8901, 0x8902
	maxAncestors                 = 4096
)

// checkSignal allows a target, as kill(2) reads it, that is among the command's own processes.
func checkSignal(target int) error {
	switch {
	case target == 0 || target > 0 && belongs(target):
		return nil
	case target == -1 || target > 0 && unix.Kill(target, 0) != unix.ESRCH:
		return unix.EPERM
	case target > 0:
		return unix.ESRCH
	}
	// A group lies within one session, and every session of the command's holds nothing else.
	processes, _ := os.ReadDir("/proc")
	if slices.ContainsFunc(processes, func(entry os.DirEntry) bool {
		pid, _ := strconv.Atoi(entry.Name())
		group, err := unix.Getpgid(pid)
		return pid > 0 && err == nil && group == -target && belongs(pid)
	}) {
		return nil
	}
	return unix.ESRCH
}

func belongs(pid int) bool {
	for range maxAncestors {
		if pid = Parent(pid); pid <= 1 || pid == os.Getpid() {
			break
		}
	}
	return pid == os.Getpid()
}
