//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/perdure/perdure/env"
)

// Offsets in the kernel's seccomp_data, and calls too new for package unix to name everywhere.
const (
	offsetCall, offsetArch, offsetArguments = 0, 4, 16

	sysFileSetattr  = 469
	ioctlFSSetXattr = 0x401c5820
	// lastKnownCall is the newest system call that these lists were checked against. Later ones,
	// and those of x32, answer as on an older kernel.
	lastKnownCall = sysFileSetattr
)

// forbidden are ways to the kernel's rarely needed and often broken parts, or out of the sandbox.
var forbidden = [...]uint32{
	unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR,
	unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR,
	unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
	unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_QUOTACTL, unix.SYS_QUOTACTL_FD,
	unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
	unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_ACCT, unix.SYS_FANOTIFY_INIT,
}

// absent are calls whose arguments a filter cannot see. Programs fall back to ones that it can.
var absent = [...]uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER}

// sharedWithMachine reach other programs' memory and queues when there is no IPC namespace.
var sharedWithMachine = [...]uint32{
	unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
	unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
}

// extendedAttributes are changes that Landlock does not guard and that little work needs.
var extendedAttributes = [...]uint32{
	unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT, sysFileSetattr,
	unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT,
}

// filter is a classic BPF program. Between rules, its accumulator holds the call's number.
type filter []unix.SockFilter

const (
	allowed  = unix.SECCOMP_RET_ALLOW
	denied   = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	noSuch   = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	noSocket = unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
)

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func answer(action uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
}

// oneOf answers with action if the accumulator holds one of the values.
func (f *filter) oneOf(action uint32, values ...uint32) {
	for i, value := range values {
		*f = append(*f, jump(unix.BPF_JEQ, value, len(values)-i, 0))
	}
	*f = append(*f, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: 1}, answer(action))
}

// byArgument answers a call by whether the masked low half of an argument is one of the values.
func (f *filter) byArgument(call, argument, mask, ifListed, otherwise uint32, values ...uint32) {
	rule := filter{load(offsetArguments + 8*argument), {Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: mask}}
	rule.oneOf(ifListed, values...)
	rule = append(rule, answer(otherwise))
	*f = append(append(*f, jump(unix.BPF_JEQ, call, 0, len(rule))), rule...)
}

func filterFor(p Policy, abi int) filter {
	const whole = ^uint32(0)
	f := filter{
		load(offsetArch), jump(unix.BPF_JEQ, auditArch, 1, 0), answer(noSuch),
		load(offsetCall), jump(unix.BPF_JGT, lastKnownCall, 0, 1), answer(noSuch),
	}
	f.oneOf(denied, forbidden[:]...)
	f.oneOf(noSuch, absent[:]...)
	f.byArgument(unix.SYS_CLONE, 0, unix.CLONE_NEWUSER, allowed, denied, 0)
	f.byArgument(unix.SYS_UNSHARE, 0, unix.CLONE_NEWUSER, allowed, denied, 0)

	var families []uint32
	if p.Level == env.SandboxFull || p.Network {
		families = append(families, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	}
	if p.Level == env.SandboxFull || abi >= landlockUnixSockets {
		families = append(families, unix.AF_UNIX)
	} else { // one of a datagram pair could still send to any named socket
		f.byArgument(unix.SYS_SOCKETPAIR, 1, 0xf, allowed, noSocket, unix.SOCK_STREAM, unix.SOCK_SEQPACKET)
	}
	f.byArgument(unix.SYS_SOCKET, 0, whole, allowed, noSocket, families...)

	if p.Level == env.SandboxReduced {
		f.oneOf(denied, sharedWithMachine[:]...)
		f.oneOf(denied, legacyTimeCalls...)
		f.oneOf(unix.SECCOMP_RET_ERRNO|uint32(unix.EOPNOTSUPP), extendedAttributes[:]...)
		for call := range attributeCalls() {
			f.oneOf(unix.SECCOMP_RET_USER_NOTIF, call)
		}
		f.byArgument(unix.SYS_PRLIMIT64, 0, whole, allowed, denied, 0)
		ioctls := []uint32{unix.FS_IOC_SETFLAGS, ioctlFSSetXattr, unix.FS_IOC_ENABLE_VERITY}
		if abi < landlockScopes {
			f.oneOf(unix.SECCOMP_RET_USER_NOTIF, signalCalls[:]...)
			f.oneOf(noSuch, unix.SYS_PIDFD_SEND_SIGNAL)
			f.byArgument(unix.SYS_FCNTL, 1, whole, denied, allowed, unix.F_SETOWN, unix.F_SETOWN_EX)
			ioctls = append(ioctls, ioctlSetOwner, ioctlSetGroup)
		}
		f.byArgument(unix.SYS_IOCTL, 1, whole, denied, allowed, ioctls...)
	}
	return append(f, answer(allowed))
}

func restrictCalls(p Policy, abi int) (listener int, err error) {
	f := filterFor(p, abi)
	var flags uintptr
	if p.Level == env.SandboxReduced {
		flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	}
	program := unix.SockFprog{Len: uint16(len(f)), Filter: &f[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(fd), nil
}
