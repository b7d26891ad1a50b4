package wasmbuild

import (
	"slices"

	. "github.com/perdure/perdure/internal/wasmfile" //nolint:staticcheck // the patterns read best with bare opcodes
)

// peephole replaces short runs of instructions with fewer that do the same. Most are Go's address
// arithmetic, which it does in 64 bits.
type peephole struct {
	out           []Instruction
	depth         int64 // how many blocks are open
	hasStackLocal bool
}

var (
	// opposites pairs the comparisons of i64: eq and ne, lt and ge, gt and le, signed and not.
	opposites = map[byte]byte{0x51: 0x52, 0x52: 0x51, 0x53: 0x59, 0x59: 0x53, 0x54: 0x5a, 0x5a: 0x54, 0x55: 0x57, 0x57: 0x55, 0x56: 0x58, 0x58: 0x56}
	// narrowLoads turns i64.load, load8_u and load32_u into the loads of their low 32 bits.
	narrowLoads = map[byte]byte{0x29: 0x28, 0x31: 0x2d, 0x35: 0x28}
)

func shorten(code []Instruction) []Instruction {
	f := &peephole{out: make([]Instruction, 0, len(code)), hasStackLocal: startsWith(code, loadStackPointer...)}
	for _, in := range code {
		f.depth += nesting(in)
		for f.out = append(f.out, in); f.rewrite(); {
		}
	}
	return f.out
}

// ends returns the latest instructions if they have these opcodes.
func (f *peephole) ends(ops ...byte) []Instruction {
	tail := f.out[max(len(f.out)-len(ops), 0):]
	if !slices.EqualFunc(tail, ops, func(in Instruction, op byte) bool { return in.Op == op }) {
		return nil
	}
	return tail
}

func (f *peephole) replace(old []Instruction, with ...Instruction) bool {
	f.out = append(f.out[:len(f.out)-len(old)], with...)
	return true
}

// rewrite replaces the latest instructions with fewer that do the same, and reports whether it did.
func (f *peephole) rewrite() bool {
	if len(f.out) == 0 {
		return false
	}
	switch last := f.out[len(f.out)-1]; {
	case last.Op == Nop:
		return f.replace(f.ends(Nop))
	case FirstLoad <= last.Op && last.Op <= LastStore:
		return f.foldOffset()
	}
	if m := f.ends(If, Br, End); m != nil && m[0].N == NoResult && m[1].N > 0 && m[1].N <= f.depth {
		return f.replace(m, Instruction{Op: BrIf, N: m[1].N - 1})
	}
	if m := f.ends(I64ExtendU, I64Const, I64Add, I32WrapI64); m != nil {
		return f.replace(m, Instruction{Op: I32Const, N: int64(int32(m[1].N))}, Instruction{Op: I32Add})
	}
	if m := f.ends(I64Const, I32WrapI64); m != nil {
		return f.replace(m, Instruction{Op: I32Const, N: int64(int32(m[0].N))})
	}
	if m := f.ends(I64ExtendU, I32WrapI64); m != nil {
		return f.replace(m)
	}
	if m := f.ends(I64ExtendU, I64Eqz); m != nil {
		return f.replace(m, Instruction{Op: I32Eqz})
	}
	for _, test := range [...]byte{BrIf, If, I32Eqz} {
		if m := f.ends(I32Eqz, I32Eqz, test); m != nil {
			return f.replace(m, m[2])
		}
	}
	if n := len(f.out); n >= 2 {
		m := f.out[n-2:]
		if op, ok := opposites[m[0].Op]; ok && m[1].Op == I32Eqz {
			return f.replace(m, Instruction{Op: op})
		}
		// Memory is little-endian. An alignment is only a hint, but may not exceed the width.
		if op, ok := narrowLoads[m[0].Op]; ok && m[1].Op == I32WrapI64 {
			return f.replace(m, Instruction{Op: op, N: m[0].N, Raw: []byte{min(m[0].Raw[0], 2)}})
		}
	}
	if m := f.ends(LocalSet, LocalGet); m != nil && m[0].N == m[1].N && m[0].N > stackLocal {
		return f.replace(m, Instruction{Op: LocalTee, N: m[0].N})
	}
	// A return adds to the stack pointer twice: for its frame, and for the return address.
	if m := f.ends(I32Const, I32Add, LocalTee, GlobalSet, LocalGet, I32Const, I32Add, LocalTee, GlobalSet); m != nil &&
		m[2].N == m[4].N && m[2].N == m[7].N && m[3].N == m[8].N {
		return f.replace(m, Instruction{Op: I32Const, N: int64(int32(m[0].N + m[5].N))}, m[1], m[2], m[3])
	}
	return false
}

// foldOffset moves a constant that is added to the stack pointer into the load or store that uses
// the sum. The two differ only if the sum overflows, and an address in the stack does not.
func (f *peephole) foldOffset() bool {
	access := len(f.out) - 1
	end := access
	if f.out[access].Op >= FirstStore {
		end = f.startOfValue(access)
	}
	if !f.hasStackLocal || end < 3 {
		return false
	}
	base, constant, add := f.out[end-3], f.out[end-2], f.out[end-1]
	if !is(base, LocalGet, stackLocal) || constant.Op != I32Const || constant.N < 0 || add.Op != I32Add || f.out[access].N >= 1<<31 {
		return false
	}
	f.out[access].N += constant.N
	f.out = slices.Delete(f.out, end-2, end)
	return true
}

// startOfValue finds the first of the instructions that compute the value on top of the stack
// before position i, or returns zero if they are not plain arithmetic and loads.
func (f *peephole) startOfValue(i int) int {
	for wanted := 1; wanted > 0; {
		if i--; i < 0 {
			return 0
		}
		switch op := f.out[i].Op; {
		case op == LocalGet, op == GlobalGet, I32Const <= op && op <= F64Const:
			wanted--
		case op == I64Add, op == I32Add:
			wanted++
		case FirstLoad <= op && op < FirstStore, op == LocalTee, op == I32Eqz, op == I64Eqz, I32WrapI64 <= op && op <= LastNumeric:
		default:
			return 0
		}
	}
	return i
}
