package supervisor

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/perdure/perdure/runner/internal/sandbox"
)

const adoptsOrphans = true

// executable names the running program, even if its file has since been replaced or removed.
func executable() (string, error) { return "/proc/self/exe", nil }

// takeCharge keeps every descriptor from the command, and makes orphans the supervisor's children.
func takeCharge() error {
	if unix.CloseRange(fdReport, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC) != nil { // before Linux 5.11
		for _, fd := range numbered("/proc/self/fd") {
			unix.CloseOnExec(fd)
		}
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// reserve sets disk space aside for the few short lines that a record must never lose.
func reserve(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, info.Size(), 2048); err == unix.ENOSPC || err == unix.EDQUOT {
		return os.NewSyscallError("fallocate", err)
	}
	return nil
}

func numbered(folder string) (numbers []int) {
	file, err := os.Open(folder)
	if err != nil {
		return nil
	}
	defer closeAll(file)
	names, _ := file.Readdirnames(0)
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func descendants() []int {
	children := map[int][]int{}
	for _, pid := range numbered("/proc") {
		parent := sandbox.Parent(pid)
		children[parent] = append(children[parent], pid)
	}
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		parent := found[i]
		found = append(found, children[parent]...)
		delete(children, parent)
	}
	return found[1:]
}

// forksSinceBoot is how many processes and threads the machine has started, or 0 if it does not say.
func forksSinceBoot() int {
	stat, _ := os.ReadFile("/proc/stat")
	_, rest, _ := strings.Cut(string(stat), "\nprocesses ")
	number, _, _ := strings.Cut(rest, "\n")
	forks, _ := strconv.Atoi(number)
	return forks
}

// KillStrays ends what is left of a command whose supervisor was killed, which it knows by the
// value of [MarkerVariable]. In a PID namespace the kernel has already done so.
func KillStrays(marker string) {
	const rounds = 10 // a stray may start another while the list is read
	for round, found := 0, true; found && round < rounds; round++ {
		found = false
		for _, pid := range numbered("/proc") {
			environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
			if slices.Contains(strings.Split(string(environ), "\x00"), MarkerVariable+"="+marker) {
				found = unix.Kill(pid, unix.SIGKILL) == nil || found
			}
		}
	}
}
