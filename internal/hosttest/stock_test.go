//go:build !wasip1

package hosttest_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/model/scripted/chatserver"
	"github.com/perdure/perdure/runner"
)

// stock configures the stock agent with the scripted model, which plays the steps in each message.
func stock(t *testing.T, kind hosttest.Kind) hosttest.Config {
	return hosttest.Config{
		Kind: kind, Module: hosttest.Module(t, hosttest.StockAgent),
		Vars: map[string]string{"PERDURE_MODEL": "scripted/test", "PERDURE_D1_LEASE": "1"},
	}
}

// addRunner starts a runner whose commands all work in the folder that it returns.
func addRunner(t *testing.T, c *hosttest.Config, limits runner.Limits) (workspace string) {
	workspace = t.TempDir()
	r, err := runner.Open(runner.Config{Workspace: workspace, Journal: t.TempDir(), Sandbox: "none", Limits: limits})
	require.NoError(t, err)
	handler, err := r.Handler(runner.ServeConfig{Token: token})
	require.NoError(t, err)
	if c.Kind == hosttest.Chromium { // the page's origin is not known until the host has started
		handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			forPage, err := r.Handler(runner.ServeConfig{Token: token, Origins: req.Header["Origin"]})
			if err != nil {
				t.Error(err)
				return
			}
			forPage.ServeHTTP(w, req)
		})
	}
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		require.NoError(t, r.Close())
	})
	c.Vars["PERDURE_RUNNER_URL"], c.Vars["PERDURE_RUNNER_TOKEN"] = server.URL, token
	c.Vars["PERDURE_SETTINGS"] = `{"approvals":[{"tool":"*","action":"allow"}]}`
	return workspace
}

func submit(t *testing.T, h *hosttest.Host, space, text string) (id string) {
	t.Helper()
	body, err := json.Marshal(map[string]string{"text": text})
	require.NoError(t, err)
	var accepted struct{ Submission string }
	require.NoError(t, json.Unmarshal([]byte(post(t, h, space+"/conversations/c/messages", string(body))), &accepted))
	return accepted.Submission
}

func answerTo(t *testing.T, h *hosttest.Host, space, id string) string {
	t.Helper()
	await := func(seconds int) (info core.SubmissionInfo) {
		require.NoError(t, json.Unmarshal([]byte(get(t, h, fmt.Sprint(space, "/submissions/", id, "?wait=", seconds))), &info))
		return info
	}
	// On D1, work that outlasts its invocation's 22 seconds, as on a busy machine, waits for the trigger.
	// Any other host gets one request, since a second could wake what had stalled.
	if h.Kind == hosttest.D1 && !await(30).Status.Ended() && strings.Contains(h.Output(), "time is up") {
		require.NoError(t, h.Cron(t.Context()))
	}
	info := await(100)
	require.Equal(t, core.Done, info.Status, info.Reason)
	return info.Answer
}

func ask(t *testing.T, h *hosttest.Host, space string, steps ...scripted.Step) string {
	t.Helper()
	return answerTo(t, h, space, submit(t, h, space, scripted.Script(steps...)))
}

func bash(command string) scripted.Step {
	return scripted.Call("bash", map[string]string{"command": command})
}

func lines(workspace, file string) int {
	text, _ := os.ReadFile(filepath.Join(workspace, file)) // none yet is no lines
	return strings.Count(string(text), "\n")
}

func TestCommandRunsOnceAcrossAKillAndNoClientIsNeeded(t *testing.T) {
	t.Parallel()
	for _, kind := range append(everyKind, hosttest.Wrangler) {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			config := stock(t, kind)
			workspace := addRunner(t, &config, runner.Limits{})
			h := start(t, config)
			id := submit(t, h, "s", scripted.Script(
				bash("echo >> first; until [ -e go-on ]; do sleep 0.05; done"), bash("echo >> second; echo the real output"), scripted.Echo()))
			eventually(t, "the command runs", func() bool { return lines(workspace, "first") > 0 })
			h.Kill()
			require.NoError(t, os.WriteFile(filepath.Join(workspace, "go-on"), nil, 0o600))
			require.NoError(t, h.Restart(t.Context()))
			eventually(t, "the run goes on", func() bool {
				if kind == hosttest.D1 {
					require.NoError(t, h.Cron(t.Context()))
				}
				return lines(workspace, "second") > 0
			})
			require.Contains(t, answerTo(t, h, "s", id), "the real output")
			require.Equal(t, []int{1, 1}, []int{lines(workspace, "first"), lines(workspace, "second")})
		})
	}
}

func TestWithNoTokenTheWorkerRefusesEveryRequestAndSaysWhy(t *testing.T) {
	t.Parallel()
	h := hosttest.New(t, stock(t, hosttest.Wrangler))
	for _, a := range []answer{
		read(client.Get(h.URL + "/")), read(client.Get(h.URL + "/v1/spaces/s/conversations")),
		read(send(t.Context(), h, "s/conversations/c/messages", strings.NewReader(`{"text":"hello"}`))),
	} {
		require.GreaterOrEqual(t, a.status, 400)
		require.Contains(t, a.text, "PERDURE_TOKEN")
	}
}

