//go:build unix

package hosttest_test

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
)

// everythingOverHTTP starts the reference server, and returns its URL.
func everythingOverHTTP(t *testing.T, script string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	cmd, err := hosttest.Tool(t.Context(), "node", script, "streamableHttp")
	require.NoError(t, err)
	cmd.Env = append(cmd.Env, "PORT="+address[strings.LastIndexByte(address, ':')+1:])
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	eventually(t, "the server listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return "http://" + address + "/mcp"
}

func TestAScriptUsesMCPServersAcrossAKill(t *testing.T) {
	t.Parallel()
	for _, kind := range []hosttest.Kind{hosttest.Object, hosttest.D1, hosttest.Node, hosttest.Chromium} {
		t.Run(string(kind), func(t *testing.T) { scriptUsesMCPServers(t, kind) })
	}
}

func scriptUsesMCPServers(t *testing.T, kind hosttest.Kind) {
	type object = map[string]any
	root, err := hosttest.Root()
	require.NoError(t, err)
	server := func(name string) string {
		return filepath.Join(root, "node_modules/@modelcontextprotocol", name, "dist/index.js")
	}
	config := stock(t, kind)
	workspace := addRunner(t, &config, runner.Limits{})
	settings, err := json.Marshal(object{
		"code_mode": true, "approvals": []object{{"tool": "bash", "action": "allow"}},
		"mcp": object{
			"web":   object{"url": everythingOverHTTP(t, server("server-everything")), "start_timeout": 100},
			"files": object{"command": filepath.Join(root, "node_modules/.bin/node"), "args": []string{server("server-filesystem"), "."}, "start_timeout": 100},
		},
	})
	require.NoError(t, err)
	config.Vars["PERDURE_SETTINGS"] = string(settings)
	h := start(t, config)
	id := submit(t, h, "s", scripted.Script(scripted.Call("run_script", object{"code": `
		await tools.mcp__files__write_file({path: "sum", content: await tools["mcp__web__get-sum"]({a: 2, b: 3})});
		await tools.bash({command: "echo ' Once.' >> sum; until [ -e go-on ]; do sleep 0.05; done"});
		const {content} = await tools.mcp__files__read_text_file({path: "sum"});
		return tools.mcp__web__echo({message: content})`}), scripted.Echo()))
	eventually(t, "the script is half way", func() bool { return lines(workspace, "sum") > 0 })
	h.Kill()
	require.NoError(t, os.WriteFile(filepath.Join(workspace, "go-on"), nil, 0o600))
	require.NoError(t, h.Restart(t.Context()))
	if kind == hosttest.D1 { // it has no alarm, so only a trigger looks at a parked command again
		eventually(t, "cron triggers have finished the run", func() bool {
			require.NoError(t, h.Cron(t.Context()))
			return strings.Contains(get(t, h, "s/submissions/"+id), `"status":"done"`)
		})
	}
	require.Contains(t, answerTo(t, h, "s", id), "Echo: The sum of 2 and 3 is 5. Once.")
	resting(t, h, "s")
}
