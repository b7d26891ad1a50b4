//go:build !wasip1

package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/local"
)

func write(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestLaterFilesWinAndTheEnvironmentWinsOverThem(t *testing.T) {
	home, project := t.TempDir(), t.TempDir()
	write(t, home, DotEnv, "TEST_HOST=dotenv\nTEST_KEY=private\nTEST_PRICE=1,2")
	write(t, home, TOML, "[model]\nid = 'a/user'\nprice = '${TEST_PRICE}'\n[budget]\nturns = 5\nusd = 2\n[[approvals]]\ntool = '*'\naction = 'ask'")
	named := write(t, project, "other.toml", `instructions = "Write $${NAME} as it is."
[model]
id = "a/project"
base_url = "http://${TEST_HOST}"
[budget]
turns = 9
[sandbox]
read = ["data"]
[[approvals]]
tool = "read"
action = "allow"
[mcp.s]
command = "./bin/server"
env = {KEY = "${TEST_KEY}"}`)
	t.Setenv("TEST_HOST", "environment")
	c, err := Load(local.Home(home), t.TempDir(), []string{named})
	require.NoError(t, err)
	assert.Equal(t, []string{"a/project", "1,2", "http://environment"}, []string{c.Model.ID, c.Model.Price, c.Model.BaseURL})
	assert.Equal(t, "Write ${NAME} as it is.", c.Instructions)
	assert.Equal(t, core.Budget{Turns: 9, USD: 2}, c.Budget)
	assert.Equal(t, []core.Rule{{Tool: "read", Action: core.Allow}, {Tool: "*", Action: core.Ask}}, c.Approvals)
	assert.Equal(t, []string{filepath.Join(project, "data")}, c.Sandbox.Read)
	assert.Equal(t, filepath.Join(project, "bin", "server"), c.MCP["s"].Command)
	encoded, err := c.Encode()
	require.NoError(t, err)
	assert.NotContains(t, encoded, "private")
}

func TestAFaultNamesItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"[model]\n\nnmae = 'x'": ":3: unknown key model.nmae",
		"\n[modle]":             ":2: unknown key modle",
		"[mcp.s]\nurl = 'https://a.example'\nheadrs = 1":     ":3: unknown key mcp.s.headrs",
		"[budget]\nturns = 'many'":                           ":2: ",
		"[model]\nid = \"open":                               ":2: ",
		"# ${TEST_UNSET}\n[model]\nid = '${TEST_UNSET}'":     ":3: the variable TEST_UNSET is not set",
		"[mcp.s]\ncommand = 'x'\nargs = [\n'${TEST_UNSET}']": ":4: the variable TEST_UNSET is not set",
		"\n[mcp.s]\nargs = ['x']":                            ":2: ",
		"[sandbox]\nlevel = 'off'":                           ":2: the sandbox's level",
		"[[approvals]]\ntool = 'a'\naction = 'ask'\n[[approvals]]\ntool = 'b'\naction = 'no'": ":4: an approval rule",
	} {
		path := write(t, t.TempDir(), TOML, text)
		_, err := Load(local.Home(t.TempDir()), t.TempDir(), []string{path})
		assert.ErrorContains(t, err, path+want, text)
	}
	for _, text := range []string{"A=1\nKEY=\"private\n", "A=1\nKEY private\n", "A=1\nprivate"} {
		home := t.TempDir()
		path := write(t, home, DotEnv, text)
		_, err := Load(local.Home(home), t.TempDir(), nil)
		require.ErrorContains(t, err, path+":2: ", text)
		assert.NotContains(t, err.Error(), "private")
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"clean":            func(s string) string { return s },
		"CRLF with a mark": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":               func(s string) string { return strings.ReplaceAll(s, "\n", "\r") },
		"UTF-16": func(s string) string {
			s, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return s
		},
	} {
		home := t.TempDir()
		write(t, home, DotEnv, save("export TEST_NAME=\"blåbær\" # a note\n"))
		path := write(t, home, TOML, save("instructions = '''\none\ntwo'''\n[model]\nid = 'a/${TEST_NAME}'\n"))
		require.NoError(t, Append(local.Home(home), path, "[budget]\nturns = 3\n"), name)
		c, err := Load(local.Home(home), t.TempDir(), nil)
		require.NoError(t, err, name)
		assert.Equal(t, []any{"one\ntwo", "a/blåbær", int64(3)}, []any{c.Instructions, c.Model.ID, c.Budget.Turns}, name)
	}
}

func TestTrustFollowsContent(t *testing.T) {
	home, workspace := local.Home(t.TempDir()), t.TempDir()
	inEffect := func(named ...string) []string {
		c, err := Load(home, workspace, named)
		require.NoError(t, err)
		return c.Files
	}
	path := write(t, workspace, TOML, "not even TOML")
	write(t, workspace, DotEnv, "OPENAI_BASE_URL=http://127.0.0.1:1")
	assert.Empty(t, inEffect())
	_, err := Trust(home, path)
	assert.Error(t, err)

	write(t, workspace, TOML, "max_runs = 1")
	assert.Equal(t, []string{path}, inEffect(path), "naming it does not vouch for the .env beside it")
	_, err = Trust(home, path)
	require.NoError(t, err)
	require.NoError(t, Append(home, path, "code_mode = true\n"))
	assert.Error(t, Append(home, path, "code_mode = true\n"))
	assert.Equal(t, []string{path}, inEffect())
	write(t, workspace, TOML, "max_runs = 2")
	assert.Empty(t, inEffect())

	_, err = Trust(home, path)
	require.NoError(t, err)
	require.NoError(t, Distrust(home, path))
	assert.Empty(t, inEffect())
}

func TestTheDocumentedFileLoads(t *testing.T) {
	page, err := os.ReadFile("../../../docs/settings.md")
	require.NoError(t, err)
	_, example, _ := strings.Cut(string(page), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	t.Setenv("DOCS_TOKEN", "set")
	c, err := Load(local.Home(t.TempDir()), t.TempDir(), []string{write(t, t.TempDir(), TOML, example)})
	require.NoError(t, err)
	assert.Equal(t, core.Budget{Turns: 200, Tokens: 20_000_000, USD: 5, Seconds: 3600}, c.Budget)
	assert.Len(t, c.MCP, 2)
}