// A message is larger than a row may be on Cloudflare. It must be stored in pieces and read back
// identical, and the space must go on.
func TestAMessageLargerThanARowIsKeptWhole(t *testing.T) {
	config := stock(t, "")
	model := scripted.New(scripted.Say("read"), scripted.Say("still working"))
	model.Forget = true
	server := httptest.NewServer(nethttp.Handler(chatserver.Handler(model)))
	t.Cleanup(server.Close)
	config.Vars = map[string]string{
		"PERDURE_MODEL": "openai-compatible/scripted", "OPENAI_BASE_URL": server.URL + "/v1", "PERDURE_CONTEXT_WINDOW": "100000000",
		"PERDURE_D1_LEASE": "1",
	}
	onEach(t, []hosttest.Kind{hosttest.Object, hosttest.D1}, config, func(t *testing.T, h *hosttest.Host) {
		text := strings.Repeat("é✓\"x", 330_000)
		answerTo(t, h, "s", submit(t, h, "s", text))
		require.NoError(t, h.Restart(t.Context()))
		var page struct{ Entries []core.Entry }
		require.NoError(t, json.Unmarshal([]byte(get(t, h, "s/conversations/c/entries?limit=1")), &page))
		require.True(t, page.Entries[0].Message.Text == text, "%d bytes came back of %d", len(page.Entries[0].Message.Text), len(text))
		require.Equal(t, "still working", answerTo(t, h, "s", submit(t, h, "s", "and now?")))
	})
}

// A subagent is given a text that is larger than a row, and answers with it.
func TestArgumentsAndAResultLargerThanARowAreKeptWhole(t *testing.T) {
	config, text := stock(t, ""), strings.Repeat("é✓\"x", 330_000)
	model := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		switch last := req.Messages[len(req.Messages)-1]; {
		case last.Text == "go":
			return scripted.Call("subagent", map[string]string{"task": text})
		case len(req.Messages) == 1:
			return scripted.Say(last.Text)
		}
		return scripted.Say("still working")
	}))
	model.Forget = true
	server := httptest.NewServer(nethttp.Handler(chatserver.Handler(model)))
	t.Cleanup(server.Close)
	config.Vars = map[string]string{
		"PERDURE_MODEL": "openai-compatible/scripted", "OPENAI_BASE_URL": server.URL + "/v1", "PERDURE_CONTEXT_WINDOW": "100000000",
		"PERDURE_D1_LEASE": "1",
	}
	onEach(t, []hosttest.Kind{hosttest.Object, hosttest.D1}, config, func(t *testing.T, h *hosttest.Host) {
		require.Equal(t, "still working", answerTo(t, h, "s", submit(t, h, "s", "go")))
		require.NoError(t, h.Restart(t.Context()))
		entry := func(position int) core.Entry {
			var page struct{ Entries []core.Entry }
			require.NoError(t, json.Unmarshal([]byte(get(t, h, fmt.Sprint("s/conversations/c/entries?limit=1&after=", position-1))), &page))
			return page.Entries[0]
		}
		var args struct{ Task string }
		require.NoError(t, json.Unmarshal(entry(2).Message.Calls[0].Args, &args))
		result := entry(3).Message.Text
		require.True(t, args.Task == text && result == text, "%d and %d bytes came back of %d", len(args.Task), len(result), len(text))
	})
}

// cost is the rows that a run writes in a new object, with each write of the alarm as one.
func cost(t *testing.T, h *hosttest.Host, space string, steps ...scripted.Step) int {
	ask(t, h, space, steps...)
	s := resting(t, h, space)
	require.Zero(t, s.Alarm)
	return s.RowsWritten + s.AlarmWrites
}

func repeat(n int, step scripted.Step) (steps []scripted.Step) {
	for range n {
		steps = append(steps, step)
	}
	return steps
}

func TestRowsWrittenStayWithinTheirBudget(t *testing.T) {
	t.Parallel()
	config := stock(t, hosttest.Object)
	config.Heartbeat = time.Hour
	addRunner(t, &config, runner.Limits{})
	h := start(t, config)
	first := cost(t, h, "first", scripted.Say("hello"))
	perTurn := float64(cost(t, h, "eleven", repeat(11, bash("true"))...)-cost(t, h, "one", bash("true"))) / 10
	t.Logf("a new object's first answer writes %d rows, and a tool turn %.1f", first, perTurn)
	require.LessOrEqual(t, first, 16)
	require.LessOrEqual(t, perTurn, 6.0)
}

// An object with a long history wakes. What it reads and holds must follow the active context and
// not the history, and a streamed answer must not cost a row a token.
func TestCostFollowsTheActiveContext(t *testing.T) {
	t.Parallel()
	config := stock(t, hosttest.Object)
	config.Heartbeat = time.Hour
	h := start(t, config)
	require.Less(t, cost(t, h, "streamed", scripted.Say(strings.Repeat("word ", 5000))), 30)

	wake := func(space string, runs int) (rowsRead, memory int) {
		for range runs {
			ask(t, h, space, repeat(2, scripted.Parallel(repeat(100, scripted.Call("ls", "{}"))...))...)
			post(t, h, space+"/conversations/c/reset", "{}")
		}
		before := resting(t, h, space)
		require.NoError(t, h.Evict(t.Context(), space))
		ask(t, h, space, scripted.Say("awake"))
		after := resting(t, h, space)
		return after.RowsRead - before.RowsRead, after.MemoryBytes
	}
	shortRows, shortMemory := wake("short", 1)
	longRows, longMemory := wake("long", 10)
	t.Logf("a wake and an answer read %d rows and take %.1f MiB", longRows, float64(longMemory)/(1<<20))
	require.Equal(t, shortRows, longRows)
	require.InDelta(t, shortMemory, longMemory, 1<<20)
}

func TestStockModuleDoesNotGrow(t *testing.T) {
	t.Parallel()
	module, err := os.ReadFile(hosttest.Module(t, hosttest.StockAgent))
	require.NoError(t, err)
	var zipped bytes.Buffer
	w, err := gzip.NewWriterLevel(&zipped, gzip.BestCompression)
	require.NoError(t, err)
	_, err = w.Write(module)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	t.Logf("the module is %d bytes, and %d with gzip", len(module), zipped.Len())
	require.Less(t, len(module), 10_000_000)
	require.Less(t, zipped.Len(), 2_500_000)
}
