//go:build linux

package mcp_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
)

// running reports whether a process has that word on its command line.
func running(word string) bool {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if strings.Contains(read(process, "cmdline"), word) {
			return true
		}
	}
	return false
}

func TestAKilledRunnerLeavesNoServerAndRepeatsNoCall(t *testing.T) {
	if orders := os.Getenv("MCP_TEST_RUNNER"); orders != "" {
		var config runner.Config
		require.NoError(t, json.Unmarshal([]byte(orders), &config))
		require.NoError(t, exttest.Runner(t, &config).Serve(context.Background(), runner.ServeConfig{
			Listen: os.Getenv("MCP_TEST_LISTEN"), Token: "token", Ready: func(url string) { fmt.Println(url) },
		}))
	}
	server, mark := program(t, legacy), fmt.Sprint("marked-by-", os.Getpid(), ".")
	server.Args = []string{mark}
	config := configFor(t, one(server))
	config.Workspace, config.Journal = t.TempDir(), t.TempDir()
	orders, err := json.Marshal(config)
	require.NoError(t, err)
	serve := func(address string) (url string, kill func()) {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "MCP_TEST_RUNNER="+string(orders), "MCP_TEST_LISTEN="+address)
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
		t.Cleanup(kill)
		url, err = bufio.NewReader(out).ReadString('\n')
		require.NoError(t, err)
		return strings.TrimSpace(url), kill
	}
	url, kill := serve("127.0.0.1:0")
	environment, err := remote.New(remote.Config{URL: url, Token: "token"})
	require.NoError(t, err)
	r := newRig(t, environment, one(server))
	id := r.Start(scripted.Call("mcp__s__pay", args{}))
	r.Eventually("the call arrives", func() bool { return read(config.Workspace, "calls") == "x" })
	require.True(t, running(mark))
	kill()
	r.Eventually("the server ends", func() bool { return !running(mark) })
	_, kill = serve(strings.TrimPrefix(url, "http://"))
	assert.Contains(t, r.Finish(id).Text, "The runner stopped while the MCP server s had this call.")
	assert.Equal(t, "again", r.Use("mcp__s__echo", args{"text": "again"}).Text)
	assert.Equal(t, "x", read(config.Workspace, "calls"))
	kill()
	r.Eventually("the second server ends", func() bool { return !running(mark) })
}
