package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/perdure/perdure/internal/wasmfile"
)

// confine rewrites the module so that its memory has a maximum, and so that it calls sched_yield
// once in 65,536 turns of its loops, which is where the host stops one that spins.
//
// The engines' own means fall short: wasmtime-go has no memory limiter, and wazero's way to
// interrupt leaves the compiled code at every turn of a loop, which in Go's output is most jumps.
func (m *module) confine(pages uint64) ([]byte, error) {
	yield := slices.Index(m.imports, wasiModule+".sched_yield")
	if yield < 0 || m.globals == 0 {
		return nil, errors.New("the module was not built by Go for wasip1")
	}
	tick := tickCode(m.globals, uint64(yield))
	sections := slices.Clone(m.sections)
	for i := range sections {
		s := &sections[i]
		var err error
		switch c := (&wasmfile.Cursor{Rest: s.Content}); s.ID {
		case wasmfile.MemorySection:
			s.Content, err = limitMemory(c, pages)
		case wasmfile.GlobalSection:
			c.Number()
			s.Content = slices.Concat(binary.AppendUvarint(nil, m.globals+1), c.Rest, []byte{typeI32, mutable, wasmfile.I32Const, 0, wasmfile.End})
		case wasmfile.CodeSection:
			s.Content, err = wasmfile.MapFunctions(s.Content, func(dst, code []byte) ([]byte, error) { return addTicks(dst, code, tick, m.globals) })
		}
		if err != nil {
			return nil, err
		}
	}
	return wasmfile.Join(sections), nil
}

func limitMemory(c *wasmfile.Cursor, pages uint64) ([]byte, error) {
	memories, hasMaximum, initial := c.Number(), c.Byte(), c.Number()
	if hasMaximum == 1 {
		pages = min(pages, c.Number())
	}
	if c.Failed || memories != 1 || hasMaximum > 1 {
		return nil, errors.New("the module must have one ordinary memory")
	}
	if initial > pages {
		return nil, fmt.Errorf("the module needs %d KiB of memory to start, and the limit is %d KiB", initial*64, pages*64)
	}
	return binary.AppendUvarint(binary.AppendUvarint([]byte{1, 1}, initial), pages), nil
}

const (
	typeI32 = 0x7f
	mutable = 1
)

// tickCode adds 2^16 to a counter, and calls the function when that wraps to zero.
func tickCode(counter, function uint64) []byte {
	get, set := binary.AppendUvarint([]byte{wasmfile.GlobalGet}, counter), binary.AppendUvarint([]byte{wasmfile.GlobalSet}, counter)
	call := binary.AppendUvarint([]byte{wasmfile.Call}, function)
	return slices.Concat(get, []byte{wasmfile.I32Const, 0x80, 0x80, 0x04, wasmfile.I32Add}, set, get, []byte{wasmfile.I32Eqz, wasmfile.If, wasmfile.NoResult}, call, []byte{wasmfile.Drop, wasmfile.End})
}

// addTicks puts a tick at the top of each loop. A function that could call another without
// passing one gets a tick at its start too, since recursion can spin as well.
func addTicks(out, body, tick []byte, globals uint64) ([]byte, error) {
	c := wasmfile.Cursor{Rest: body}
	start, copied := len(out), 0
	var branched, alwaysTicks, calls bool
	for c.More() {
		in, err := c.Instruction()
		if err != nil {
			return nil, err
		}
		switch in.Op {
		case wasmfile.GlobalGet, wasmfile.GlobalSet:
			if uint64(in.N) >= globals { // the counter would make this valid
				return nil, wasmfile.ErrMalformed
			}
		case wasmfile.Loop:
			at := len(body) - len(c.Rest)
			out, copied = append(append(out, body[copied:at]...), tick...), at
			alwaysTicks = alwaysTicks || !branched && !calls
		case wasmfile.If, wasmfile.Br, wasmfile.BrIf, wasmfile.BrTable:
			branched = true
		case wasmfile.Call, wasmfile.CallIndirect:
			calls = true
		}
	}
	if out = append(out, body[copied:]...); calls && !alwaysTicks {
		out = slices.Insert(out, start, tick...)
	}
	return out, nil
}
