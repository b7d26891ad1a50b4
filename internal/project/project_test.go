//go:build !wasip1

package project

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func write(t *testing.T, dir string, files map[string]string) string {
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func TestAnAgentDependsOnWhatTheCommandWasBuiltFrom(t *testing.T) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	for name, c := range map[string]struct {
		main   debug.Module
		folder string
		want   Source
	}{
		"go install":            {debug.Module{Version: "v1.2.3", Sum: "h1:x"}, root, Source{Version: "v1.2.3"}},
		"archive":               {debug.Module{Version: "v1.2.3"}, module, Source{Version: "v1.2.3"}},
		"checkout":              {debug.Module{Version: "v1.2.3+dirty"}, root, Source{Checkout: root}},
		"checkout that is gone": {debug.Module{Version: "(devel)"}, t.TempDir(), Source{}},
		"archive with changes":  {debug.Module{Version: "v1.2.3+dirty"}, "../..", Source{}},
	} {
		got, err := sourceOf(c.main, "", c.folder)
		assert.Equal(t, c.want, got, name)
		assert.Equal(t, c.want == Source{}, err != nil, name)
	}
	_, err = FindSource(t.TempDir())
	assert.ErrorContains(t, err, "is not a checkout")
}

func TestAnAgentFromACheckoutNeedsNoFurtherStep(t *testing.T) {
	source, err := FindSource("../..")
	require.NoError(t, err)
	dir := filepath.Join(t.TempDir(), "a", "fmt")
	require.NoError(t, New(t.Context(), dir, source))
	folders, err := goTool(t.Context(), dir, "list", "-deps", "-test", "-f", "{{.Dir}}")
	require.NoError(t, err)
	assert.Contains(t, strings.Split(folders, "\n"), filepath.Join(source.Checkout, "model", "scripted"))

	own, err := goTool(t.Context(), source.Checkout, "list", "-m", "-f", "{{.GoVersion}}")
	require.NoError(t, err)
	assert.Equal(t, own, goVersion)
}

func TestNewReplacesNothingAndLeavesNothingWhenItFails(t *testing.T) {
	used := write(t, t.TempDir(), map[string]string{"main.go": "mine"})
	assert.ErrorContains(t, New(t.Context(), used, Source{Version: "v1.0.0"}), "not empty")
	text, _ := os.ReadFile(filepath.Join(used, "main.go"))
	assert.Equal(t, "mine", string(text))

	t.Setenv("GOPROXY", "off")
	t.Setenv("GONOPROXY", "none")
	dir := filepath.Join(t.TempDir(), "agent")
	assert.ErrorContains(t, New(t.Context(), dir, Source{Version: "v0.0.0-unpublished"}), "--source")
	assert.NoDirExists(t, dir)

	t.Setenv("PATH", "")
	assert.ErrorContains(t, New(t.Context(), dir, Source{Version: "v1.0.0"}), "https://go.dev/dl")
}

func TestNamesSuitAWorker(t *testing.T) {
	for dir, want := range map[string]string{"/a/My Agent_2": "my-agent-2", "/日本": "agent", "/-x-": "x", "/" + strings.Repeat("a", 99): strings.Repeat("a", 54)} {
		assert.Equal(t, want, Name(dir))
	}
}

func TestTheStockAgentBuildsLikeAnyOther(t *testing.T) {
	module, err := Compile(t.Context(), "../../wasm/agent")
	require.NoError(t, err)
	assert.Equal(t, "\x00asm", string(module[:4]))
}

func TestWhatIsNoAgentIsRefused(t *testing.T) {
	dir := t.TempDir()
	_, err := Find(dir)
	assert.ErrorContains(t, err, "perdure new")
	_, err = Compile(t.Context(), write(t, dir, map[string]string{"go.mod": "module a\ngo 1.26\n", "a.go": "package main\nfunc main() {}\n"}))
	assert.ErrorContains(t, err, "perdure.App")
}

func TestOnlySourcesCountAsAChange(t *testing.T) {
	root := write(t, t.TempDir(), map[string]string{
		"go.mod": "module a\ngo 1.26\n", "cmd/prompt.txt": "",
		"cmd/a.go": "package main\nimport _ \"embed\"\n//go:embed prompt.txt\nvar prompt string\n",
	})
	sources := ReadSources(t.Context(), filepath.Join(root, "cmd"))
	write(t, root, map[string]string{"dev.log": "x", ".perdure/w/b.go": "x", "cmd/a_test.go": "x", "cmd/dist/agent.wasm": "x"})
	assert.Equal(t, sources.state, sources.look())

	for _, name := range []string{"cmd/prompt.txt", "tools/new.go", "go.sum"} {
		changed := ReadSources(t.Context(), filepath.Join(root, "cmd")).Changed(t.Context())
		write(t, root, map[string]string{name: "\n"})
		select {
		case <-changed:
		case <-time.After(time.Minute):
			t.Fatal("no change was seen in", name)
		}
	}
}
