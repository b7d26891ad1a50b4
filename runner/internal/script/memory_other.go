//go:build !linux && !wasip1

package script

// limitAddressSpace does nothing on this system, which leaves the watchdog.
func limitAddressSpace(uint64) {}
