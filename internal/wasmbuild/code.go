package wasmbuild

import (
	"slices"

	. "github.com/perdure/perdure/internal/wasmfile" //nolint:staticcheck // the patterns read best with bare opcodes
)

// Go's code for Wasm is made so that a goroutine can stop in any call and resume there later. An
// engine compiles each function as it stands when it is first called, so a cold start takes time in
// proportion to the code that it touches. The rewrites keep the Go stack exactly as the runtime
// expects it, and leave a function of any unknown shape alone.
const (
	resumeLocal = 0 // the parameter: the place to start from
	stackLocal  = 1 // a copy of the stack pointer, which is global 0
)

var loadStackPointer = []Instruction{{Op: GlobalGet}, {Op: LocalSet, N: stackLocal}}

// packCode rewrites a code section, whose first function has the number that follows the imports.
// Unless reshape is set, it only shortens arithmetic.
func packCode(section []byte, imports int, reshape bool) ([]byte, error) {
	// The first pass finds the functions that are both understood and called by name.
	understood, called := make([]bool, imports), map[int64]bool{}
	if _, err := MapFunctions(section, func(dst, body []byte) ([]byte, error) {
		code, err := decode(body)
		understood = append(understood, parseFunction(code) != nil)
		for i := range code {
			if callee, _, ok := directCall(code[i:]); ok {
				called[callee] = true
			}
		}
		return dst, err
	}); err != nil {
		return nil, err
	}
	pushesForCaller := func(number int64) bool {
		return called[number] && number < int64(len(understood)) && understood[number]
	}

	number := int64(imports) - 1
	return MapFunctions(section, func(dst, body []byte) ([]byte, error) {
		number++
		code, err := decode(body)
		if f := parseFunction(code); f != nil && reshape {
			for i := range f.parts {
				f.parts[i].code = shortenCalls(f.parts[i].code, pushesForCaller)
			}
			code = f.assemble(pushesForCaller(number))
		}
		for _, in := range shorten(code) {
			dst = in.Append(dst)
		}
		return dst, err
	})
}

func decode(body []byte) ([]Instruction, error) {
	code := make([]Instruction, 0, len(body)/2)
	for c := (Cursor{Rest: body}); c.More(); {
		in, err := c.Instruction()
		if err != nil {
			return nil, err
		}
		code = append(code, in)
	}
	return code, nil
}

func is(in Instruction, op byte, n int64) bool { return in.Op == op && in.N == n }

func startsWith(code []Instruction, with ...Instruction) bool {
	return len(code) >= len(with) && slices.EqualFunc(code[:len(with)], with, func(a, b Instruction) bool { return is(a, b.Op, b.N) })
}

func endsWith(code []Instruction, with ...Instruction) bool {
	return startsWith(code[max(len(code)-len(with), 0):], with...)
}

// nesting is the change that an instruction makes to the number of open blocks.
func nesting(in Instruction) int64 {
	switch in.Op {
	case Block, Loop, If:
		return 1
	case End:
		return -1
	}
	return 0
}
