package lint

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/perdure/perdure"
	root   = "../.."
)

// layers lists the folders from the top down; "." is the root package. A package may depend on its
// own layer and those below. Packages in other folders, such as internal/, have no layer, but
// whatever they import counts against those that import them.
var layers = []string{"cmd", "wasm", ".", "api", "telemetry", "tools", "core", "model", "runner", "env", "durable", "storage", "fetch"}

var (
	portableLayers = []string{"api", "tools", "core", "model", "env", "durable", "storage", "fetch"}
	nativePackages = []string{"storage/sqlite", "fetch/nethttp", "fetch/roundtrip"}
	// friends may use durable.Internals.
	friends = []string{"api", "core", "durable"}
	// heavy is what would bloat a module, or could not run in one.
	heavy = []string{"net/http", "os/exec", "runtime/cgo"}
)

// pkg is a package of this module, with paths inside the module written as "./folder".
type pkg struct{ imports, deps []string }

func layerOf(path string) string {
	if path == "." {
		return path
	}
	inside, ok := strings.CutPrefix(path, "./")
	if folder, _, _ := strings.Cut(inside, "/"); ok && slices.Contains(layers, folder) {
		return folder
	}
	return ""
}

func portable(path string) bool {
	return slices.Contains(portableLayers, layerOf(path)) && !slices.Contains(nativePackages, path[2:])
}

func breaches(packages map[string]pkg) (found []string) {
	for path, p := range packages {
		if portable(path) && slices.Contains(p.imports, "os") {
			found = append(found, path+" is portable but imports os")
		}
		if layer := layerOf(path); layer != "" && !slices.Contains(friends, layer) && slices.Contains(p.imports, "./internal/friend") {
			found = append(found, path+" must keep to the engine's public API")
		}
		for _, dep := range p.deps {
			if own, other := layerOf(path), layerOf(dep); other != "" && slices.Index(layers, other) < slices.Index(layers, own) {
				found = append(found, fmt.Sprintf("%s depends on %s, which is above it", path, dep))
			}
			if portable(path) && slices.Contains(heavy, dep) {
				found = append(found, fmt.Sprintf("%s is portable but depends on %s", path, dep))
			}
		}
	}
	slices.Sort(found)
	return found
}

func list(t *testing.T, env ...string) map[string]pkg {
	cmd := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}};{{join .Imports " "}};{{join .Deps " "}}`, "./...")
	cmd.Dir, cmd.Env, cmd.Stderr = root, append(os.Environ(), env...), os.Stderr
	out, err := cmd.Output()
	require.NoError(t, err)
	packages := map[string]pkg{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, ".")) {
		fields := strings.Split(line, ";")
		packages[fields[0]] = pkg{strings.Fields(fields[1]), strings.Fields(fields[2])}
	}
	return packages
}

// visitSources makes go test's cache depend on the sources, which only a child process reads.
func visitSources(t *testing.T) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && (entry.Name()[0] == '.' || entry.Name() == "node_modules") {
			return fs.SkipDir
		}
		return err
	}))
}

func TestImportsPointDownAndPortablePackagesStayPortable(t *testing.T) {
	visitSources(t)
	for _, env := range [][]string{{"CGO_ENABLED=1"}, {"GOOS=wasip1", "GOARCH=wasm"}} {
		packages := list(t, env...)
		require.Contains(t, packages["./storage/d1"].deps, "./storage")
		require.Empty(t, breaches(packages), env)
	}
}

func TestEachRuleCanFail(t *testing.T) {
	require.Equal(t, []string{
		"./core is portable but depends on net/http",
		"./env/remote is portable but imports os",
		"./storage depends on ./durable, which is above it",
		"./tools/mcp depends on ., which is above it",
		"./tools/memory must keep to the engine's public API",
	}, breaches(map[string]pkg{
		"./core":           {deps: []string{"./model", "./internal/sse", "os", "net/http"}},
		"./tools/memory":   {imports: []string{"./internal/friend"}},
		"./env/remote":     {imports: []string{"os"}},
		"./storage":        {deps: []string{"./durable"}},
		"./storage/sqlite": {imports: []string{"os"}},
		"./tools/mcp":      {deps: []string{"."}},
		"./internal/demo":  {deps: []string{"./cmd/perdure", "os/exec"}},
	}))
}
