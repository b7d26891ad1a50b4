//go:build linux && (amd64 || arm64)

package sandbox

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// With no PID namespace, a confined thread would let the command kill its supervisor. So the
// program starts once more, under this name, confines itself and becomes the command.
const (
	confinerName = "perdure-confine"
	confinerLine = 3 // the descriptor of its socket to the supervisor
)

type confinerOrders struct {
	Policy  Policy
	Command Command
}

func init() {
	if len(os.Args) == 1 && os.Args[0] == confinerName {
		line := os.NewFile(confinerLine, "supervisor")
		_, _ = line.WriteString(becomeCommand(line).Error())
		syscall.Exit(1)
	}
}

// becomeCommand returns only if it fails. Package initialisation stays on one thread.
func becomeCommand(line *os.File) error {
	syscall.CloseOnExec(confinerLine)
	var orders confinerOrders
	if err := json.NewDecoder(line).Decode(&orders); err != nil {
		return err
	}
	listener, err := confineThread(orders.Policy)
	if err != nil {
		return err
	}
	if err := unix.Sendmsg(confinerLine, []byte{' '}, unix.UnixRights(listener), nil, 0); err != nil {
		return os.NewSyscallError("sendmsg", err)
	}
	closeFD(listener)
	c := orders.Command
	return os.NewSyscallError("start "+c.Args[0], syscall.Exec(c.Args[0], c.Args, c.Env))
}

func startReduced(p Policy, c Command, files []uintptr) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	line := os.NewFile(uintptr(pair[0]), "confiner")
	defer func() { _ = line.Close() }()
	pid, err := syscall.ForkExec("/proc/self/exe", []string{confinerName}, &syscall.ProcAttr{
		Dir: c.Dir, Env: os.Environ(), Files: append(files, uintptr(pair[1])),
		Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL},
	})
	closeFD(pair[1])
	if err != nil {
		return 0, os.NewSyscallError("start "+confinerName, err)
	}
	orders, err := json.Marshal(confinerOrders{p, c})
	if err == nil {
		_, err = line.Write(orders)
	}
	if err != nil {
		return 0, err
	}
	listener, err := receiveListener(line)
	if err == nil {
		go mediate(listener, p)
	}
	return pid, err
}

// receiveListener reads the line to its end, which comes with the exec or after an error's text.
func receiveListener(line *os.File) (int, error) {
	first, control := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := unix.Recvmsg(int(line.Fd()), first, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, os.NewSyscallError("recvmsg", err)
	}
	if failure, _ := io.ReadAll(line); len(failure) > 0 {
		return 0, errors.New(string(first[:n]) + string(failure))
	}
	if messages, err := unix.ParseSocketControlMessage(control[:controlSize]); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.New(confinerName + " ended before it was confined")
}
