//go:build linux

package runner_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/runner"
)

const (
	token    = "test-token"
	patience = time.Minute
	// childVariable makes the test binary a runner's process, which a test can kill.
	childVariable = "RUNNER_TEST_CHILD"
)

type childOrders struct {
	Config runner.Config
	Listen string
	// Op, if set, is run in process in the way of the command line, and nothing is served.
	Op *env.Op
}

func TestMain(m *testing.M) {
	if orders := os.Getenv(childVariable); orders != "" {
		if err := beChild(orders); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	os.Exit(m.Run())
}

func beChild(text string) error {
	var orders childOrders
	if err := json.Unmarshal([]byte(text), &orders); err != nil {
		return err
	}
	r, err := runner.Open(orders.Config)
	if err != nil {
		return err
	}
	if orders.Op != nil {
		_, err := r.Do(context.Background(), *orders.Op, func(text string) { fmt.Print(text) })
		return err
	}
	return r.Serve(context.Background(), runner.ServeConfig{Listen: orders.Listen, Token: token, Ready: func(url string) { fmt.Println(url) }})
}

// child is a process of the test binary, and the first line that it printed.
type child struct {
	*exec.Cmd
	line string
}

// startChild runs the test binary, or else the given command line, which ends in that binary.
func startChild(t testing.TB, orders childOrders, command ...string) *child {
	if len(command) == 0 {
		command = []string{os.Args[0]}
	}
	text, err := json.Marshal(orders)
	require.NoError(t, err)
	c := &child{Cmd: exec.Command(command[0], command[1:]...)}
	c.Env, c.Stderr = append(os.Environ(), childVariable+"="+string(text)), os.Stderr
	out, err := c.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, c.Start())
	t.Cleanup(c.kill)
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	c.line = strings.TrimSpace(line)
	return c
}

func (c *child) kill() {
	_ = c.Process.Kill()
	_ = c.Wait()
}

// restart kills a served runner and starts another at its address.
func (c *child) restart(t testing.TB, config runner.Config) *child {
	c.kill()
	next := startChild(t, childOrders{Config: config, Listen: strings.TrimPrefix(c.line, "http://")})
	require.Equal(t, c.line, next.line)
	return next
}

func newConfig(t testing.TB) runner.Config {
	return runner.Config{Workspace: t.TempDir(), Journal: t.TempDir()}
}

func open(t testing.TB, config runner.Config) *runner.Runner {
	r, err := runner.Open(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// serve serves a runner in this process until the test ends, and returns its URL.
func serve(t testing.TB, r *runner.Runner, config runner.ServeConfig) string {
	ready, ended := make(chan string, 1), make(chan error, 1)
	config.Listen, config.Token, config.Ready = "127.0.0.1:0", token, func(url string) { ready <- url }
	go func() { ended <- r.Serve(t.Context(), config) }()
	select {
	case url := <-ready:
		t.Cleanup(func() { require.NoError(t, <-ended) })
		return url
	case err := <-ended:
		t.Fatal(err)
		return ""
	}
}

func connect(t testing.TB, url string) env.Env {
	e, err := remote.New(remote.Config{URL: url, Token: token})
	require.NoError(t, err)
	return e
}

func withHTTP(t testing.TB) context.Context {
	client := nethttp.NewClient(nethttp.Options{})
	t.Cleanup(client.CloseIdleConnections)
	return fetch.WithClient(t.Context(), client)
}

// harness numbers operations as a real one does.
type harness struct {
	env.Env
	t         testing.TB
	ctx       context.Context
	info      env.Info
	workspace string
	last      env.ID
}

func newHarness(t testing.TB, e env.Env) *harness {
	h := &harness{Env: e, t: t, ctx: withHTTP(t), workspace: "w", last: env.ID{Nonce: strings.ToLower(rand.Text())}}
	var err error
	h.info, err = e.Info(h.ctx)
	require.NoError(t, err)
	return h
}

func (h *harness) op(args env.Args) env.Op {
	data, err := json.Marshal(args)
	require.NoError(h.t, err)
	h.last.Seq++
	return env.Op{ID: h.last, Workspace: h.workspace, Place: h.info.Place, Kind: args.Kind(), Args: data}
}

func (h *harness) do(op env.Op) env.Result {
	h.t.Helper()
	result, err := h.Do(h.ctx, op, nil)
	require.NoError(h.t, err)
	return result
}

func (h *harness) bash(format string, args ...any) env.Result {
	h.t.Helper()
	return h.do(h.op(env.Bash{Command: fmt.Sprintf(format, args...)}))
}

// output runs a command that must succeed.
func (h *harness) output(format string, args ...any) string {
	h.t.Helper()
	result := h.bash(format, args...)
	require.False(h.t, result.Failed, result.Text)
	return strings.TrimSpace(result.Text)
}

// start returns once the command has printed something, and leaves it running.
func (h *harness) start(op env.Op) {
	h.t.Helper()
	ctx, leave := context.WithCancel(h.ctx)
	defer leave()
	_, err := h.Do(ctx, op, func(string) { leave() })
	require.ErrorIs(h.t, err, context.Canceled)
}

func (h *harness) releaseAll() {
	require.NoError(h.t, h.Release(h.ctx, env.Mark{Workspace: h.workspace, Place: h.info.Place, Nonce: h.last.Nonce, Below: h.last.Seq + 1}))
}

// gated counts its runs, prints, and goes on once the file "go" exists.
var gated = env.Bash{Command: "echo ran >>count; echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 3", Timeout: 120}

const gatedResult = "before\nafter\n[exit code 3]"

func put(t testing.TB, content string, path ...string) {
	name := filepath.Join(path...)
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	require.NoError(t, os.WriteFile(name, []byte(content), 0o644))
}

func get(t testing.TB, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(data)
}

func names(t testing.TB, path ...string) (list []string) {
	entries, err := os.ReadDir(filepath.Join(path...))
	require.NoError(t, err)
	for _, entry := range entries {
		list = append(list, entry.Name())
	}
	return list
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 5*time.Millisecond, what)
}

// atEveryLevel runs a test once for each level of the sandbox, in parallel, with a config of its own.
func atEveryLevel(t *testing.T, test func(t *testing.T, config runner.Config)) {
	for _, level := range levels {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			config := newConfig(t)
			config.Sandbox = level
			test(t, config)
		})
	}
}
