package hosttest

import (
	"os/exec"
	"strconv"
)

// startGroup starts cmd, and returns the function that kills it and its children.
func startGroup(cmd *exec.Cmd) (kill func(), err error) {
	return func() {
		_ = exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run() // it may have ended already
	}, cmd.Start()
}
