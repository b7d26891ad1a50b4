package machine

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/wasmfile"
)

func TestEveryWayToRunForeverPassesATick(t *testing.T) {
	const tick, noLocals = 0xff, 0
	for name, want := range map[string][]byte{
		"a leaf":                       {noLocals, wasmfile.I32Const, wasmfile.Loop, wasmfile.Drop, wasmfile.End},
		"a loop":                       {noLocals, wasmfile.Loop, wasmfile.NoResult, tick, wasmfile.Call, 0, wasmfile.Br, 0, wasmfile.End, wasmfile.End},
		"recursion":                    {1, 2, typeI32, tick, wasmfile.Call, 0, wasmfile.End},
		"recursion that skips a loop":  {noLocals, tick, wasmfile.If, wasmfile.NoResult, wasmfile.Loop, wasmfile.NoResult, tick, wasmfile.End, wasmfile.End, wasmfile.CallIndirect, 0, 0, wasmfile.End},
		"operands that look like code": {noLocals, 0x43, wasmfile.Loop, wasmfile.Loop, wasmfile.Call, wasmfile.Loop, wasmfile.BrTable, 1, wasmfile.Loop, wasmfile.Loop, 0x28, wasmfile.Loop, 0x80, wasmfile.Loop, wasmfile.End},
	} {
		got, err := rewrite(bytes.ReplaceAll(want, []byte{tick}, nil), []byte{tick}, 1)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestCodeThatCouldEscapeTheTicksIsRefused(t *testing.T) {
	for name, body := range map[string][]byte{
		"setting the counter":    {0, wasmfile.GlobalSet, 1, wasmfile.End},
		"a tail call":            {0, 0x12, 0, wasmfile.End},
		"an unknown instruction": {0, 0xfd, 0, wasmfile.End},
		"a cut-off operand":      {0, wasmfile.I32Const, 0x80},
	} {
		_, err := rewrite(body, nil, 1)
		require.Error(t, err, name)
	}
}

// FuzzConfine checks that no file makes the rewriting panic, and that its output can be read again.
func FuzzConfine(f *testing.F) {
	imports := slices.Concat([]byte{1}, wasmfile.AppendSized(nil, []byte(wasiModule)), wasmfile.AppendSized(nil, []byte("sched_yield")), []byte{0, 0})
	wasm := wasmfile.Join(nil)
	for _, s := range []wasmfile.Section{
		{ID: wasmfile.ImportSection, Content: imports},
		{ID: wasmfile.MemorySection, Content: []byte{1, 0, 2}},
		{ID: wasmfile.GlobalSection, Content: []byte{1, typeI32, mutable, wasmfile.I32Const, 0, wasmfile.End}},
		{ID: wasmfile.CodeSection, Content: []byte{1, 7, 0, wasmfile.Loop, wasmfile.NoResult, wasmfile.Br, 0, wasmfile.End, wasmfile.End}},
	} {
		wasm = wasmfile.AppendSized(append(wasm, s.ID), s.Content)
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

// rewrite adds ticks to the body of one short function.
func rewrite(body, tick []byte, globals uint64) ([]byte, error) {
	section, err := wasmfile.MapFunctions(wasmfile.AppendSized([]byte{1}, body), func(dst, code []byte) ([]byte, error) {
		return addTicks(dst, code, tick, globals)
	})
	return section[min(len(section), 2):], err
}
