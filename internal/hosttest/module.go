//go:build !wasip1

package hosttest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/internal/wasmbuild"
)

// The packages that tests build most.
const (
	// StockAgent is the coding agent that Perdure ships.
	StockAgent = "./wasm/agent"
	// CommandLine is the program perdure.
	CommandLine = "./cmd/perdure"
	// Probe is a small guest that exercises each part of the ABI.
	Probe = "./internal/hosttest/testdata/probe"
)

// keepModules is how long a module stays in the cache after its last use.
const keepModules = time.Hour

// Root is the repository's top folder.
var Root = sync.OnceValues(func() (string, error) {
	out, err := output(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/perdure/perdure"))
	return strings.TrimSpace(out), err
})

var modules sync.Map // package -> func() (string, error)

// Build compiles a main package, named from the repository's top, and returns the module's path.
// It links once for each state of the sources, across processes.
func Build(pkg string) (string, error) {
	return buildOnce(pkg, ".wasm", "GOOS=wasip1", "GOARCH=wasm")
}

// BuildProgram is [Build] for this machine.
func BuildProgram(pkg string) (string, error) { return buildOnce(pkg, "") }

func buildOnce(pkg, extension string, target ...string) (string, error) {
	once, _ := modules.LoadOrStore(pkg+extension, sync.OnceValues(func() (string, error) { return build(pkg, extension, target) }))
	return once.(func() (string, error))()
}

func build(pkg, extension string, target []string) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	isModule := extension == ".wasm"
	goTool := func(verb string, args ...string) (string, error) {
		flags := []string{"-trimpath", "-buildvcs=false"}
		if isModule {
			flags = wasmbuild.CompileFlags()
		}
		cmd := exec.Command("go", slices.Concat([]string{verb}, flags, args)...)
		cmd.Dir, cmd.Env = root, append(append(os.Environ(), "CGO_ENABLED=0"), target...)
		return output(cmd)
	}
	listing, err := goTool("list", "-deps", "-export", "-f", "{{.BuildID}} {{.Dir}}", pkg, "./internal/wasmbuild")
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(listing) {
		if _, dir, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(dir, root) {
			dependOn(dir)
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "perdure-test-modules")
	path := filepath.Join(cache, fmt.Sprintf("%x%s", sha256.Sum256([]byte(listing)), extension))
	if now := time.Now(); os.Chtimes(path, now, now) == nil {
		return path, nil
	}
	prune(cache)
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return "", err
	}
	if isModule {
		return path, wasmbuild.Build(context.Background(), root, pkg, path)
	}
	partial := fmt.Sprintf("%s.%d", path, os.Getpid())
	if _, err := goTool("build", "-ldflags=-s -w", "-o", partial, pkg); err != nil {
		return "", err
	}
	return path, os.Rename(partial, path)
}

// dependOn opens a folder, so that go test does not reuse a result after a file in it has changed.
func dependOn(dir string) { _, _ = os.ReadDir(dir) }

// prune is only housekeeping, so it reports nothing.
func prune(cache string) {
	entries, _ := os.ReadDir(cache)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepModules {
			_ = os.Remove(filepath.Join(cache, entry.Name()))
		}
	}
}

// Tool returns a command for one of the repository's npm programs, such as node or wrangler, which
// runs offline and on the repository's own Node.
func Tool(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	root, err := Root()
	if err != nil {
		return nil, err
	}
	bin := filepath.Join(root, "node_modules", ".bin")
	if _, err := os.Stat(filepath.Join(bin, name)); err != nil {
		return nil, fmt.Errorf("%s is not installed: run npm ci in %s", name, root)
	}
	cmd := exec.CommandContext(ctx, filepath.Join(bin, name), args...)
	cmd.Dir = root
	cmd.Env = []string{
		"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "NO_COLOR=1",
		"WRANGLER_SEND_METRICS=false", "WRANGLER_HIDE_BANNER=true", "CLOUDFLARE_CF_FETCH_ENABLED=false",
	}
	return cmd, nil
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}
