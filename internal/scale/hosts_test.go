//go:build unix

package scale

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/hosttest"
)

const token = "a-token-for-the-benchmark-0123456789"

// provider is a scripted chat server that does not decode requests, so that it costs next to nothing.
type provider struct {
	// calls is how many more replies call a tool.
	calls atomic.Int64
	vars  map[string]string
}

func newProvider(b *testing.B) *provider {
	p := &provider{}
	server := httptest.NewServer(p)
	b.Cleanup(server.Close)
	p.vars = map[string]string{
		"PERDURE_MODEL": "openai-compatible/scripted", "OPENAI_BASE_URL": server.URL + "/v1", "PERDURE_CONTEXT_WINDOW": "100000000",
		"PERDURE_TOKEN": token, "PERDURE_HOME": b.TempDir(), "PATH": "/usr/bin:/bin",
		"PERDURE_SETTINGS": `{"budget":{"turns":-1,"tokens":-1},"daily_budget":{"turns":-1,"tokens":-1}}`,
	}
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	choice := `{"delta":{"content":"done"},"finish_reason":"stop"}`
	if left := p.calls.Add(-1); left >= 0 {
		choice = fmt.Sprintf(`{"delta":{"tool_calls":[{"index":0,"id":"c%d","function":{"name":"schedule_list","arguments":"{}"}}]},"finish_reason":"tool_calls"}`, left)
	}
	w.Header().Set("content-type", "text/event-stream")
	_, _ = fmt.Fprintf(w, "data: {\"choices\":[%s]}\n\ndata: [DONE]\n\n", choice)
}

func request(b *testing.B, method, url string, body, into any) {
	var sent io.Reader
	if body != nil {
		raw, err := json.Marshal(body)
		require.NoError(b, err)
		sent = bytes.NewReader(raw)
	}
	req, err := http.NewRequestWithContext(b.Context(), method, url, sent)
	require.NoError(b, err)
	req.Header.Set("authorization", "Bearer "+token)
	req.Header.Set("content-type", "application/json")
	res, err := http.DefaultClient.Do(req)
	require.NoError(b, err)
	defer func() { _ = res.Body.Close() }()
	answer, err := io.ReadAll(res.Body)
	require.NoError(b, err)
	require.Less(b, res.StatusCode, 300, "%.300s", answer)
	require.NoError(b, json.Unmarshal(answer, into))
}

// converse has a new conversation answer a message after some tool turns, and reads its last entries.
func (p *provider) converse(b *testing.B, space, text string, turns int) {
	p.calls.Store(int64(turns))
	conversation := fmt.Sprint(space, "/conversations/c", time.Now().UnixNano())
	var accepted struct{ Submission string }
	request(b, "POST", conversation+"/messages", map[string]string{"text": text}, &accepted)
	var info core.SubmissionInfo
	request(b, "GET", space+"/submissions/"+accepted.Submission+"?wait=200", nil, &info)
	require.Equal(b, "done", info.Answer, info.Reason)
	require.EqualValues(b, 2*turns+2, info.AnswerEntry)
	var page struct{ Entries []core.Entry }
	request(b, "GET", conversation+"/entries?limit=2", nil, &page)
	require.True(b, page.Entries[0].Message.Text == text)
	if turns == 0 {
		return
	}
	request(b, "GET", conversation+"/entries?after=2&limit=1", nil, &page)
	require.False(b, page.Entries[0].Message.Failed, page.Entries[0].Message.Text)
}

// compare reports the time of a job at ten times its usual size, and its growth by the clock.
func compare(b *testing.B, name string, usual int, job func(b *testing.B, n int)) {
	b.Run(name, func(b *testing.B) {
		timed := func(n int) float64 {
			began := time.Now()
			job(b, n)
			return float64(time.Since(began))
		}
		timed(1) // warms up
		var small, large float64
		for b.Loop() {
			small, large = timed(usual), timed(10*usual)
		}
		b.ReportMetric(large, "ns/op")
		b.ReportMetric(float64(10*usual), "size")
		b.ReportMetric(large/small, "growth")
	})
}

func commandLine(b *testing.B) string {
	path, err := hosttest.BuildProgram(hosttest.CommandLine)
	require.NoError(b, err)
	return path
}

// BenchmarkHTTP drives the stock agent on each host.
func BenchmarkHTTP(b *testing.B) {
	module, serve := hosttest.Module(b, hosttest.StockAgent), []string{commandLine(b), "serve", "--listen", hosttest.Address}
	for _, host := range []struct {
		name   string
		config hosttest.Config
	}{
		{"native", hosttest.Config{Kind: hosttest.Program, Command: serve}},
		{"wazero", hosttest.Config{Kind: hosttest.Program, Command: append(serve, "--module", module)}},
		{"node", hosttest.Config{Kind: hosttest.Node}},
		{"durable-object", hosttest.Config{Kind: hosttest.Object}},
		{"d1", hosttest.Config{Kind: hosttest.D1}},
	} {
		b.Run(host.name, func(b *testing.B) {
			p := newProvider(b)
			host.config.Module, host.config.Vars = module, p.vars
			space := hosttest.New(b, host.config).URL + "/v1/spaces/s"
			compare(b, "turns", 20, func(b *testing.B, n int) { p.converse(b, space, "go on", n) })
			compare(b, "message-kB", 600, func(b *testing.B, n int) {
				p.converse(b, space, strings.Repeat("a \"line\" of text, ü\n", n*1000/21), 0)
			})
		})
	}
}

// BenchmarkCommand times whole processes, from their start to their end.
func BenchmarkCommand(b *testing.B) {
	program, p, workspace := commandLine(b), newProvider(b), b.TempDir()
	run := func(b *testing.B, turns int, args ...string) string {
		p.calls.Store(int64(turns))
		cmd := exec.CommandContext(b.Context(), program, args...)
		cmd.Dir = workspace
		for name, value := range p.vars {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		out, err := cmd.CombinedOutput()
		require.NoError(b, err, "%.2000s", out)
		return string(out)
	}
	for _, args := range [][]string{{"--help"}, {"run", "hello"}, {"status"}} {
		b.Run(strings.Trim(args[0], "-"), func(b *testing.B) {
			const times = 10
			run(b, 0, args...)
			for b.Loop() {
				for range times {
					run(b, 0, args...)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*times), "ns/op")
		})
	}
	compare(b, "run-turns", 50, func(b *testing.B, n int) { require.Contains(b, run(b, n, "run", "go on"), "done") })
}
