//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/perdure/perdure/env"
)

// Isolate gives a supervisor that is about to be started the namespaces that the policy needs. It
// becomes their first process, so that its death ends everything in them.
func Isolate(attr *syscall.SysProcAttr, p Policy) {
	if p.Level != env.SandboxFull {
		return
	}
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC
	if !p.Network {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
}

// Prepare sets up what the supervisor shares with its command. At the full level the supervisor
// then sees no more files than the command does.
func Prepare(p Policy) error {
	if p.Level == env.SandboxNone {
		return nil
	}
	// This keeps the command out of the supervisor's memory and open files.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if p.Level == env.SandboxReduced {
		if abi := landlockABI(); abi < landlockTruncate {
			return fmt.Errorf("it needs Landlock %d (Linux 6.2), and the kernel offers %d", landlockTruncate, abi)
		}
		return nil
	}
	if os.Getpid() != 1 {
		return errors.New("the supervisor is not in namespaces of its own")
	}
	if err := buildRoot(p); err != nil || p.Network {
		return err
	}
	return raiseLoopback()
}

// Start starts the command, confined, with those standard files and in a process group of its own.
func Start(p Policy, c Command, files []uintptr) (pid int, err error) {
	switch p.Level {
	case env.SandboxNone:
		return spawn(c, files)
	case env.SandboxReduced:
		return startReduced(p, c, files)
	}
	// Confinement is a property of a thread, which its children inherit. This one ends with the
	// goroutine, and till then the kernel shields it as part of the namespace's first process.
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if _, err = confineThread(p); err == nil {
			pid, err = spawn(c, files)
		}
	}()
	<-done
	return pid, err
}

// confineThread restricts the calling thread for good. At the reduced level it returns the
// descriptor on which the thread's changes to file attributes wait for an answer.
func confineThread(p Policy) (listener int, err error) {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, os.NewSyscallError("prctl", err)
	}
	abi := landlockABI()
	if abi >= landlockRefer { // the first version would forbid moving a file between folders
		if err := restrictFiles(p, abi); err != nil {
			return 0, fmt.Errorf("landlock: %w", err)
		}
	}
	if err := dropCapabilities(); err != nil {
		return 0, err
	}
	return restrictCalls(p, abi)
}

// dropCapabilities is final: with no_new_privs set, not even root regains any by exec.
func dropCapabilities() error {
	var none [2]unix.CapUserData
	return os.NewSyscallError("capset", unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer closeFD(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return os.NewSyscallError("raise loopback", unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request))
}

func closeFD(fd int) { _ = unix.Close(fd) }

// openExactly opens a path for reference only, and refuses if any part of it has become a link.
func openExactly(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

func isFolder(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}

var devices = [...]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}
