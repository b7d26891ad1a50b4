//go:build unix

package procgroup

import (
	"errors"
	"os/exec"
	"syscall"
)

// start has a shell lead the group, and kill it when its input ends.
func start(cmd *exec.Cmd) (kill func(), err error) {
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
