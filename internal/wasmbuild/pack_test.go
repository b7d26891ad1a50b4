//go:build !wasip1

package wasmbuild_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/perdure/perdure/internal/wasmbuild"
	"github.com/perdure/perdure/internal/wasmfile"
)

func run(t *testing.T, wasm []byte) string {
	engine := wazero.NewRuntime(t.Context())
	defer func() { _ = engine.Close(t.Context()) }()
	wasi_snapshot_preview1.MustInstantiate(t.Context(), engine)
	var out strings.Builder
	_, err := engine.InstantiateWithConfig(t.Context(), wasm, wazero.NewModuleConfig().WithStdout(&out).WithStderr(&out))
	require.NoError(t, err, out.String())
	return out.String()
}

func sizes(t *testing.T, wasm []byte) map[byte]float64 {
	sections, err := wasmfile.Split(wasm)
	require.NoError(t, err)
	sizes := map[byte]float64{}
	for _, s := range sections {
		sizes[s.ID] = float64(len(s.Content))
	}
	return sizes
}

func TestAPackedProgramIsSmallerAndDoesTheSame(t *testing.T) {
	path := filepath.Join(t.TempDir(), "exercise.wasm")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-ldflags=-s -w", "-o", path, "./testdata/exercise")
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	printed, err := build.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	plain, err := os.ReadFile(path)
	require.NoError(t, err)
	packed, err := wasmbuild.Pack(plain)
	require.NoError(t, err)

	want := run(t, plain)
	assert.Contains(t, want, "main.(*box[...]).name")
	assert.Contains(t, want, "nil pointer dereference")
	assert.Equal(t, want, run(t, packed))
	// A new Go whose output the patterns no longer fit shows here.
	before, after := sizes(t, plain), sizes(t, packed)
	assert.Less(t, after[wasmfile.CodeSection]/before[wasmfile.CodeSection], 0.8)
	assert.Less(t, after[wasmfile.DataSection]/before[wasmfile.DataSection], 0.85)

	later, err := wasmbuild.Pack(bytes.ReplaceAll(plain, []byte("go1.26"), []byte("go1.99")))
	require.NoError(t, err)
	assert.Equal(t, want, run(t, later))
	assert.Greater(t, sizes(t, later)[wasmfile.CodeSection], 1.1*after[wasmfile.CodeSection], "an unknown Go's functions keep their shape")

	_, err = wasmbuild.Pack(plain[:len(plain)/2])
	assert.ErrorIs(t, err, wasmfile.ErrMalformed)
}
