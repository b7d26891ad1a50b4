package wasmbuild

import (
	"encoding/binary"
	"slices"

	. "github.com/perdure/perdure/internal/wasmfile" //nolint:staticcheck // the patterns read best with bare opcodes
)

// Opcodes that Wasm does not use stand for the branches that leave a part.
const (
	jump     = 0xf0 + iota // to the place N
	unwindIf               // out of the function, because the goroutine has stopped
)

// function is a Go function, taken apart. Go lays one out as a loop around a table that leads to
// each of its parts, and sends every jump through that table. Put together again, it has direct
// branches for the jumps that go forwards, and its table leads only where it has to.
type function struct {
	parts []part
	// partAt maps a place to its part.
	partAt []int
}

type part struct {
	code []Instruction
	// resumable is set if a goroutine can resume here.
	resumable bool
}

var (
	plainEnd     = []Instruction{{Op: Unreachable}, {Op: End}}
	unwindingEnd = []Instruction{{Op: Unreachable}, {Op: End}, {Op: I32Const, N: 1}, {Op: End}}
)

// parseFunction returns nil unless the code is laid out as expected.
func parseFunction(code []Instruction) *function {
	if !startsWith(code, loadStackPointer...) {
		return nil
	}
	code = code[len(loadStackPointer):]
	unwinds := startsWith(code, Instruction{Op: Block, N: NoResult}) && endsWith(code, unwindingEnd...)
	switch {
	case unwinds:
		code = code[1 : len(code)-len(unwindingEnd)]
	case endsWith(code, plainEnd...):
		code = code[:len(code)-len(plainEnd)]
	default:
		return nil
	}
	loops := startsWith(code, Instruction{Op: Loop, N: NoResult}) && endsWith(code, Instruction{Op: End})
	if loops {
		code = code[1 : len(code)-1]
	}
	// A function of one part, as assembly often is, has no table.
	f := &function{parts: make([]part, 1), partAt: []int{0}}
	blocks := max(slices.IndexFunc(code, func(in Instruction) bool { return !is(in, Block, NoResult) }), 0)
	if startsWith(code[blocks:], Instruction{Op: LocalGet, N: resumeLocal}, Instruction{Op: BrTable}, Instruction{Op: End}) {
		table := Cursor{Rest: code[blocks+1].Raw}
		f.partAt = make([]int, table.Count()+1)
		for place := range f.partAt {
			f.partAt[place] = int(table.Number())
		}
		code = code[blocks+3:]
	} else {
		blocks = 1
	}
	if f.partAt[0] != 0 || slices.Max(f.partAt) >= blocks || !f.split(code, blocks, loops, unwinds) {
		return nil
	}
	f.markResumable()
	return f
}

// split cuts the code at the end of each of the table's blocks.
func (f *function) split(code []Instruction, blocks int, loops, unwinds bool) (understood bool) {
	depth := int64(0)
	for _, in := range code {
		p := &f.parts[len(f.parts)-1]
		// Which of the blocks that are outside the table's own a branch leads to, if any.
		outside := in.N - depth - int64(blocks-len(f.parts))
		switch depth += nesting(in); {
		case depth < 0:
			depth, f.parts = 0, append(f.parts, part{})
		case (in.Op == Br || in.Op == BrIf) && in.N >= depth:
			n := len(p.code)
			if in.Op == BrIf && unwinds && (loops && outside == 1 || !loops && outside == 0) {
				p.code = append(p.code, Instruction{Op: unwindIf})
			} else if in.Op == Br && loops && outside == 0 && n >= 2 && p.code[n-2].Op == I32Const && is(p.code[n-1], LocalSet, resumeLocal) &&
				0 <= p.code[n-2].N && p.code[n-2].N < int64(len(f.partAt)) {
				p.code = append(p.code[:n-2], Instruction{Op: jump, N: p.code[n-2].N})
			} else {
				return false
			}
		// An indirect call borrows the parameter for a moment. Nothing else may read it.
		case in.Op == BrTable, is(in, LocalGet, resumeLocal) && !endsWith(p.code, Instruction{Op: LocalSet, N: resumeLocal}, Instruction{Op: I32Const}):
			return false
		default:
			p.code = append(p.code, in)
		}
	}
	return len(f.parts) == blocks
}

