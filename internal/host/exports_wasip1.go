package host

import (
	"os"
	"runtime/debug"
	"syscall"
	"unsafe"

	"github.com/perdure/perdure/internal/host/abi"
)

// gcPercent trades some speed for memory, which a module never gives back and which objects share.
// It also lowers the heap at which collection starts, from 4 MiB to 1.6, still above a first answer's.
const gcPercent = 40

var (
	guest  *Guest
	idle   *os.File
	iovecs []iovec
	signal [1]byte
)

type iovec struct{ address, length uint32 }

// Register names the function that makes the module's [App]. It is called while package variables
// initialise, since a module's main never runs. Each instance calls start once.
func Register(start func(*Guest, Settings) App) {
	debug.SetGCPercent(gcPercent)
	guest = New(start)
}

//go:wasmimport perdure receive
//go:noescape
func receive(address unsafe.Pointer)

//go:wasmimport perdure send
//go:noescape
func send(iovecs unsafe.Pointer, count uint32)

//go:wasmexport perdure_abi_1
func version() {}

//go:wasmexport perdure_step
func step(length uint32) (live uint32) {
	if length > 0 {
		events := make([]byte, length)
		receive(unsafe.Pointer(&events[0]))
		must(guest.Deliver(events))
	}
	if idle == nil {
		must(syscall.SetNonblock(abi.IdleDescriptor, true))
		idle = os.NewFile(abi.IdleDescriptor, "idle")
	}
	// Sending can start a collection, during which a timer can make a goroutine runnable. So the
	// step ends only after a round that had nothing to send.
	for {
		// The host lets this read succeed when the runtime would otherwise sleep.
		_, err := idle.Read(signal[:])
		must(err)
		switch sent, isLive := guest.Flush(sendPieces); {
		case sent:
		case isLive:
			return 1
		default:
			return 0
		}
	}
}

// sendPieces may hold addresses as numbers because the pieces are on the heap, which never moves,
// and the outbox keeps them alive.
func sendPieces(pieces [][]byte) {
	iovecs = iovecs[:0]
	for _, piece := range pieces {
		iovecs = append(iovecs, iovec{uint32(uintptr(unsafe.Pointer(&piece[0]))), uint32(len(piece))})
	}
	send(unsafe.Pointer(&iovecs[0]), uint32(len(iovecs)))
}

func must(err error) {
	if err != nil {
		panic("perdure: " + err.Error())
	}
}
