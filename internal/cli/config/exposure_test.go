//go:build !wasip1

package config

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/perdure/perdure/internal/cli/local"
)

func TestAWorkspaceThatHoldsAKeyIsRefused(t *testing.T) {
	const inUse, other = "sk-0123456789abcdef", "sk-fedcba9876543210"
	const server = "[mcp.s]\nurl = 'https://a.example/mcp"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("KEY=" + inUse)
	require.NoError(t, err)
	for _, name := range append(providerKeys, ownTokens...) {
		t.Setenv(name, "")
	}
	for name, c := range map[string]struct {
		file, text string
		trusted    bool
		userTOML   string
		used       []string
		refused    string
	}{
		"a trusted key":                {file: ".env", text: "ANTHROPIC_API_KEY=" + other, trusted: true, refused: "ANTHROPIC_API_KEY"},
		"a short one":                  {file: ".env", text: "PERDURE_TOKEN=abc", trusted: true, refused: "PERDURE_TOKEN"},
		"one that another hides":       {file: "deep/er/than/the/search/a.env", text: "OPENAI_API_KEY=" + other, trusted: true, refused: "OPENAI_API_KEY"},
		"a copy under another name":    {file: ".env.local", text: "LLM='" + inUse + "'", refused: "OPENAI_API_KEY"},
		"a copy for direnv":            {file: ".envrc", text: "use nix\nexport OPENAI_API_KEY=" + inUse, refused: "OPENAI_API_KEY"},
		"a copy in UTF-16":             {file: "apps/web/prod.env", text: utf16, refused: "OPENAI_API_KEY"},
		"a copy in an example":         {file: ".env.example", text: "OPENAI_API_KEY=" + inUse, refused: "OPENAI_API_KEY"},
		"a Worker's token":             {file: "dist/worker/.dev.vars", text: "PERDURE_TOKEN=" + other, refused: "PERDURE_TOKEN"},
		"a server's header":            {file: TOML, text: server + "'\nheaders = {Authorization = 'Bearer " + other + "'}", trusted: true, refused: "Authorization"},
		"a server's query":             {file: TOML, text: server + "?v=1&api_key=" + other + "'", trusted: true, refused: "api_key"},
		"a server's argument":          {file: TOML, text: "[mcp.s]\ncommand = 'x'\nargs = ['--stdio', '--token', '" + other + "']", trusted: true, refused: "token"},
		"a server's variable":          {file: ".env", text: "DOCS=" + other, trusted: true, userTOML: server + "'\nheaders = {X-Api-Key = '${DOCS}'}", refused: "DOCS"},
		"a key of the agent's code":    {file: ".env", text: "MAPS_KEY=" + other, trusted: true, used: []string{"MAPS_KEY"}, refused: "MAPS_KEY"},
		"a setting of that code":       {file: ".env", text: "MAPS_REGION=" + other, trusted: true, used: []string{"MAPS_REGION"}},
		"the project's secrets":        {file: ".env", text: "STRIPE_KEY=" + other + "\nPERDURE_MODEL=a/b\nANTHROPIC_API_KEY=", trusted: true},
		"the project's provider key":   {file: ".env", text: "OPENAI_API_KEY=" + other},
		"a file that is not for us":    {file: ".env", text: "not \"a setting"},
		"an example":                   {file: ".env.example", text: "PERDURE_TOKEN=put-your-token-here"},
		"a token among shell lines":    {file: ".envrc", text: "use nix\nexport PERDURE_TOKEN='" + other + "' # ours", refused: "PERDURE_TOKEN"},
		"a token saved on Windows":     {file: ".dev.vars", text: "\ufeffPERDURE_RUNNER_TOKEN = \"" + other + "\"\r\nA=b\r\n", refused: "PERDURE_RUNNER_TOKEN"},
		"a token that a command gives": {file: ".envrc", text: "export PERDURE_TOKEN=$(pass show perdure)\nexport PERDURE_PEER_TOKEN=\"`cat ~/.peer-token`\""},
		"a token in a vault":           {file: ".env", text: "PERDURE_TOKEN=op://work/perdure/token"},
		"a blank for a token":          {file: ".env.dist", text: "PERDURE_TOKEN=<your-token-here>"},
		"a server's key file":          {file: TOML, text: "[mcp.s]\ncommand = 'x'\nargs = ['--tls-key', './certs/server.pem']\nenv = {SSH_KEY = '~/.ssh/id_ed25519'}", trusted: true},
		"a server that refers to one":  {file: TOML, text: server + "'\nheaders = {Authorization = 'Bearer ${OPENAI_API_KEY}', X-Team = 'the-platform-team'}", trusted: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OPENAI_API_KEY", inUse)
			home, workspace := t.TempDir(), t.TempDir()
			write(t, home, TOML, c.userTOML)
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(workspace, c.file)), 0o700))
			path := write(t, workspace, c.file, c.text)
			var named []string
			if c.trusted {
				named = append(named, path)
			}
			config, err := Load(local.Home(home), workspace, named)
			require.NoError(t, err)
			if err = config.CheckWorkspace(local.Home(home), workspace, c.used); c.refused == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, "could read "+c.refused+" in "+path)
			require.NotContains(t, err.Error(), "sk-")
		})
	}
}

func TestALinkedKeyFileCountsWhereItsContentIs(t *testing.T) {
	for name, c := range map[string]struct {
		link        func(from, to string) error
		inWorkspace bool
		refused     bool
	}{
		"a link from the home":      {os.Symlink, true, true},
		"a hard link":               {os.Link, false, true},
		"a link from the workspace": {os.Symlink, false, false},
	} {
		home, workspace := t.TempDir(), t.TempDir()
		from, to := filepath.Join(home, DotEnv), filepath.Join(workspace, DotEnv)
		if c.inWorkspace {
			from, to = filepath.Join(workspace, "keys"), from
		}
		require.NoError(t, c.link(write(t, filepath.Dir(from), filepath.Base(from), "PERDURE_RUNNER_TOKEN=0123456789abcdef"), to))
		config, err := Load(local.Home(home), workspace, nil)
		require.NoError(t, err)
		require.Equal(t, c.refused, config.CheckWorkspace(local.Home(home), workspace, nil) != nil, name)
	}
}

func TestAHugeFolderIsNotListedWhole(t *testing.T) {
	workspace := t.TempDir()
	data := filepath.Join(workspace, "data")
	require.NoError(t, os.Mkdir(data, 0o700))
	for n := range searchNames + 1 {
		write(t, workspace, strconv.Itoa(n)+DotEnv, "")
		write(t, data, strconv.Itoa(n)+DotEnv, "")
	}
	require.Equal(t, 2*searchNames+1, len(settingsFiles(workspace)), "all of the workspace's own, and the limit of the other")
}
