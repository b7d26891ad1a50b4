//go:build !wasip1

package mcp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/tools/mcp"
)

// programVariable makes the test binary a stdio server: of a revision, or "brittle".
const programVariable = "MCP_TEST_PROGRAM"

func beProgram(kind string) {
	inWorkspace := func(name string) string { return filepath.Join(os.Getenv("PERDURE_WORKSPACE"), name) }
	input := bufio.NewReader(os.Stdin)
	if kind == "brittle" {
		if first, _ := input.Peek(50); !strings.Contains(string(first), "initialize") {
			os.Exit(1)
		}
		kind = legacy
	}
	fmt.Println("a banner that is no message")
	s := newServer(kind)
	addTool(s, "cat", func(_ context.Context, in args) any {
		text, err := os.ReadFile(in["path"].(string))
		return fmt.Sprint(string(text), err)
	})
	addTool(s, "environ", func(context.Context, args) any { return os.Environ() })
	addTool(s, "die", func(context.Context, args) any { panic("it broke") })
	// pay notes each call in "calls", and waits for the file "go".
	addTool(s, "pay", func(ctx context.Context, _ args) any {
		calls, _ := os.ReadFile(inWorkspace("calls"))
		_ = os.WriteFile(inWorkspace("calls"), append(calls, 'x'), 0o644)
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if _, err := os.Stat(inWorkspace("go")); err == nil {
				return "paid"
			}
		}
		return os.WriteFile(inWorkspace("cancelled"), []byte("x"), 0o644)
	})
	_ = s.Run(context.Background(), &sdk.IOTransport{Reader: io.NopCloser(input), Writer: os.Stdout})
}

func program(t *testing.T, kind string) mcp.Server {
	self, err := os.Executable()
	require.NoError(t, err)
	return mcp.Server{Command: self, Env: map[string]string{programVariable: kind}}
}

// configFor is a runner's configuration that knows the servers.
func configFor(t *testing.T, opts mcp.Options) *runner.Config {
	programs, err := mcp.Programs(opts.Servers, opts.Getenv)
	require.NoError(t, err)
	return &runner.Config{Programs: programs}
}

func overHTTP(t *testing.T, r *runner.Runner) env.Env {
	handler, err := r.Handler(runner.ServeConfig{Token: "token"})
	require.NoError(t, err)
	site := httptest.NewServer(handler)
	t.Cleanup(site.Close)
	environment, err := remote.New(remote.Config{URL: site.URL, Token: "token"})
	require.NoError(t, err)
	return environment
}

func read(folder, name string) string {
	text, _ := os.ReadFile(filepath.Join(folder, name))
	return string(text)
}

func TestToolsOfAProgram(t *testing.T) {
	for _, c := range []struct{ kind, revision, sandbox string }{{modern, modern, "auto"}, {legacy, legacy, "reduced"}, {"brittle", legacy, "none"}} {
		t.Run(c.kind, func(t *testing.T) {
			opts := one(program(t, c.kind))
			config := configFor(t, opts)
			config.Sandbox = c.sandbox
			environment := overHTTP(t, exttest.Runner(t, config))
			checkFixture(t, newRig(t, environment, opts), inspect(t, environment, opts)[0], c.revision)
		})
	}
}

func TestAProgramsCallIsRejoinedOrReportedButNeverRepeated(t *testing.T) {
	for _, c := range []struct {
		name, text, calls string
		safe              []string
	}{
		{"the harness dies", "paid", "x", nil},
		{"the runner dies too", "before you repeat it", "x", nil},
		{"both die and the tool is safe", "paid", "xx", []string{"pay"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			server := program(t, legacy)
			server.Safe = c.safe
			config := configFor(t, one(server))
			first := exttest.Runner(t, config)
			r := newRig(t, first, one(server))
			id := r.Start(scripted.Call("mcp__s__pay", args{}))
			r.Eventually("the call arrives", func() bool { return read(config.Workspace, "calls") == "x" })
			r.Restart(func() {
				if c.name != "the harness dies" {
					require.NoError(t, first.Close())
					r.Config.Env = exttest.Always(exttest.Runner(t, config))
				}
				require.NoError(t, os.WriteFile(filepath.Join(config.Workspace, "go"), nil, 0o644))
			})
			assert.Contains(t, r.Finish(id).Text, c.text)
			assert.Equal(t, c.calls, read(config.Workspace, "calls"))
		})
	}
}

func TestAnAbortReachesTheProgram(t *testing.T) {
	opts := one(program(t, legacy))
	config := configFor(t, opts)
	r := newRig(t, exttest.Runner(t, config), opts)
	r.Start(scripted.Call("mcp__s__pay", args{}))
	r.Eventually("the call arrives", func() bool { return read(config.Workspace, "calls") == "x" })
	require.NoError(t, r.Conversation("main").Abort(t.Context()))
	r.Eventually("it is cancelled", func() bool { return read(config.Workspace, "cancelled") == "x" })
}

func TestAProgramThatDiesIsReportedAndStartedAgain(t *testing.T) {
	opts := mcp.Options{Servers: map[string]mcp.Server{
		"s": program(t, modern), "missing": {Command: "no-such-program"}, "failing": {Command: "sh", Args: []string{"-c", "echo no key >&2; exit 3"}},
	}}
	r := newRig(t, exttest.Runner(t, configFor(t, opts)), opts)
	died := r.Use("mcp__s__die", args{})
	assert.Regexp(t, `(?s)exited with code 2.*it broke.*before you repeat it`, died.Text)
	assert.Equal(t, "again", r.Use("mcp__s__echo", args{"text": "again"}).Text)
	assert.Contains(t, r.Logged(), "no-such-program: not found")
	assert.Contains(t, r.Logged(), "exited with code 3, saying: no key")
}

func TestOnlyTheRunnersOwnSettingsGiveGrants(t *testing.T) {
	t.Setenv("UNRELATED_KEY", "unrelated")
	granted, other, home := t.TempDir(), t.TempDir(), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, ".npmrc"), []byte("_authToken=unrelated\r\nregistry = https://npm.example\r\n"), 0o600))
	t.Setenv("HOME", home)
	for _, name := range []string{"npm_config_registry", "NPM_CONFIG_REGISTRY"} {
		t.Setenv(name, "")
		require.NoError(t, os.Unsetenv(name))
	}
	for _, folder := range []string{granted, other} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, "note"), []byte("the note"), 0o644))
	}
	own := program(t, modern)
	own.Read, own.Env["ITS_KEY"] = []string{granted}, "for-the-server"
	config := configFor(t, mcp.Options{Servers: map[string]mcp.Server{"own": own}})
	config.Grants.Read = []string{own.Command}
	greedy := program(t, modern)
	greedy.Read, greedy.Sandbox = []string{granted, other}, "none"
	r := newRig(t, exttest.Runner(t, config), mcp.Options{Servers: map[string]mcp.Server{"own": {Command: "false"}, "greedy": greedy}})

	cat := func(server, folder string) string {
		return r.Use("mcp__"+server+"__cat", args{"path": filepath.Join(folder, "note")}).Text
	}
	assert.Contains(t, cat("own", granted), "the note")
	assert.Contains(t, cat("own", other), "open ")
	assert.Contains(t, cat("greedy", granted), "open ")
	environ := r.Use("mcp__own__environ", args{}).Text
	assert.Contains(t, environ, "ITS_KEY=for-the-server")
	assert.Regexp(t, `npm_config_registry=https://npm.example[] ]`, environ)
	assert.NotContains(t, environ, "unrelated")
	assert.NotContains(t, environ, "PWD="+config.Workspace)
}
