//go:build unix

package scale

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/tools"
	"github.com/perdure/perdure/tools/mcp"
)

// toolRig is a space with extensions, the coding tools and a workspace.
type toolRig struct {
	*rig
	// folder is the runner's workspace, or empty if the workspace is virtual.
	folder string
	// calls are those that the model has yet to make, one in each reply.
	calls chan scripted.Step
	runs  atomic.Int64
}

func (r *rig) inVirtual(extensions ...core.Extension) *toolRig {
	return (&toolRig{rig: r}).open(virtual.New, extensions)
}

func (r *rig) inRunner(extensions ...core.Extension) *toolRig {
	t := &toolRig{rig: r, folder: r.TempDir()}
	local, err := runner.Open(runner.Config{Workspace: t.folder, Journal: r.TempDir()})
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, local.Close()) })
	return t.open(func(*durable.Engine) env.Env { return local }, extensions)
}

func (t *toolRig) open(environment func(*durable.Engine) env.Env, extensions []core.Extension) *toolRig {
	t.calls = make(chan scripted.Step, 1000)
	m := scripted.New(scripted.Func(func(_ context.Context, _ scripted.Request) scripted.Step {
		select {
		case call := <-t.calls:
			return call
		default:
			return scripted.Say("done")
		}
	}))
	m.Forget, m.ContextWindow = true, 1<<28
	t.agent.Extensions = append(extensions, tools.Coding())
	t.agent.Hooks.AfterTool = func(_ context.Context, _ *core.Call, result *core.Result) error {
		assert.False(t, result.Failed, result.Text)
		return nil
	}
	var err error
	t.space, err = core.Open(t.ctx, core.Config{
		Agent: t.agent, Store: meter{t.store(), &t.counts}, Models: core.OneModel(unread{m}), Env: environment, HTTP: nethttp.NewClient(nethttp.Options{}),
		Engine: durable.Options{Now: func() time.Time { return time.Now().Add(time.Duration(t.skipped.Load())) }},
	})
	require.NoError(t, err)
	return t
}

// use has the model call a tool some times, in a new conversation. No call may fail.
func (t *toolRig) use(times int, tool string, args object) {
	for range times {
		t.calls <- scripted.Call(tool, args)
	}
	t.wait(t.send(int(t.runs.Add(1))))
}

// using returns use as a job.
func (t *toolRig) using(times int, tool string, args object) func() {
	return func() { t.use(times, tool, args) }
}

func (t *toolRig) request(extension, endpoint string, in any) {
	raw, err := json.Marshal(in)
	require.NoError(t, err)
	_, err = t.space.Request(t.ctx, extension, endpoint, raw)
	require.NoError(t, err)
}

// write puts n files into the workspace.
func (t *toolRig) write(n int, file func(i int) (path, content string)) {
	workspace := virtual.New(t.space.Engine())
	info, err := workspace.Info(t.ctx)
	require.NoError(t, err)
	nonce := fmt.Sprint("files", t.runs.Add(1))
	each(n, func(i int) {
		path, content := file(i)
		if t.folder != "" {
			path = filepath.Join(t.folder, path)
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
			return
		}
		args, _ := json.Marshal(env.Write{Path: path, Content: content})
		id := env.ID{Nonce: nonce, Seq: int64(i + 1)}
		result, err := workspace.Do(t.ctx, env.Op{ID: id, Workspace: "w", Place: info.Place, Kind: env.KindWrite, Args: args}, nil)
		require.NoError(t, err)
		require.False(t, result.Failed, result.Text)
	})
	require.NoError(t, workspace.Release(t.ctx, env.Mark{Place: info.Place, Nonce: nonce, Below: int64(n + 1)}))
}

// source is about that many bytes of lines that all differ.
func source(bytes int) string {
	var text strings.Builder
	for i := 0; text.Len() < bytes; i++ {
		fmt.Fprintf(&text, "\tvalue%d := compute(\"item\", %d)\n", i, i*7)
	}
	return text.String()
}

func prose(bytes int) string { return strings.Repeat("Check the report. ", bytes/18) }

// mcpServer has n tools, from mcp__s__tool0 on, that all give one result. It does not say that its
// list may change, which would have the list fetched again after each call.
func (r *rig) mcpServer(n int, result string) core.Extension {
	listed := make([]object, n)
	for i := range listed {
		text := object{"type": "string", "description": prose(100)}
		listed[i] = object{"name": fmt.Sprint("tool", i), "description": prose(300), "inputSchema": object{"type": "object", "properties": object{"a": text, "b": text}}}
	}
	answers := map[string][]byte{}
	for method, answer := range map[string]object{
		"initialize": {"protocolVersion": "2025-11-25", "capabilities": object{"tools": object{}}},
		"tools/list": {"tools": listed},
		"tools/call": {"content": []object{{"type": "text", "text": result}}},
	} {
		answers[method], _ = json.Marshal(answer)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var in struct {
			ID     json.RawMessage
			Method string
		}
		switch _ = json.NewDecoder(req.Body).Decode(&in); {
		case in.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		case answers[in.Method] == nil:
			w.WriteHeader(http.StatusBadRequest)
		default:
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, in.ID, answers[in.Method])
		}
	}))
	r.Cleanup(server.Close)
	x, err := mcp.Extension(mcp.Options{Servers: map[string]mcp.Server{"s": {URL: server.URL}}})
	require.NoError(r, err)
	return x
}
