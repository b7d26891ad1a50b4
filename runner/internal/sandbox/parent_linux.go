package sandbox

import (
	"bytes"
	"os"
	"strconv"
	"strings"
)

// Parent returns the parent of a process, or zero if the process is gone.
func Parent(pid int) (parent int) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The state and the parent follow the name, which may hold any character.
	if fields := strings.SplitN(string(stat[bytes.LastIndexByte(stat, ')')+1:]), " ", 4); len(fields) == 4 {
		parent, _ = strconv.Atoi(fields[2])
	}
	return parent
}
