package machine

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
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
	out := append(make([]byte, 0, m.size+m.size/8), magic...)
	for _, s := range m.sections {
		var err error
		switch c := (&cursor{rest: s.content}); s.id {
		case memorySection:
			s.content, err = limitMemory(c, pages)
		case globalSection:
			c.number()
			s.content = slices.Concat(binary.AppendUvarint(nil, m.globals+1), c.rest, []byte{typeI32, mutable, opI32Const, 0, opEnd})
		case codeSection:
			s.content, err = addTicks(c, tick, m.globals)
		}
		if err != nil {
			return nil, err
		}
		out = appendSized(append(out, s.id), s.content)
	}
	return out, nil
}

func limitMemory(c *cursor, pages uint64) ([]byte, error) {
	memories, hasMaximum, initial := c.number(), c.byte(), c.number()
	if hasMaximum == 1 {
		pages = min(pages, c.number())
	}
	if c.failed || memories != 1 || hasMaximum > 1 {
		return nil, errors.New("the module must have one ordinary memory")
	}
	if initial > pages {
		return nil, fmt.Errorf("the module needs %d KiB of memory to start, and the limit is %d KiB", initial*64, pages*64)
	}
	return binary.AppendUvarint(binary.AppendUvarint([]byte{1, 1}, initial), pages), nil
}

const (
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opI32Const     = 0x41
	opI32Eqz       = 0x45
	opI32Add       = 0x6a
	opPrefixed     = 0xfc

	typeI32  = 0x7f
	typeNone = 0x40
	mutable  = 1
)

// tickCode adds 2^16 to a counter, and calls the function when that wraps to zero.
func tickCode(counter, function uint64) []byte {
	get, set := binary.AppendUvarint([]byte{opGlobalGet}, counter), binary.AppendUvarint([]byte{opGlobalSet}, counter)
	call := binary.AppendUvarint([]byte{opCall}, function)
	return slices.Concat(get, []byte{opI32Const, 0x80, 0x80, 0x04, opI32Add}, set, get, []byte{opI32Eqz, opIf, typeNone}, call, []byte{opDrop, opEnd})
}

func addTicks(c *cursor, tick []byte, globals uint64) ([]byte, error) {
	functions := c.count()
	out := binary.AppendUvarint(make([]byte, 0, len(c.rest)+len(c.rest)/8), functions)
	var body []byte
	for range functions {
		var err error
		if body, err = tickFunction(body[:0], c.sized(), tick, globals); err != nil {
			return nil, err
		}
		out = appendSized(out, body)
	}
	return out, nil
}

// tickFunction puts a tick at the top of each loop. A function that could call another without
// passing one gets a tick at its start too, since recursion can spin as well.
func tickFunction(out, body, tick []byte, globals uint64) ([]byte, error) {
	c := cursor{rest: body}
	for range c.count() {
		c.number()
		c.byte()
	}
	start, copied := len(body)-len(c.rest), 0
	var branched, alwaysTicks, calls bool
	for c.more() {
		op := c.byte()
		if err := skipOperands(&c, op, globals); err != nil {
			return nil, err
		}
		switch op {
		case opLoop:
			at := len(body) - len(c.rest)
			out, copied = append(append(out, body[copied:at]...), tick...), at
			alwaysTicks = alwaysTicks || !branched && !calls
		case opIf, opBr, opBrIf, opBrTable:
			branched = true
		case opCall, opCallIndirect:
			calls = true
		}
	}
	if c.failed {
		return nil, errMalformed
	}
	if out = append(out, body[copied:]...); calls && !alwaysTicks {
		out = slices.Insert(out, start, tick...)
	}
	return out, nil
}

// skipOperands knows the instructions that Go emits: WebAssembly 1.0, sign extension, saturating
// conversions, and memory.copy and memory.fill.
func skipOperands(c *cursor, op byte, globals uint64) error {
	numbers := 0
	switch {
	case op <= 0x01, op == 0x05, op == opEnd, op == 0x0f, op == opDrop, op == 0x1b, 0x45 <= op && op <= 0xc4:
	case opBlock <= op && op <= opIf, op == opBr, op == opBrIf, op == opCall, 0x20 <= op && op <= 0x22, 0x3f <= op && op <= 0x42:
		numbers = 1
	case op == opCallIndirect, 0x28 <= op && op <= 0x3e: // loads and stores
		numbers = 2
	case op == opBrTable:
		numbers = int(c.count()) + 1
	case op == opGlobalGet, op == opGlobalSet:
		if c.number() >= globals { // the counter would make this valid
			return errMalformed
		}
	case op == 0x43: // f32.const
		c.take(4)
	case op == 0x44: // f64.const
		c.take(8)
	case op == opPrefixed:
		switch sub := c.number(); {
		case sub == 10: // memory.copy
			numbers = 2
		case sub == 11: // memory.fill
			numbers = 1
		case sub > 7:
			return fmt.Errorf("the module uses instruction 0xfc %d, which Go does not emit and this host does not run", sub)
		}
	default:
		return fmt.Errorf("the module uses instruction %#x, which Go does not emit and this host does not run", op)
	}
	for range numbers {
		c.number()
	}
	return nil
}
