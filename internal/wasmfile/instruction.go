package wasmfile

import (
	"encoding/binary"
	"fmt"
)

// The opcodes that are told apart by name.
const (
	Unreachable  = 0x00
	Nop          = 0x01
	Block        = 0x02
	Loop         = 0x03
	If           = 0x04
	Else         = 0x05
	End          = 0x0b
	Br           = 0x0c
	BrIf         = 0x0d
	BrTable      = 0x0e
	Return       = 0x0f
	Call         = 0x10
	CallIndirect = 0x11
	Drop         = 0x1a
	Select       = 0x1b
	LocalGet     = 0x20
	LocalSet     = 0x21
	LocalTee     = 0x22
	GlobalGet    = 0x23
	GlobalSet    = 0x24
	FirstLoad    = 0x28
	FirstStore   = 0x36
	I64Store     = 0x37
	LastStore    = 0x3e
	I32Const     = 0x41
	I64Const     = 0x42
	F32Const     = 0x43
	F64Const     = 0x44
	I32Eqz       = 0x45
	I32GtU       = 0x4b
	I64Eqz       = 0x50
	I32Add       = 0x6a
	I32Sub       = 0x6b
	I64Add       = 0x7c
	I32WrapI64   = 0xa7
	I64ExtendU   = 0xad
	LastNumeric  = 0xc4
	prefixed     = 0xfc
)

// NoResult is the type of a block that leaves nothing on the stack.
const NoResult = 0x40

// Instruction is one instruction with its operands.
type Instruction struct {
	Op byte
	// N is the index, depth, block type or integer constant, or the offset of a load or store.
	N int64
	// Raw is any other operands, as they are encoded. Those of a load or store come before N.
	Raw []byte
}

func hasNumber(op byte) bool {
	return Block <= op && op <= If || op == Br || op == BrIf || op == Call || LocalGet <= op && op <= GlobalSet || FirstLoad <= op && op <= 0x40
}

// Instruction reads one of the instructions that Go emits: WebAssembly 1.0, sign extension,
// saturating conversions, and memory.copy and memory.fill.
func (c *Cursor) Instruction() (Instruction, error) {
	in := Instruction{Op: c.Byte()}
	operands, numbers := c.Rest, uint64(0)
	switch op := in.Op; {
	case op == I32Const, op == I64Const:
		in.N = c.Signed()
		operands = c.Rest
	case FirstLoad <= op && op <= LastStore:
		numbers = 1 // the alignment
	case hasNumber(op), op <= Nop, op == Else, op == End, op == Return, op == Drop, op == Select, I32Eqz <= op && op <= LastNumeric:
	case op == CallIndirect:
		numbers = 2
	case op == BrTable:
		numbers = c.Count() + 1
	case op == F32Const:
		c.Take(4)
	case op == F64Const:
		c.Take(8)
	case op == prefixed:
		switch sub := c.Number(); {
		case sub == 10: // memory.copy
			numbers = 2
		case sub == 11: // memory.fill
			numbers = 1
		case sub > 7:
			return in, fmt.Errorf("the module uses instruction 0xfc %d, which Go does not emit and Perdure does not run", sub)
		}
	default:
		return in, fmt.Errorf("the module uses instruction %#x, which Go does not emit and Perdure does not run", op)
	}
	for range numbers {
		c.Number()
	}
	if in.Raw = operands[:len(operands)-len(c.Rest)]; hasNumber(in.Op) {
		in.N = int64(c.Number())
	}
	if c.Failed {
		return in, ErrMalformed
	}
	return in, nil
}

// Append appends the instruction's encoding.
func (in Instruction) Append(b []byte) []byte {
	b = append(append(b, in.Op), in.Raw...)
	if in.Op == I32Const || in.Op == I64Const {
		return AppendSigned(b, in.N)
	} else if hasNumber(in.Op) {
		return binary.AppendUvarint(b, uint64(in.N))
	}
	return b
}
