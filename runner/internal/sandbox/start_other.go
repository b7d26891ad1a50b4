//go:build unix && !(linux && (amd64 || arm64))

package sandbox

import (
	"errors"
	"syscall"

	"github.com/perdure/perdure/env"
)

// Isolate does nothing on this system.
func Isolate(*syscall.SysProcAttr, Policy) {}

// Prepare fails unless the policy asks for no sandbox.
func Prepare(p Policy) error {
	if p.Level != env.SandboxNone {
		return errors.New("the sandbox needs Linux on amd64 or arm64")
	}
	return nil
}

// Start starts the command with those standard files, in a process group of its own.
func Start(_ Policy, c Command, files []uintptr) (pid int, err error) { return spawn(c, files) }
