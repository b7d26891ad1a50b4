package machine

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryWayToRunForeverPassesATick(t *testing.T) {
	const tick, noLocals = 0xff, 0
	for name, want := range map[string][]byte{
		"a leaf":                       {noLocals, opI32Const, opLoop, opDrop, opEnd},
		"a loop":                       {noLocals, opLoop, typeNone, tick, opCall, 0, opBr, 0, opEnd, opEnd},
		"recursion":                    {1, 2, typeI32, tick, opCall, 0, opEnd},
		"recursion that skips a loop":  {noLocals, tick, opIf, typeNone, opLoop, typeNone, tick, opEnd, opEnd, opCallIndirect, 0, 0, opEnd},
		"operands that look like code": {noLocals, 0x43, opLoop, opLoop, opCall, opLoop, opBrTable, 1, opLoop, opLoop, 0x28, opLoop, 0x80, opLoop, opEnd},
	} {
		got, err := tickFunction(nil, bytes.ReplaceAll(want, []byte{tick}, nil), []byte{tick}, 1)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestCodeThatCouldEscapeTheTicksIsRefused(t *testing.T) {
	for name, body := range map[string][]byte{
		"setting the counter":    {0, opGlobalSet, 1, opEnd},
		"a tail call":            {0, 0x12, 0, opEnd},
		"an unknown instruction": {0, 0xfd, 0, opEnd},
		"a cut-off operand":      {0, opI32Const, 0x80},
	} {
		_, err := tickFunction(nil, body, nil, 1)
		require.Error(t, err, name)
	}
}

// FuzzConfine checks that no file makes the rewriting panic, and that its output can be read again.
func FuzzConfine(f *testing.F) {
	imports := slices.Concat([]byte{1}, appendSized(nil, []byte(wasiModule)), appendSized(nil, []byte("sched_yield")), []byte{0, 0})
	wasm := []byte(magic)
	for _, s := range []section{
		{importSection, imports},
		{memorySection, []byte{1, 0, 2}},
		{globalSection, []byte{1, typeI32, mutable, opI32Const, 0, opEnd}},
		{codeSection, []byte{1, 7, 0, opLoop, typeNone, opBr, 0, opEnd, opEnd}},
	} {
		wasm = appendSized(append(wasm, s.id), s.content)
	}
	for n := range len(wasm) + 1 {
		f.Add(wasm[:n])
	}
	f.Fuzz(func(t *testing.T, wasm []byte) {
		m, err := parse(wasm)
		if err != nil {
			return
		}
		if confined, err := m.confine(16); err == nil {
			again, err := parse(confined)
			require.NoError(t, err)
			require.Len(t, again.sections, len(m.sections))
		}
	})
}