// markResumable follows the runtime, which resumes at the start, after a call, and, when a panic
// is recovered, at the call of the deferred functions. That call has a part to itself.
func (f *function) markResumable() {
	for i := range f.parts {
		code := slices.DeleteFunc(f.parts[i].code, func(in Instruction) bool { return in.Op == Nop })
		f.parts[i] = part{code, i == 0 || endsWith(f.parts[i-1].code, Instruction{Op: unwindIf}) || startsWith(code, makeRoom...)}
	}
}

// assemble gives the function's code. If pushes is set, it pushes its callers' return addresses.
func (f *function) assemble(pushes bool) []Instruction {
	inTable, hasBlock := make([]bool, len(f.parts)), make([]bool, len(f.parts))
	var loops, unwinds bool
	for i, p := range f.parts {
		inTable[i] = inTable[i] || p.resumable
		for _, in := range p.code {
			unwinds = unwinds || in.Op == unwindIf
			if in.Op != jump {
				continue
			}
			if to := f.partAt[in.N]; to > i {
				hasBlock[to] = true
			} else {
				inTable[to], loops = true, true
			}
		}
	}
	// A part's block ends where the part begins. They nest in order, the first innermost.
	blockOf, blocks := make([]int64, len(f.parts)), int64(0)
	for i := range f.parts {
		if hasBlock[i] = hasBlock[i] || inTable[i]; hasBlock[i] {
			blockOf[i] = blocks
			blocks++
		}
	}

	out, unwindBlock, end := slices.Clone(loadStackPointer), blocks, plainEnd
	if unwinds {
		out, end = append(out, Instruction{Op: Block, N: NoResult}), unwindingEnd
	}
	if loops {
		out, end = append(out, Instruction{Op: Loop, N: NoResult}), slices.Concat([]Instruction{{Op: End}}, end)
		unwindBlock++
	}
	out = append(out, slices.Repeat([]Instruction{{Op: Block, N: NoResult}}, int(blocks))...)
	if pushes {
		out = append(out, pushForCaller(Instruction{Op: Br, N: 1})...)
	}
	out = append(out, f.table(inTable, blockOf)...)

	closed := int64(0)
	for i, p := range f.parts {
		if hasBlock[i] {
			out = append(out, Instruction{Op: End})
			closed++
		}
		depth := int64(0)
		for _, in := range p.code {
			switch depth += nesting(in); {
			case in.Op == unwindIf:
				out = append(out, Instruction{Op: BrIf, N: depth + unwindBlock - closed})
			case in.Op != jump:
				out = append(out, in)
			case f.partAt[in.N] > i:
				out = append(out, Instruction{Op: Br, N: depth + blockOf[f.partAt[in.N]] - closed})
			default:
				out = append(out, Instruction{Op: I32Const, N: in.N}, Instruction{Op: LocalSet, N: resumeLocal}, Instruction{Op: Br, N: depth + blocks - closed})
			}
		}
	}
	return append(out, end...)
}

// table leads to the parts that are in it. Any other place traps.
func (f *function) table(inTable []bool, blockOf []int64) []Instruction {
	if !slices.Contains(inTable[1:], true) {
		return nil
	}
	const trap = 0
	var depths []int64
	for _, part := range f.partAt {
		if depths = append(depths, trap); inTable[part] {
			depths[len(depths)-1] = 1 + blockOf[part]
		}
	}
	for depths[len(depths)-1] == trap {
		depths = depths[:len(depths)-1]
	}
	operands := binary.AppendUvarint(nil, uint64(len(depths)))
	for _, depth := range append(depths, trap) {
		operands = binary.AppendUvarint(operands, uint64(depth))
	}
	return []Instruction{{Op: Block, N: NoResult}, {Op: LocalGet, N: resumeLocal}, {Op: BrTable, Raw: operands}, {Op: End}, {Op: Unreachable}}
}
