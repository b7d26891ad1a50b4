//go:build !wasip1

// Package procgroup starts a program so that it and all its children can be ended together.
package procgroup

import "os/exec"

// Start starts cmd, and returns the function that kills it and its children. On Unix they also end
// when this process does, however that happens. The caller still waits for cmd.
func Start(cmd *exec.Cmd) (kill func(), err error) { return start(cmd) }
