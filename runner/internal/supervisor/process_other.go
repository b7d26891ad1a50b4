//go:build unix && !linux

package supervisor

import (
	"os"
	"syscall"
)

// Here a command's processes are known only by their process group.
const adoptsOrphans = false

func executable() (string, error) { return os.Executable() }

func takeCharge() error {
	for fd := fdReport; fd <= fdOutput; fd++ {
		syscall.CloseOnExec(fd)
	}
	return nil
}

func reserve(*os.File) error { return nil }

func descendants() []int { return nil }

func forksSinceBoot() int { return 0 }

// KillStrays does nothing on this system.
func KillStrays(string) {}
