// Package wasmbuild makes an agent's module: go build, and then a pass that makes the result
// smaller and quicker without changing what it does. A module straight from go build runs too.
package wasmbuild

import (
	"context"
	"fmt"
	"go/version"
	"os"
	"os/exec"
	"slices"

	"github.com/perdure/perdure/internal/wasmfile"
)

// CompileFlags are the flags that a module's packages are compiled with. Packages that are off the
// path of a turn are not inlined, which makes the module compress better.
func CompileFlags() []string {
	const own = "github.com/perdure/perdure/"
	flags := []string{"-trimpath", "-buildvcs=false"}
	for _, cold := range []string{
		own + "api/...", own + "tools/...", own + "env/...", own + "internal/files", own + "internal/mcpwire", own + "model/scripted",
		own + "internal/archive", own + "internal/harness", own + "internal/settings", own + "internal/zones", own + "internal/excerpt",
		"github.com/aymanbagabas/...", "github.com/bmatcuk/...", "github.com/tidwall/pretty", "regexp/...", "log/...", "net/...", "os", "fmt", "io/fs",
	} {
		flags = append(flags, "-gcflags="+cold+"=-l")
	}
	return flags
}

// Build compiles the main package pkg, as seen from the folder dir, to the module out. If the
// compiler fails, the error holds what it printed.
func Build(ctx context.Context, dir, pkg, out string) error {
	partial, err := os.CreateTemp("", "agent-*.wasm")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()
	if err := partial.Close(); err != nil {
		return err
	}
	args := slices.Concat([]string{"build", "-buildmode=c-shared", "-ldflags=-s -w", "-o", partial.Name()}, CompileFlags(), []string{pkg})
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	if printed, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, printed)
	}
	return PackFile(partial.Name(), out)
}

// PackFile writes the packed form of one module to another file, which may be the same.
func PackFile(from, to string) error {
	wasm, err := os.ReadFile(from)
	if err == nil {
		wasm, err = Pack(wasm)
	}
	if err != nil {
		return err
	}
	// Renamed into place, so that a host that watches the file never sees half of it.
	partial := fmt.Sprintf("%s.%d", to, os.Getpid())
	if err := os.WriteFile(partial, wasm, 0o644); err != nil {
		return err
	}
	return os.Rename(partial, to)
}

// Pack rewrites a module that Go has linked.
func Pack(wasm []byte) ([]byte, error) {
	sections, err := wasmfile.Split(wasm)
	imports := 0
	for i := 0; err == nil && i < len(sections); i++ {
		switch s := &sections[i]; s.ID {
		case wasmfile.ImportSection:
			// Go imports nothing but functions, which come first in the numbering.
			imports = int((&wasmfile.Cursor{Rest: s.Content}).Count())
		case wasmfile.CodeSection:
			s.Content, err = packCode(s.Content, imports, slices.ContainsFunc(sections, namesKnownGo))
		case wasmfile.DataSection:
			s.Content, err = packData(s.Content)
		}
	}
	if err != nil {
		return nil, err
	}
	return wasmfile.Join(sections), nil
}

// knownGo is the release whose runtime the rewriting of functions was read against. A later one
// could resume a goroutine somewhere new, with no sign of that in the code.
const knownGo = "go1.26"

// namesKnownGo reports whether a section is the one in which the linker gives that release.
func namesKnownGo(s wasmfile.Section) bool {
	c := wasmfile.Cursor{Rest: s.Content}
	if s.ID != wasmfile.CustomSection || string(c.Sized()) != "producers" {
		return false
	}
	// The first value of the first field is the language's name and version.
	_, _, _, _ = c.Count(), c.Sized(), c.Count(), c.Sized()
	return version.Lang(string(c.Sized())) == knownGo
}
