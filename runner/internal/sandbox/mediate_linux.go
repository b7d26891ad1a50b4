//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock does not guard a file's mode, owner or times, and at the reduced level no read-only
// mount does either. So those calls stop at the supervisor, which opens the file itself and makes
// the change only if the file lies in a writable grant. The command's own call never goes on, so
// it gains nothing by changing the path after the check.

// attributeCall describes such a call. Its arguments are a descriptor, a path or both, then the
// new values.
type attributeCall struct {
	change                         func(file int, caller caller, values []uint64) error
	byDescriptor, byPath, noFollow bool
	// flags is the index of the AT_ flags among the arguments, or zero.
	flags int
}

func attributeCalls() map[uint32]attributeCall {
	calls := map[uint32]attributeCall{
		unix.SYS_FCHMOD:    {change: setMode, byDescriptor: true},
		unix.SYS_FCHMODAT:  {change: setMode, byDescriptor: true, byPath: true},
		unix.SYS_FCHMODAT2: {change: setMode, byDescriptor: true, byPath: true, flags: 3},
		unix.SYS_FCHOWN:    {change: setOwner, byDescriptor: true},
		unix.SYS_FCHOWNAT:  {change: setOwner, byDescriptor: true, byPath: true, flags: 4},
		unix.SYS_UTIMENSAT: {change: setTimes, byDescriptor: true, byPath: true, flags: 3},
	}
	addLegacyCalls(calls)
	return calls
}

func ownPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func setMode(file int, _ caller, values []uint64) error {
	return unix.Chmod(ownPath(file), uint32(values[0]))
}

func setOwner(file int, _ caller, values []uint64) error {
	return unix.Fchownat(file, "", int(int32(values[0])), int(int32(values[1])), unix.AT_EMPTY_PATH)
}

func setTimes(file int, c caller, values []uint64) error {
	times := [2]unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
	raw := (*[unsafe.Sizeof(times)]byte)(unsafe.Pointer(&times))[:]
	if values[0] != 0 && c.read(values[0], raw) != len(raw) {
		return unix.EFAULT
	}
	return unix.UtimesNanoAt(file, "", times[:], unix.AT_EMPTY_PATH)
}

// notification and verdict are the kernel's seccomp_notif and seccomp_notif_resp.
type notification struct {
	id        uint64
	thread, _ uint32
	call, _   uint32
	_         uint64
	arguments [6]uint64
}

type verdict struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

func mediate(listener int, p Policy) {
	defer closeFD(listener) // from then on the calls fail
	runtime.LockOSThread()
	if dropCapabilities() != nil { // do nothing for the command that it could not do itself
		return
	}
	ioctl := func(request uintptr, argument unsafe.Pointer) unix.Errno {
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), request, uintptr(argument))
		return errno
	}
	calls := attributeCalls()
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); err == unix.EINTR {
			continue
		} else if err != nil || ready[0].Revents&unix.POLLIN == 0 {
			return
		}
		var n notification
		if ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != 0 {
			continue // the caller was killed or interrupted meanwhile
		}
		v := verdict{id: n.id}
		var err error
		if call, ok := calls[n.call]; ok {
			err = call.perform(p, caller("/proc/"+strconv.Itoa(int(n.thread))), n.arguments[:])
		} else if err = checkSignal(int(int32(n.arguments[0]))); err == nil {
			v.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE // the target is in a register, and cannot change
		}
		if errno, ok := err.(unix.Errno); ok {
			v.errno = -int32(errno)
		} else if err != nil {
			v.errno = -int32(unix.EPERM)
		}
		ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&v))
	}
}

func (a attributeCall) perform(p Policy, c caller, arguments []uint64) error {
	path, open := string(c)+"/cwd", unix.O_PATH|unix.O_CLOEXEC
	var flags uint64
	if a.flags > 0 {
		flags = arguments[a.flags]
	}
	if a.byDescriptor {
		if fd := int(int32(arguments[0])); fd != unix.AT_FDCWD {
			path = string(c) + "/fd/" + strconv.Itoa(fd)
		}
		arguments = arguments[1:]
	}
	if a.byPath {
		name, err := c.path(arguments[0])
		if err != nil {
			return err
		}
		if name == "" && arguments[0] != 0 && flags&unix.AT_EMPTY_PATH == 0 {
			return unix.ENOENT
		}
		if strings.HasPrefix(name, "/") {
			path = name
		} else if name != "" {
			path += "/" + name
		}
		if name != "" && (a.noFollow || flags&unix.AT_SYMLINK_NOFOLLOW != 0) {
			open |= unix.O_NOFOLLOW
		}
		arguments = arguments[1:]
	}
	file, err := unix.Open(path, open, 0)
	if err != nil {
		return err
	}
	defer closeFD(file)
	actual, err := os.Readlink(ownPath(file))
	if err != nil || !slices.ContainsFunc(p.Paths, func(granted Path) bool {
		return granted.Writable && strings.HasPrefix(actual+"/", granted.Source+"/")
	}) {
		return unix.EPERM
	}
	return a.change(file, c, arguments)
}

// caller is the folder in /proc of the thread that made a call.
type caller string

func (c caller) read(address uint64, into []byte) int {
	memory, err := unix.Open(string(c)+"/mem", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer closeFD(memory)
	n, _ := unix.Pread(memory, into, int64(address))
	return max(n, 0)
}

// path returns the path at an address of the caller's, as the supervisor must spell it.
func (c caller) path(address uint64) (string, error) {
	if address == 0 {
		return "", nil
	}
	buffer := make([]byte, unix.PathMax)
	name, _, ended := bytes.Cut(buffer[:c.read(address, buffer)], []byte{0})
	if !ended {
		return "", unix.EFAULT
	}
	if rest, ok := strings.CutPrefix(string(name), "/proc/self/"); ok {
		return string(c) + "/" + rest, nil
	}
	return string(name), nil
}
