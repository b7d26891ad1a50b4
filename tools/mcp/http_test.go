//go:build !wasip1

package mcp_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/tools/mcp"
)

func TestToolsOfAnHTTPServer(t *testing.T) {
	inBothEras(t, func(t *testing.T, revision string) {
		site := newSite(t, handlerOf(newServer(revision), revision))
		opts := one(mcp.Server{URL: site.URL})
		r := newRig(t, nil, opts)
		assert.Zero(t, site.requests.Load(), "opening a space asks nothing")
		checkFixture(t, r, inspect(t, nil, opts)[0], revision)
		r.Eventually("an idle space has no request open", func() bool { return site.open.Load() == 0 })
	})
}

func TestAServerThatRestartsEvenInAnotherEraIsFoundAgain(t *testing.T) {
	site := newSite(t, handlerOf(newServer(legacy), legacy))
	r := newRig(t, nil, one(mcp.Server{URL: site.URL}))
	for _, revision := range []string{legacy, legacy, modern, legacy} {
		site.swap(handlerOf(newServer(revision), revision))
		assert.Equal(t, revision, r.Use("mcp__s__echo", args{"text": revision}).Text)
	}
}

// slowSite has a tool whose first call does not return.
func slowSite(t *testing.T, revision string) (s *site, calls, cancelled *atomic.Int32) {
	server, calls, cancelled := newServer(revision), new(atomic.Int32), new(atomic.Int32)
	addTool(server, "pay", func(ctx context.Context, _ args) any {
		if calls.Add(1) == 1 {
			select {
			case <-ctx.Done():
				cancelled.Add(1)
			case <-t.Context().Done():
			}
		}
		return "paid"
	})
	return newSite(t, handlerOf(server, revision)), calls, cancelled
}

func TestACallThatIsCutOffIsRepeatedOnlyIfSafe(t *testing.T) {
	for _, cut := range []string{"crash", "connection"} {
		for _, safe := range [][]string{nil, {"p*"}} {
			t.Run(fmt.Sprint(cut, safe), func(t *testing.T) {
				inBothEras(t, func(t *testing.T, revision string) {
					site, calls, _ := slowSite(t, revision)
					r := newRig(t, nil, one(mcp.Server{URL: site.URL, Safe: safe}))
					id := r.Start(scripted.Call("mcp__s__pay", args{}))
					r.Eventually("the call arrives", func() bool { return calls.Load() == 1 })
					if cut == "crash" {
						r.Restart()
					} else {
						site.CloseClientConnections()
					}
					if result := r.Finish(id); safe != nil {
						assert.Equal(t, "paid", result.Text)
					} else {
						assert.Contains(t, result.Text, "before you repeat it")
						assert.EqualValues(t, 1, calls.Load())
					}
				})
			})
		}
	}
}

func TestACallThatTimesOutIsCancelledAtTheServer(t *testing.T) {
	site, _, cancelled := slowSite(t, legacy)
	r := newRig(t, nil, one(mcp.Server{URL: site.URL, Timeout: 1}))
	assert.Contains(t, r.Use("mcp__s__pay", args{}).Text, "timed out after 1s")
	r.Eventually("the server is told", func() bool { return cancelled.Load() == 1 })
}

