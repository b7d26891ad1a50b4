//go:build unix

package cli

import "syscall"

// detached keeps a process from the signals of the terminal that started it.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
