//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// The test stands in for a supervisor, on a kernel that needs it to check signals. None is sent.
func TestOnlyOwnProcessesMayBeSignalled(t *testing.T) {
	child := exec.Command("sleep", "120")
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, child.Start())
	pid := child.Process.Pid
	for target, want := range map[int]error{0: nil, pid: nil, -pid: nil, -1: syscall.EPERM, os.Getpid(): syscall.EPERM} {
		require.Equal(t, want, checkSignal(target), target)
	}
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	require.Equal(t, syscall.ESRCH, checkSignal(pid))
	require.Equal(t, syscall.ESRCH, checkSignal(-pid))
}
