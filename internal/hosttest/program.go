//go:build !wasip1

package hosttest

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
)

// Address is the argument of [Config.Command] that is replaced with the address to listen on.
const Address = "ADDRESS"

func (h *Host) program() *exec.Cmd {
	args := slices.Clone(h.Command)
	if i := slices.Index(args, Address); i >= 0 {
		args[i] = "127.0.0.1:" + strconv.Itoa(h.port)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = h.Dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.Dir}
	for name, value := range h.Vars {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}
