//go:build !wasip1

package script

import (
	"os"
	"runtime"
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
	signs := []string{
		outOfMemory, "cannot allocate memory", "address space", "stack overflow", // the watchdog and Go's runtime
		"pthread_create failed", // with cgo, a thread's stack is address space too
		"failed to allocate",    // so is the race detector's copy of the heap
	}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(report, sign) })
}

// limitMemory ends the process once it keeps more than limit bytes. A watchdog looks often, and the
// kernel refuses a leap that would outrun the watchdog.
func limitMemory(limit int64) {
	const lookEvery = 20 * time.Millisecond
	debug.SetMemoryLimit(limit + limit/4) // above the limit, or a script just below it would only collect
	limitAddressSpace(uint64(2*limit + 256<<20))
	exceeds := func(heap string) bool {
		held := []metrics.Sample{{Name: heap}, {Name: "/memory/classes/heap/stacks:bytes"}}
		metrics.Read(held)
		return held[0].Value.Uint64()+held[1].Value.Uint64() > uint64(limit)
	}
	go func() {
		for {
			time.Sleep(lookEvery)
			if !exceeds("/memory/classes/heap/objects:bytes") {
				continue
			}
			runtime.GC() // garbage does not count
			if exceeds("/gc/heap/live:bytes") {
				_, _ = os.Stderr.WriteString(outOfMemory)
				syscall.Exit(2)
			}
		}
	}()
}
