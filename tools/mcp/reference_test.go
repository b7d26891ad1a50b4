//go:build !wasip1

package mcp_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/tools/mcp"
)

func installed(t *testing.T, path string) string {
	root, err := hosttest.Root()
	require.NoError(t, err)
	return filepath.Join(root, "node_modules", path)
}

func TestTheReferenceServers(t *testing.T) {
	t.Parallel()
	node := installed(t, ".bin/node")
	opts := mcp.Options{Servers: map[string]mcp.Server{
		"everything": {Command: node, Args: []string{installed(t, "@modelcontextprotocol/server-everything/dist/index.js")}, StartTimeout: 100},
		"files":      {Command: node, Args: []string{installed(t, "@modelcontextprotocol/server-filesystem/dist/index.js"), "."}, StartTimeout: 100},
	}}
	config := configFor(t, opts)
	r := newRig(t, exttest.Runner(t, config), opts)
	assert.Equal(t, "The sum of 2 and 3 is 5.", r.Use("mcp__everything__get-sum", args{"a": 2, "b": 3}).Text)
	assert.Equal(t, "image/png", r.Use("mcp__everything__get-tiny-image", args{}).Images[0].MediaType)
	assert.Contains(t, string(r.Use("mcp__everything__get-structured-content", args{"location": "Chicago"}).Details), `"temperature"`)
	assert.Contains(t, r.Use("mcp__everything__get-resource-links", args{"count": 1}).Text, "[resource demo://")
	assert.True(t, r.Use("mcp__everything__get-sum", args{"a": "two"}).Failed)

	path := filepath.Join(config.Workspace, "note.txt")
	assert.False(t, r.Use("mcp__files__write_file", args{"path": path, "content": "from MCP"}).Failed)
	assert.Equal(t, "from MCP", read(config.Workspace, "note.txt"))
	assert.Equal(t, "from MCP", r.Use("mcp__files__read_text_file", args{"path": path}).Text)
}

// TestConformance runs every client scenario of the official suite that needs no OAuth, but for
// those of the skills extension, with this test binary as the client.
func TestConformance(t *testing.T) {
	if scenario := os.Getenv("MCP_CONFORMANCE_SCENARIO"); scenario != "" {
		beClient(t, scenario, os.Args[len(os.Args)-1])
		return
	}
	t.Parallel()
	const stable, alpha = "mcp-conformance-legacy", "@modelcontextprotocol/conformance"
	const old = "initialize tools_call elicitation-sep1034-client-defaults sse-retry"
	for _, suite := range []struct{ name, revision, scenarios string }{
		{stable, "", old},
		{alpha, legacy, old + " json-schema-2020-12-preservation"},
		{alpha, modern, "tools_call request-metadata sep-2322-client-request-state http-standard-headers http-custom-headers " +
			"http-invalid-tool-headers json-schema-ref-no-deref json-schema-2020-12-preservation"},
	} {
		for scenario := range strings.FieldsSeq(suite.scenarios) {
			t.Run(suite.revision+"/"+scenario, func(t *testing.T) {
				words := []string{
					installed(t, suite.name+"/dist/index.js"), "client", "--scenario", scenario, "--timeout", "100000",
					"--command", os.Args[0] + " -test.run=^TestConformance$",
				}
				if suite.revision != "" {
					words = append(words, "--spec-version", suite.revision)
				}
				cmd, err := hosttest.Tool(t.Context(), "node", words...)
				require.NoError(t, err)
				cmd.Dir = t.TempDir()
				out, err := cmd.CombinedOutput()
				require.NoError(t, err, "%s", out)
				assert.Regexp(t, `Passed: [1-9]\d*/\d+, 0 failed`, string(out))
			})
		}
	}
}

// beClient has a scripted model call every tool that the scenario's server offers.
func beClient(t *testing.T, scenario, url string) {
	opts := one(mcp.Server{URL: url, StartTimeout: 100})
	opts.Elicit = func(context.Context, mcp.Form) (map[string]any, bool) { return args{"confirmed": true}, true }
	r := newRig(t, nil, opts)
	r.Finish(r.Start())
	require.NotContains(t, r.Logged(), "unavailable")
	tools := r.LastRequest().Tools
	var given struct {
		ToolCalls []struct {
			Name      string
			Arguments json.RawMessage
		}
	}
	_ = json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &given)
	for _, call := range given.ToolCalls {
		require.False(t, r.Use("mcp__s__"+call.Name, string(call.Arguments)).Failed)
	}
	if given.ToolCalls != nil || scenario == "json-schema-ref-no-deref" {
		return
	}
	for _, tool := range tools {
		arguments := map[string]args{
			"tools_call": {"a": 5, "b": 3}, "http-invalid-tool-headers": {"region": "west"},
			"json-schema-2020-12-preservation": {"schema": tools[0].Schema},
		}[scenario]
		if arguments == nil {
			arguments = args{}
		}
		result := r.Use(tool.Name, arguments)
		require.False(t, result.Failed, result.Text)
	}
}