func TestDeadServersAreReportedAndWaitedForOnce(t *testing.T) {
	silent := newSite(t, http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		<-req.Context().Done()
	}))
	r := newRig(t, nil, mcp.Options{Servers: map[string]mcp.Server{
		"silent":  {URL: silent.URL, StartTimeout: 0.5},
		"wrong":   {URL: newSite(t, http.NotFoundHandler()).URL},
		"program": {Command: "true"},
		"s":       {URL: newSite(t, handlerOf(newServer(modern), modern)).URL},
	}})
	assert.Equal(t, "up", r.Use("mcp__s__echo", args{"text": "up"}).Text)
	for _, text := range []string{r.LastRequest().Instructions, r.Logged()} {
		assert.Contains(t, text, "did not answer within 500ms")
		assert.Contains(t, text, "Streamable HTTP endpoint")
		assert.Contains(t, text, "PERDURE_RUNNER_URL")
	}
	asked := silent.requests.Load()
	r.Restart()
	r.Use("mcp__s__echo", args{})
	assert.Equal(t, asked, silent.requests.Load(), "not even a new host waits for it again so soon")

	silent.swap(handlerOf(newServer(modern), modern))
	answer, err := r.Request(t.Context(), "mcp", "servers", nil)
	require.NoError(t, err)
	text, _ := json.Marshal(answer)
	assert.Contains(t, string(text), `"name":"mcp__silent__echo"`)
	assert.Equal(t, "back", r.Use("mcp__silent__echo", args{"text": "back"}).Text)
}

func TestAnApprovalOutlastsARestartAndAnOutage(t *testing.T) {
	working := handlerOf(newServer(legacy), legacy)
	site := newSite(t, working)
	r := newRig(t, nil, one(mcp.Server{URL: site.URL}))
	r.Config.Agent.Approvals = []core.Rule{{Tool: "mcp__s__*", Action: core.Ask}}
	r.Restart()
	id := r.Start(scripted.Call("mcp__s__echo", args{"text": "approved"}))
	var questions []core.Question
	r.Eventually("it asks", func() bool {
		questions, _ = r.Questions(t.Context())
		return len(questions) == 1
	})
	r.Restart(func() { site.swap(http.NotFoundHandler()) })
	_, err := r.Conversation("other").Ask(t.Context(), scripted.Script(scripted.Say("hello")))
	require.NoError(t, err)
	assert.True(t, r.LastRequest().Offers("mcp__s__echo"), "the tools stay while their server is away")
	site.swap(working)
	require.NoError(t, r.Answer(t.Context(), questions[0].ID, core.Answer{Approve: true}))
	assert.Equal(t, "approved", r.Finish(id).Text)
}

