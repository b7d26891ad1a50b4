//go:build unix

package sandbox

import (
	"os"
	"syscall"
)

func spawn(c Command, files []uintptr) (pid int, err error) {
	pid, err = syscall.ForkExec(c.Args[0], c.Args, &syscall.ProcAttr{
		Dir: c.Dir, Env: c.Env, Files: files, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	return pid, os.NewSyscallError("start "+c.Args[0], err)
}
