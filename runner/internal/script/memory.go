//go:build !wasip1

package script

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"syscall"
	"time"
)

const outOfMemory = "out of memory"

// OutOfMemory reports whether an engine that ended with these words had met its limit, or the kernel's.
func OutOfMemory(report string) bool {
	signs := []string{outOfMemory, "cannot allocate memory", "address space", "stack overflow"}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(report, sign) })
}

// limitMemory ends the process once it holds more than limit bytes. The collector works to stay
// below that, a watchdog looks often, and the kernel refuses a leap that would outrun the watchdog.
func limitMemory(limit int64) {
	const lookEvery = 20 * time.Millisecond
	debug.SetMemoryLimit(limit / 4 * 3)
	limitAddressSpace(uint64(2*limit + 256<<20))
	go func() {
		held := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
		for range time.Tick(lookEvery) {
			if metrics.Read(held); held[0].Value.Uint64()-held[1].Value.Uint64()-held[2].Value.Uint64() > uint64(limit) {
				_, _ = os.Stderr.WriteString(outOfMemory)
				syscall.Exit(2)
			}
		}
	}()
}
