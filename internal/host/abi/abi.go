// Package abi is the byte format between a module and its host, in both directions. It is shared
// by the guest and by the hosts written in Go. docs/abi.md describes it.
package abi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Version changes whenever a host and a module of different releases could misread each other.
const Version = 1

// The names by which a module and its host find each other.
const (
	// VersionExport, followed by the version, names an export that is never called.
	VersionExport = "perdure_abi_"
	// StepExport takes the length of the waiting events and returns 1 if work is live, else 0.
	StepExport = "perdure_step"
	// ImportModule holds receive(address) and send(address of iovecs, count).
	ImportModule = "perdure"
	// IdleDescriptor is the WASI descriptor that becomes readable when every goroutine is blocked.
	IdleDescriptor = 3
)

const (
	// Window is how many bytes of one body may be sent and not yet credited.
	Window = 256 << 10
	// MaxFrame is the longest payload of a frame.
	MaxFrame = 1 << 30
)

// The kinds of host, from which a guest knows how its space is stored.
const (
	HostObject  = "durable-object"
	HostD1      = "d1"
	HostFile    = "file" // Node, wazero and wasmtime
	HostBrowser = "browser"
	// HostGate has no storage. It answers what can be answered without a space, and otherwise
	// with [AdmittedHeader].
	HostGate = "gate"
)

// AdmittedHeader marks a gate's answer that lets the request go on to its space. Its value is
// the space for a path that names none.
const AdmittedHeader = "perdure-admitted"

// The ports of a host.
const (
	// PortLog takes a notice: a level (slog's, as one signed byte) and then the text.
	PortLog = "log"
	// PortSQL runs a query. Package sqlport has its format.
	PortSQL = "sql"
	// PortLock and PortUnlock take and free the lock beside a database file.
	PortLock   = "lock"
	PortUnlock = "unlock"
	// PortIndexedDB runs a transaction. Package indexeddb has its format.
	PortIndexedDB = "indexeddb"
	// PortWorkspace reaches files and processes in Node. Package env/node has its format.
	PortWorkspace = "workspace"
	// PortAlarm takes a notice: the space's wake time, as an i64.
	PortAlarm = "alarm"
	// PortChanged takes an empty notice: suspended requests should be asked again.
	PortChanged = "changed"
)

// The ports of a guest.
const (
	// PortWake starts whatever is due. Before it replies, the guest sends its wake time to [PortAlarm].
	PortWake = "wake"
	// PortRelease stops the work and gives up ownership of the space.
	PortRelease = "release"
	// PortDue replies with the names of the spaces in a shared database that need a host, one a line.
	PortDue = "due"
)

// ErrMalformed means that the bytes are not frames of this version.
var ErrMalformed = errors.New("malformed ABI frame")

// Check refuses a module, given the names of its exports, unless it speaks this version.
func Check(exports []string) error {
	for _, name := range exports {
		if version, ok := strings.CutPrefix(name, VersionExport); ok {
			if version == strconv.Itoa(Version) {
				return nil
			}
			return fmt.Errorf("the module speaks Perdure ABI %q and this host speaks ABI %d: build both from the same release", version, Version)
		}
	}
	return errors.New("the module is not a Perdure agent: build a program that calls perdure.App with GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared")
}
