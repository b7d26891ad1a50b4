//go:build unix

package hosttest

import (
	"errors"
	"os/exec"
	"syscall"
)

// startGroup starts cmd in a process group of its own, and returns the function that kills the
// group. A shell leads the group and kills it when its input ends, so that a host does not outlive
// a test that timed out or a demo that was killed.
func startGroup(cmd *exec.Cmd) (kill func(), err error) {
	leader := exec.Command("sh", "-c", "read line; kill -s KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := leader.StdinPipe(); err != nil {
		return nil, err
	}
	if err := leader.Start(); err != nil {
		return nil, err
	}
	kill = func() {
		// The leader is not reaped until then, so the group's id cannot have passed to another.
		_ = errors.Join(syscall.Kill(-leader.Process.Pid, syscall.SIGKILL), leader.Wait())
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: leader.Process.Pid}
	if err := cmd.Start(); err != nil {
		kill()
		return nil, err
	}
	return kill, nil
}
