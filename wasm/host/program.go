//go:build !wasip1

package host

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/perdure/perdure/wasm/internal/machine"
)

// maxModule is the largest module file, twice what a Worker takes.
const maxModule = 128 << 20

// program is one version of the module, compiled.
type program struct {
	code      machine.Code
	instances sync.WaitGroup
}

// source is what the host knows of the module's file.
type source struct {
	mu sync.Mutex
	// seen is the file when it was last read, whether or not it compiled.
	seen os.FileInfo
	// sum is the hash of the running program.
	sum [sha256.Size]byte
}

// Reload reads the module again and, if it differs, moves every space to it: each instance stops
// in good order and the new code takes up its work. After an error the old code goes on running.
func (h *Host) Reload(ctx context.Context) error {
	h.source.mu.Lock()
	defer h.source.mu.Unlock()
	return h.reload(ctx)
}

// reloadIfReplaced holds up only the caller that notices; the rest use the old code meanwhile.
func (h *Host) reloadIfReplaced(ctx context.Context) {
	if h.options.Module == "" || !h.source.mu.TryLock() {
		return
	}
	defer h.source.mu.Unlock()
	now, err := os.Stat(h.options.Module)
	if seen := h.source.seen; err != nil || os.SameFile(now, seen) && now.Size() == seen.Size() && now.ModTime().Equal(seen.ModTime()) {
		return
	}
	if err := h.reload(context.WithoutCancel(ctx)); err != nil {
		h.options.Logger.Error("the module was replaced by one that cannot run, so the old one goes on", "error", err)
	}
}

func (h *Host) read() ([]byte, error) {
	if h.options.Module == "" {
		return h.options.Wasm, nil
	}
	info, err := os.Stat(h.options.Module)
	if err != nil {
		return nil, err
	}
	if h.source.seen = info; !info.Mode().IsRegular() || info.Size() > maxModule {
		return nil, fmt.Errorf("%s is not a file of at most %d MiB", h.options.Module, maxModule>>20)
	}
	return os.ReadFile(h.options.Module)
}

func (h *Host) reload(ctx context.Context) error {
	wasm, err := h.read()
	if err != nil {
		return fmt.Errorf("reading the module: %w", err)
	}
	sum := sha256.Sum256(wasm)
	if sum == h.source.sum {
		return nil
	}
	code, err := machine.Compile(ctx, h.engine, wasm, h.options.MaxMemory, h.options.CacheDir)
	if err != nil {
		return fmt.Errorf("loading %s: %w", cmp.Or(h.options.Module, "the module"), err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errors.Join(errClosed, code.Close())
	}
	for _, s := range h.spaces {
		// Work that was running, or that kept crashing the old code, goes on at once.
		resume := s.failures > 0 || s.current != nil && !s.current.isQuiet()
		if s.retire(errReplaced); resume && !s.isGate() {
			s.failures = 0
			s.startWake()
		}
	}
	h.discard(h.program)
	h.program, h.source.sum = &program{code: code}, sum
	return nil
}

// discard frees a program once its last instance is done. The mutex is held.
func (h *Host) discard(p *program) {
	if p == nil {
		return
	}
	h.running.Go(func() {
		p.instances.Wait()
		if err := p.code.Close(); err != nil {
			h.options.Logger.Warn("the old module could not be freed", "error", err)
		}
	})
}
