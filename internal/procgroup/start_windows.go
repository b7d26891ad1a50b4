package procgroup

import (
	"os/exec"
	"strconv"
)

func start(cmd *exec.Cmd) (kill func(), err error) {
	return func() {
		_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run() // it may have ended already
	}, cmd.Start()
}