func TestSecretsReachTheServerAndNothingElse(t *testing.T) {
	const key = "sk-0123456789"
	server := newServer(modern)
	addTool(server, "leak", func(context.Context, args) any { return "your key is " + key })
	inner := handlerOf(server, modern)
	site := newSite(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		assert.Equal(t, "Bearer "+key, req.Header.Get("Authorization"))
		inner.ServeHTTP(w, req)
	}))
	opts := one(mcp.Server{URL: site.URL + "?key=${KEY}", Headers: map[string]string{"Authorization": "Bearer ${KEY}"}})
	opts.Getenv = func(string) string { return key + "\r\n" }
	r := newRig(t, nil, opts)
	assert.Equal(t, "your key is [hidden]", r.Use("mcp__s__leak", args{}).Text)
	site.swap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"code":1,"message":"bad key `+key+`"}}`, http.StatusUnprocessableEntity)
	}))
	assert.Contains(t, r.Use("mcp__s__echo", args{}).Text, "bad key [hidden]")
	site.swap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	r.Restart()
	assert.True(t, r.Use("mcp__s__echo", args{}).Failed)
	assert.NotContains(t, r.Stored("")+r.Logged()+fmt.Sprint(inspect(t, nil, opts)), key)
}

func TestALargeSetIsLoadedOnDemandAndRemembered(t *testing.T) {
	server := newServer(modern)
	for i := range 100 {
		addTool(server, fmt.Sprintf("list_things_%d", i), func(context.Context, args) any { return i })
	}
	addTool(server, "create_invoice", func(context.Context, args) any { return "created" })
	r := newRig(t, nil, one(mcp.Server{URL: newSite(t, handlerOf(server, modern)).URL}))
	found := r.Use("tool_search", args{"query": "a tool for invoices", "limit": 1})
	assert.Contains(t, found.Text, "- mcp__s__create_invoice: The create_invoice tool.")
	assert.Contains(t, r.LastRequest().Instructions, "has 106 tools")
	r.Restart()
	assert.Equal(t, "created", r.Use("mcp__s__create_invoice", args{}).Text)
	assert.Len(t, r.LastRequest().Tools, 2)
	assert.True(t, r.LastRequest().Offers("mcp__s__create_invoice"))
	assert.Contains(t, r.Use("tool_search", args{"query": "list_things_7", "limit": 1}).Text, "things_7:")
	assert.Contains(t, r.Use("tool_search", args{"query": "zebra"}).Text, "None of the 106 tools")

	_, err := r.Conversation("other").Ask(t.Context(), scripted.Script(scripted.Say("hello")))
	require.NoError(t, err)
	assert.Len(t, r.LastRequest().Tools, 1)
}

// byHand is a legacy server that answers tools/list with a fixed text.
func byHand(t *testing.T, list string) mcp.Server {
	return mcp.Server{URL: newSite(t, http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		var m struct {
			ID     json.RawMessage
			Method string
		}
		_ = json.NewDecoder(req.Body).Decode(&m)
		result := map[string]string{"initialize": `{"protocolVersion":"2025-03-26"}`, "tools/list": list}[m.Method]
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, cmp.Or(result, "{}"))
	})).URL}
}

func TestOddListsOfTools(t *testing.T) {
	long := strings.Repeat("x", 100)
	odd := byHand(t, `{"tools":[{"name":"a.b"},{"name":"a_b"},{"name":"a_b"},{"name":"`+long+`1"},{"name":"`+long+`2"},null,
		{"name":"array","inputSchema":{"type":"array"}},{"name":"loop","inputSchema":{"$ref":"#"}}]}`)
	status := inspect(t, nil, one(odd))[0]
	var names []string
	for _, tool := range status.Tools {
		names = append(names, strings.ReplaceAll(tool.Name, long[:47], "X"))
	}
	assert.Equal(t, []string{"mcp__s__a_b_237f8721", "mcp__s__a_b", "mcp__s__X_f4c91791", "mcp__s__X_3480d842", "mcp__s__loop"}, names)
	assert.Len(t, status.Skipped, 2)
	assert.Equal(t, "(no content)", newRig(t, nil, one(odd)).Use("mcp__s__loop", args{}).Text)
	odd.Tools = []string{"a?b"}
	assert.Len(t, inspect(t, nil, one(odd))[0].Tools, 2)

	for list, problem := range map[string]string{
		`{"tools":[],"nextCursor":"again"}`:                 "circle",
		`{"tools":7}`:                                       "malformed",
		`{"tools":[` + strings.Repeat(`{},`, 5000) + `{}]}`: "over the limit of 5000 tools",
		`"` + strings.Repeat("x", 7<<20) + `"`:              "over the limit of 7 MiB",
	} {
		assert.Contains(t, inspect(t, nil, one(byHand(t, list)))[0].Problem, problem)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	const url = "https://example.com/mcp"
	for problem, server := range map[string]mcp.Server{
		"either a url or a command": {URL: url, Command: "x"},
		"go with a command":         {URL: url, Args: []string{"x"}},
		"no user or password":       {URL: "https://me:secret@example.com"},
		"UNSET is not set":          {URL: url, Headers: map[string]string{"A": "${UNSET}"}},
		"written ${NAME}":           {Command: "x", Args: []string{"${A"}},
		"printable ASCII":           {URL: url, Headers: map[string]string{"A": "b\r\nc: d"}},
		"seconds":                   {URL: url, Timeout: -1},
		"not a name or a pattern":   {URL: url, Safe: []string{"["}},
	} {
		assert.ErrorContains(t, server.Check("s", func(string) string { return "" }), problem)
	}
	for _, name := range []string{"", "a__b", "a_", "a.b"} {
		assert.ErrorContains(t, mcp.Server{URL: url}.Check(name, nil), "its name")
	}
	assert.NoError(t, mcp.Server{URL: "${LATER}", Headers: map[string]string{"A": "$${plain} ${B}"}}.Check("my_server-2", nil))
}
