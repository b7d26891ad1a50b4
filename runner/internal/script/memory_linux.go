package script

import (
	"fmt"
	"os"
	"syscall"
)

// limitAddressSpace lets the process grow by at most that many bytes.
func limitAddressSpace(growth uint64) {
	var pages uint64
	sizes, _ := os.ReadFile("/proc/self/statm") // without it, the watchdog must do
	if _, err := fmt.Sscan(string(sizes), &pages); err == nil {
		most := pages*uint64(os.Getpagesize()) + growth
		_ = syscall.Setrlimit(syscall.RLIMIT_AS, &syscall.Rlimit{Cur: most, Max: most})
	}
}
