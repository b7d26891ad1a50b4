package wasmbuild

import (
	"math"
	"slices"

	. "github.com/perdure/perdure/internal/wasmfile" //nolint:staticcheck // the patterns read best with bare opcodes
)

// A Go caller pushes its return address on the Go stack, and passes zero as the place to start
// from. There are many more calls than functions, so here it passes the address and the callee
// pushes it. A place has 16 bits and an address more, so the callee can tell which it has got.
const lastPlace = 0xffff

var (
	// makeRoom leaves the address of a new word of the Go stack on Wasm's stack.
	makeRoom = []Instruction{
		{Op: LocalGet, N: stackLocal}, {Op: I32Const, N: 8}, {Op: I32Sub}, {Op: LocalTee, N: stackLocal}, {Op: GlobalSet},
		{Op: LocalGet, N: stackLocal},
	}
	storeWord = Instruction{Op: I64Store, Raw: []byte{3}}
	// directCallLength counts the address, the store, the zero and the call itself.
	directCallLength = len(makeRoom) + 4
)

// directCall recognises a call by name at the start of code.
func directCall(code []Instruction) (callee, returnAddress int64, ok bool) {
	if len(code) < directCallLength || !startsWith(code, makeRoom...) {
		return 0, 0, false
	}
	address, call := code[len(makeRoom)], code[directCallLength-1]
	return call.N, address.N, address.Op == I64Const && lastPlace < address.N && address.N <= math.MaxUint32 &&
		startsWith(code[len(makeRoom)+1:], storeWord, Instruction{Op: I32Const}) && call.Op == Call
}

// pushForCaller is the callee's half. If it was passed an address, it pushes that and runs then.
func pushForCaller(then ...Instruction) []Instruction {
	return slices.Concat(
		[]Instruction{{Op: LocalGet, N: resumeLocal}, {Op: I32Const, N: lastPlace}, {Op: I32GtU}, {Op: If, N: NoResult}},
		makeRoom, []Instruction{{Op: LocalGet, N: resumeLocal}, {Op: I64ExtendU}, storeWord}, then, []Instruction{{Op: End}},
	)
}

// shortenCalls rewrites the calls in one part of a function.
func shortenCalls(code []Instruction, pushesForCaller func(callee int64) bool) []Instruction {
	out := make([]Instruction, 0, len(code))
	for len(code) > 0 {
		if callee, address, ok := directCall(code); ok && pushesForCaller(callee) {
			out = append(out, Instruction{Op: I32Const, N: int64(int32(address))}, code[directCallLength-1])
			code = code[directCallLength:]
		} else if startsWith(code, loadStackPointer[0], loadStackPointer[1], Instruction{Op: unwindIf}, Instruction{Op: End}) {
			// Only the calls for a nil pointer and for more stack end an "if", and both always unwind.
			// Saying so spares the usual path from saving its registers for them.
			out, code = append(out, Instruction{Op: Return}, Instruction{Op: End}), code[4:]
		} else {
			out, code = append(out, code[0]), code[1:]
		}
	}
	return out
}
