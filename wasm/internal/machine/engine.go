// Package machine runs a module's code on any engine: it confines the module, supplies the little
// of WASI that the Go runtime needs, and takes one step at a time.
package machine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/internal/host/abi"
)

// Engine compiles Wasm.
type Engine struct {
	Name string
	// Compile may keep its result in cacheDir, which is for this module alone, unless that is empty.
	Compile func(ctx context.Context, wasm []byte, cacheDir string) (Code, error)
}

// Code is a compiled module. Each of its imports is to be served by [Import].
type Code interface {
	Instantiate(m *Machine) (Instance, error)
	// Close is called once every instance is closed.
	Close() error
}

// Instance is one copy of a module, used by one goroutine at a time.
type Instance interface {
	// Call runs an export whose parameters, and result if it has one, are i32.
	Call(export string, args ...uint32) (uint32, error)
	Close() error
}

// cachedModules is how many compiled modules a cache keeps for each engine.
const cachedModules = 4

// Compile confines wasm to maxMemory bytes, makes it stoppable, and compiles it.
func Compile(ctx context.Context, e Engine, wasm []byte, maxMemory int64, cacheRoot string) (Code, error) {
	m, err := parse(wasm)
	if err != nil {
		return nil, err
	}
	if err := abi.Check(m.exports); err != nil {
		return nil, err
	}
	if wasm, err = m.confine(uint64(min(maxMemory/pageSize, maxPages))); err != nil {
		return nil, err
	}
	if cacheRoot == "" {
		return e.Compile(ctx, wasm, "")
	}
	sum := sha256.Sum256(wasm)
	prefix := e.Name + "-module-"
	dir := filepath.Join(cacheRoot, fmt.Sprintf("%s%x", prefix, sum[:16]))
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chtimes(dir, time.Time{}, time.Now())); err != nil {
		return nil, fmt.Errorf("the compilation cache: %w", err)
	}
	prune(cacheRoot, prefix)
	code, err := e.Compile(ctx, wasm, dir)
	if err != nil && ctx.Err() == nil {
		// The fault may lie in the cache or the disk under it, which the module can do without.
		_ = os.RemoveAll(dir)
		return e.Compile(ctx, wasm, "")
	}
	return code, err
}

// prune removes the modules that were used longest ago. A failure only costs disk space.
func prune(root, prefix string) {
	entries, _ := os.ReadDir(root)
	var cached []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), prefix) {
			cached = append(cached, info)
		}
	}
	slices.SortFunc(cached, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range cached[min(len(cached), cachedModules):] {
		_ = os.RemoveAll(filepath.Join(root, info.Name()))
	}
}
