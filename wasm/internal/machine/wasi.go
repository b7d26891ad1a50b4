package machine

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/perdure/perdure/internal/host/abi"
)

const (
	wasiModule = "wasi_snapshot_preview1"

	errnoOK            = 0
	errnoAgain         = 6
	errnoBadDescriptor = 8
	errnoUnsupported   = 52

	flagNonblocking  = 4
	subscriptionSize = 48
	eventSize        = 32
	clockEvent       = 0
	readEvent        = 1
)

// imports gives a module a clock, random bytes and somewhere to print. It has no files, sockets,
// arguments or environment.
var imports = map[string]func(*Machine, memory, []uint64) uint32{
	abi.ImportModule + ".receive":       (*Machine).receive,
	abi.ImportModule + ".send":          (*Machine).send,
	wasiModule + ".args_sizes_get":      noStrings,
	wasiModule + ".environ_sizes_get":   noStrings,
	wasiModule + ".sched_yield":         answer(errnoOK),
	wasiModule + ".fd_fdstat_set_flags": answer(errnoOK),
	wasiModule + ".fd_prestat_get":      answer(errnoBadDescriptor),
	wasiModule + ".proc_exit":           (*Machine).exit,
	wasiModule + ".clock_time_get":      (*Machine).clock,
	wasiModule + ".random_get":          random,
	wasiModule + ".fd_fdstat_get":       stat,
	wasiModule + ".fd_read":             (*Machine).read,
	wasiModule + ".fd_write":            (*Machine).write,
	wasiModule + ".poll_oneoff":         (*Machine).poll,
}

// memory is a module's memory. Arguments of type i32 reach its methods with their upper half zero.
type memory []byte

func (mem memory) at(address, length uint64) []byte { return mem[address : address+length] }

func (mem memory) put32(address uint64, n int) {
	binary.LittleEndian.PutUint32(mem.at(address, 4), uint32(n))
}

func (mem memory) pieces(iovecs, count uint64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for list := mem.at(iovecs, 8*count); len(list) > 0; list = list[8:] {
			if !yield(mem.at(uint64(binary.LittleEndian.Uint32(list)), uint64(binary.LittleEndian.Uint32(list[4:])))) {
				return
			}
		}
	}
}

func answer(errno uint32) func(*Machine, memory, []uint64) uint32 {
	return func(*Machine, memory, []uint64) uint32 { return errno }
}

func noStrings(_ *Machine, mem memory, args []uint64) uint32 {
	mem.put32(args[0], 0)
	mem.put32(args[1], 0)
	return errnoOK
}

func random(_ *Machine, mem memory, args []uint64) uint32 {
	_, _ = rand.Read(mem.at(args[0], args[1])) // it never fails
	return errnoOK
}

func stat(_ *Machine, mem memory, args []uint64) uint32 {
	if args[0] > abi.IdleDescriptor {
		return errnoBadDescriptor
	}
	result := mem.at(args[1], 24)
	if clear(result); args[0] == abi.IdleDescriptor {
		result[2] = flagNonblocking
	}
	return errnoOK
}

func (m *Machine) receive(mem memory, args []uint64) uint32 {
	copy(mem.at(args[0], uint64(len(m.events))), m.events)
	return errnoOK
}

func (m *Machine) send(mem memory, args []uint64) uint32 {
	total := 0
	for piece := range mem.pieces(args[0], args[1]) {
		if total += len(piece); len(m.step.Sent)+total > m.options.MaxSent {
			m.fault = fmt.Errorf("it sent over %d bytes at once", m.options.MaxSent)
			return errnoOK
		}
	}
	m.step.Sent = slices.Grow(m.step.Sent, total)
	for piece := range mem.pieces(args[0], args[1]) {
		m.step.Sent = append(m.step.Sent, piece...)
	}
	return errnoOK
}

func (m *Machine) exit(_ memory, args []uint64) uint32 {
	m.fault = fmt.Errorf("it exited with status %d", args[0])
	return errnoOK
}

func (m *Machine) clock(mem memory, args []uint64) uint32 {
	now := time.Since(m.origin).Nanoseconds()
	if isWallClock := args[0] == 0; isWallClock {
		now = time.Now().UnixNano()
	}
	binary.LittleEndian.PutUint64(mem.at(args[2], 8), uint64(now))
	return errnoOK
}

func (m *Machine) read(mem memory, args []uint64) uint32 {
	if args[0] != abi.IdleDescriptor {
		return errnoBadDescriptor
	}
	if !m.idle {
		return errnoAgain
	}
	m.idle = false
	mem.put32(args[3], 1)
	return errnoOK
}

func (m *Machine) write(mem memory, args []uint64) uint32 {
	if args[0] != 1 && args[0] != 2 {
		return errnoBadDescriptor
	}
	written := 0
	for piece := range mem.pieces(args[1], args[2]) {
		m.printed = append(m.printed, piece[:min(len(piece), maxPrinted-len(m.printed))]...)
		written += len(piece)
	}
	mem.put32(args[3], written)
	return errnoOK
}

// poll never waits. A call that would means that every goroutine is blocked, so it notes the
// timeout and reports the idle descriptor readable, which ends the step.
func (m *Machine) poll(mem memory, args []uint64) uint32 {
	var reader []byte
	timeout := time.Duration(-1)
	for subscription := range slices.Chunk(mem.at(args[0], subscriptionSize*args[2]), subscriptionSize) {
		if subscription[8] == clockEvent {
			timeout = time.Duration(binary.LittleEndian.Uint64(subscription[24:]) & math.MaxInt64)
		} else {
			reader = subscription
		}
	}
	mem.put32(args[3], 0)
	switch {
	case timeout == 0:
	case reader == nil:
		// A sleep outside a step, as while variables initialise, cannot wait: it is over at once.
		m.origin = m.origin.Add(-max(timeout, 0))
	default:
		m.idle, m.step.Timer = true, max(timeout, 0)
		event := mem.at(args[1], eventSize)
		clear(event)
		copy(event, reader[:8])
		event[10] = readEvent
		mem.put32(args[3], 1)
	}
	return errnoOK
}
