package wasmbuild

import (
	"slices"

	. "github.com/perdure/perdure/internal/wasmfile" //nolint:staticcheck // the patterns read best with bare opcodes
)

// Go compiles a function to a loop around a table of jumps, so that a goroutine can resume in its
// middle, and does its address arithmetic in 64 bits. Engines that compile quickly, as V8 does at
// first, run that as it stands. The rewrites here undo what is not needed.
const (
	resumeLocal = 0 // the place to jump to, which only the table reads
	stackLocal  = 1 // a copy of the stack pointer, which is global 0
)

type function struct {
	out []Instruction
	// open numbers the blocks around the current instruction, outermost first.
	open   []int
	blocks int
	// loop is the block around the table of jumps, and targets those whose ends the table goes to.
	loop    int
	targets []int

	hasStackLocal bool
}

func simplify(dst, code []byte) ([]byte, error) {
	var all []Instruction
	resumeReads := 0
	for c := (Cursor{Rest: code}); c.More(); {
		in, err := c.Instruction()
		if err != nil {
			return nil, err
		}
		if all = append(all, in); in.Op == LocalGet && in.N == resumeLocal {
			resumeReads++
		}
	}
	f := &function{out: make([]Instruction, 0, len(all))}
	f.hasStackLocal = len(all) > 2 && is(all[0], GlobalGet, 0) && is(all[1], LocalSet, stackLocal)
	for _, in := range all {
		switch in.Op {
		case Block, Loop, If:
			f.blocks++
			f.open = append(f.open, f.blocks)
		case End:
			f.open = f.open[:max(len(f.open)-1, 0)]
		case BrTable:
			if resumeReads == 1 {
				f.noteTable(in)
			}
		}
		for f.out = append(f.out, in); f.rewrite(); {
		}
	}
	for _, in := range f.out {
		dst = in.Append(dst)
	}
	return dst, nil
}

func is(in Instruction, op byte, n int64) bool { return in.Op == op && in.N == n }

// noteTable learns the table of jumps, if this is it: one that a loop leads to through nothing but
// the starts of blocks.
func (f *function) noteTable(table Instruction) {
	i := len(f.out) - 1
	if i < 0 || !is(f.out[i], LocalGet, resumeLocal) {
		return
	}
	blocks := 0
	for i--; i >= 0 && is(f.out[i], Block, NoResult); i-- {
		blocks++
	}
	if i < 0 || !is(f.out[i], Loop, NoResult) {
		return
	}
	f.loop = f.enclosing(int64(blocks))
	c := Cursor{Rest: table.Raw}
	for range c.Count() {
		if depth := c.Number(); depth < uint64(blocks) {
			f.targets = append(f.targets, f.enclosing(int64(depth)))
		} else {
			f.targets = append(f.targets, -1)
		}
	}
}

// enclosing is the block that a branch of that depth refers to, or zero for the function itself.
func (f *function) enclosing(depth int64) int {
	if depth < 0 || depth >= int64(len(f.open)) {
		return 0
	}
	return f.open[len(f.open)-1-int(depth)]
}

// ends returns the latest instructions if they have these opcodes.
func (f *function) ends(ops ...byte) []Instruction {
	tail := f.out[max(len(f.out)-len(ops), 0):]
	if !slices.EqualFunc(tail, ops, func(in Instruction, op byte) bool { return in.Op == op }) {
		return nil
	}
	return tail
}

func (f *function) replace(old []Instruction, with ...Instruction) bool {
	f.out = append(f.out[:len(f.out)-len(old)], with...)
	return true
}

// rewrite replaces the latest instructions with fewer that do the same, and reports whether it did.
func (f *function) rewrite() bool {
	if len(f.out) == 0 {
		return false
	}
	switch last := f.out[len(f.out)-1]; {
	case last.Op == Nop:
		return f.replace(f.ends(Nop))
	case last.Op == Br:
		return f.jumpDirectly()
	case FirstLoad <= last.Op && last.Op <= LastStore:
		return f.foldOffset()
	}
	if m := f.ends(If, Br, End); m != nil && m[0].N == NoResult && m[1].N > 0 && f.enclosing(m[1].N-1) != 0 {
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
	if m := f.ends(I32Eqz, I32Eqz, BrIf); m != nil {
		return f.replace(m, m[2])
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

// jumpDirectly turns a jump through the table into a plain branch, which is possible if it goes forwards.
func (f *function) jumpDirectly() bool {
	m := f.ends(I32Const, LocalSet, Br)
	if m == nil || f.loop == 0 || m[1].N != resumeLocal || f.enclosing(m[2].N) != f.loop || m[0].N < 0 || m[0].N >= int64(len(f.targets)) {
		return false
	}
	i, ahead := slices.BinarySearch(f.open, f.targets[m[0].N])
	return ahead && f.replace(m, Instruction{Op: Br, N: int64(len(f.open) - 1 - i)})
}

// foldOffset moves a constant that is added to the stack pointer into the load or store that uses
// the sum. The two differ only if the sum overflows, and an address in the stack does not.
func (f *function) foldOffset() bool {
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
func (f *function) startOfValue(i int) int {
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
