//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/perdure/perdure/env"
)

// The versions of Landlock that first had each ability. The calls are made directly, since one
// thread is to be confined here and not the whole process.
const (
	landlockRefer       = 2
	landlockTruncate    = 3
	landlockIoctl       = 5
	landlockScopes      = 6
	landlockUnixSockets = 9
)

const (
	accessResolveUnix = 1 << 16
	accessRead        = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	accessDevice      = accessRead | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	accessWrite       = ^uint64(unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
	// accessOnFiles are the rights that a rule for a single file may hold.
	accessOnFiles = accessDevice&^unix.LANDLOCK_ACCESS_FS_READ_DIR | accessResolveUnix
)

// landlockABI returns the kernel's version of Landlock, or zero if it has none.
func landlockABI() int {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(abi)
}

// Scoped reports whether Landlock can keep signals and abstract Unix sockets within the sandbox.
func Scoped() bool { return landlockABI() >= landlockScopes }

func handledBy(abi int) unix.LandlockRulesetAttr {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1}
	if abi >= landlockTruncate {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if abi >= landlockIoctl {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	}
	if abi >= landlockScopes {
		attr.Scoped = unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET | unix.LANDLOCK_SCOPE_SIGNAL
	}
	if abi >= landlockUnixSockets {
		attr.Handled_access_fs |= accessResolveUnix
	}
	return attr
}

// rulesFor returns the rights below each path, as the command will name it.
func rulesFor(p Policy) map[string]uint64 {
	rules := map[string]uint64{"/proc": accessRead}
	if p.Level == env.SandboxFull { // the root holds nothing but grants
		rules = map[string]uint64{"/": accessRead, "/dev/shm": accessWrite, "/dev/pts": accessDevice}
	}
	for _, device := range devices {
		rules[device] = accessDevice
	}
	for _, granted := range p.Paths {
		switch {
		case granted.Writable:
			rules[granted.Target] |= accessWrite
		case p.Level != env.SandboxFull:
			rules[granted.Target] |= accessRead
		}
	}
	return rules
}

func restrictFiles(p Policy, abi int) error {
	handled := handledBy(abi)
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return errno
	}
	defer closeFD(int(ruleset))
	for path, access := range rulesFor(p) {
		if err := allow(ruleset, path, access&handled.Handled_access_fs); err != nil && !errors.Is(err, unix.ENOENT) {
			return &os.PathError{Op: "grant", Path: path, Err: err}
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func allow(ruleset uintptr, path string, access uint64) error {
	fd, err := openExactly(path)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	if !isFolder(fd) {
		access &= accessOnFiles
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
