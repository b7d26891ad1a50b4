//go:build !wasip1

package harness_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/tools"
)

type vars map[string]string

func (v vars) get(name string) string { return v[name] }

func define(agent core.Agent) harness.Definition {
	return harness.Definition{Agent: func(func(string) string) (core.Agent, error) { return agent, nil }}
}

func open(t *testing.T, h *harness.Harness) *core.Space {
	space, err := h.Open(t.Context(), harness.Platform{Space: "acme", Store: checktest.Memory(t), HTTP: nethttp.NewClient(nethttp.Options{})})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, space.Close()) })
	return space
}

func request(t *testing.T, server *api.Server, method, url, body string, header fetch.Header) (int, string) {
	res, err := fetch.Local(server).Do(t.Context(), &fetch.Request{Method: method, URL: url, Header: header, Body: strings.NewReader(body)})
	require.NoError(t, err)
	text, err := io.ReadAll(res.Body)
	require.NoError(t, err)
	return res.Status, string(text)
}

func TestSettingsApplyToAnyAgentAndVariablesWin(t *testing.T) {
	agent := core.Agent{Instructions: "Own.", Approvals: []core.Rule{{Tool: "*", Action: core.Allow}}, Budget: core.Budget{Turns: 9, USD: 9}}
	v := vars{"OPENAI_API_KEY": "k", "PERDURE_CONTEXT_WINDOW": "5000", "PERDURE_SETTINGS": "\ufeff" + `{
		"model": {"id": "openai/a", "context_window": 7000, "thinking": "low"}, "instructions": "More.", "max_runs": 3,
		"approvals": [{"tool": "bash", "action": "ask"}], "budget": {"turns": 2}}` + "\r\n"}
	cfg, err := harness.New(define(agent), v.get).Config(harness.Platform{})
	require.NoError(t, err)
	require.Equal(t, "Own.\n\nMore.", cfg.Agent.Instructions)
	require.Equal(t, []core.Rule{{Tool: "bash", Action: core.Ask}, {Tool: "*", Action: core.Allow}}, cfg.Agent.Approvals)
	require.Equal(t, core.Budget{Turns: 2, USD: 9}, cfg.Agent.Budget)
	require.EqualValues(t, "low", cfg.Agent.Thinking)
	require.Equal(t, 3, cfg.Agent.MaxRuns)
	m, err := cfg.Models("")
	require.NoError(t, err)
	require.Equal(t, "openai/a", m.Info().ID)
	require.Equal(t, 5000, m.Info().ContextWindow)
}

func TestABadSettingIsNamedToCallersWithTheTokenAndLeaksNoSecret(t *testing.T) {
	const secret = "sk-very-secret"
	for cause, v := range map[string]vars{
		"bugdet":             {"PERDURE_SETTINGS": `{"bugdet":{}}`},
		"text after":         {"PERDURE_SETTINGS": `{} {}`},
		"max_runs":           {"PERDURE_SETTINGS": `{"max_runs":-1}`},
		"PERDURE_PARK":       {"PERDURE_PARK": "soon"},
		"PERDURE_PUBLIC_URL": {"PERDURE_PUBLIC_URL": "agent.example"},
		"runner":             {"PERDURE_RUNNER_URL": "ftp://user:" + secret + "@localhost", "PERDURE_RUNNER_TOKEN": secret},
		"OPENAI_BASE_URL":    {"PERDURE_MODEL": "openai/a", "OPENAI_API_KEY": secret, "OPENAI_BASE_URL": "::" + secret},
		"set PERDURE_MODEL":  {},
	} {
		v["PERDURE_TOKEN"] = secret
		h := harness.New(define(core.Agent{}), v.get)
		server := h.Server(api.Config{Open: func(ctx context.Context, name string) (*core.Space, func(), error) {
			space, err := h.Open(ctx, harness.Platform{Space: name, Store: checktest.Memory(t)})
			return space, func() { _ = space.Close() }, err
		}})
		_, body := request(t, server, "GET", "http://localhost/v1/spaces/acme", "", fetch.Header{"authorization": "Bearer " + secret})
		require.Contains(t, body, cause)
		require.NotContains(t, body, secret)
		status, body := request(t, server, "GET", "http://localhost/v1/spaces/acme", "", nil)
		require.Equal(t, 401, status)
		require.NotContains(t, body, cause)
	}
}

func TestAProviderThatEchoesTheKeyDoesNotGetItIntoAResponse(t *testing.T) {
	const key = "sk-very-secret-0123456789"
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, `{"error":{"message":"Incorrect key: `+r.Header.Get("Authorization")+`"}}`, http.StatusUnauthorized)
	}))
	defer provider.Close()
	v := vars{"PERDURE_TOKEN": "t", "PERDURE_MODEL": "openai-compatible/a", "OPENAI_API_KEY": key, "OPENAI_BASE_URL": provider.URL}
	h := harness.New(define(core.Agent{}), v.get)
	server := h.Server(api.Config{Open: api.OneSpace("acme", open(t, h))})
	for _, r := range [][3]string{
		{"POST", "chat/completions", `{"metadata":{"conversation":"c"},"messages":[{"role":"user","content":"hi"}]}`},
		{"GET", "conversations/c"}, {"GET", "conversations/c/entries"},
	} {
		_, body := request(t, server, r[0], "http://localhost/v1/spaces/acme/"+r[1], r[2], fetch.Header{"authorization": "Bearer t"})
		require.Contains(t, body, "Incorrect key")
		require.NotContains(t, body, key)
	}
}

func TestVariablesReachToolsTheAuthorizerAndTheSiteChecks(t *testing.T) {
	d := define(core.Agent{Tools: []core.Tool{core.NewTool("region", "Name it.", func(ctx context.Context, _ *core.Call, _ struct{}) (string, error) {
		return harness.Getenv(ctx, "REGION"), nil
	})}})
	d.Authorizer = func(ctx context.Context, req *fetch.Request, access api.Access) error {
		return api.Tokens(harness.Getenv(ctx, "OWN_TOKEN"))(ctx, req, access)
	}
	h := harness.New(d, vars{
		"PERDURE_MODEL": "scripted/x", "REGION": "north", "OWN_TOKEN": "own", "PERDURE_PUBLIC_URL": "https://public.example/",
		"PERDURE_HOSTS": "a.example, b.example", "PERDURE_ORIGINS": "https://app.example",
	}.get)
	space := open(t, h)
	answer, err := space.Conversation("c").Ask(t.Context(), scripted.Script(scripted.Call("region", nil), scripted.Echo()))
	require.NoError(t, err)
	require.Equal(t, "north", answer)
	server := h.Server(api.Config{Open: api.OneSpace("acme", space)})
	for url, want := range map[string]int{
		"public.example/v1/spaces/acme": 200, "b.example/v1/spaces/acme": 200, "c.example/v1/spaces/acme": 403, "a.example/v1/spaces/other": 404,
	} {
		status, body := request(t, server, "GET", "https://"+url, "", fetch.Header{"authorization": "Bearer own", "origin": "https://app.example"})
		require.Equal(t, want, status, body)
	}
}

func TestARealRunnerCallsBackThroughTheAPI(t *testing.T) {
	r, err := runner.Open(runner.Config{Root: t.TempDir()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	const runnerToken = "the-token-of-the-runner"
	handler, err := r.Handler(runner.ServeConfig{Token: runnerToken})
	require.NoError(t, err)
	runnerServer, front := httptest.NewServer(handler), httptest.NewUnstartedServer(nil)
	t.Cleanup(runnerServer.Close)
	t.Cleanup(front.Close)

	h := harness.New(define(core.Agent{Extensions: []core.Extension{tools.Coding()}}), vars{
		"PERDURE_TOKEN": "t", "PERDURE_MODEL": "scripted/x", "PERDURE_PARK": "1ms", "PERDURE_PUBLIC_URL": "http://" + front.Listener.Addr().String(),
		"PERDURE_RUNNER_URL": runnerServer.URL, "PERDURE_RUNNER_TOKEN": runnerToken,
	}.get)
	space := open(t, h)
	served, statuses := nethttp.Handler(h.Server(api.Config{Open: api.OneSpace("acme", space)})), make(chan int, 10)
	front.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		recorded := httptest.NewRecorder()
		served.ServeHTTP(recorded, r)
		w.WriteHeader(recorded.Code)
		statuses <- recorded.Code
	})
	front.Start()

	answer, err := space.Conversation("c").Ask(t.Context(), scripted.Script(scripted.Call("bash", `{"command":"sleep 1; echo built"}`), scripted.Echo()))
	require.NoError(t, err)
	require.Contains(t, answer, "built")
	select {
	case status := <-statuses:
		require.Equal(t, 204, status)
	case <-time.After(time.Minute):
		t.Fatal("the runner did not call back")
	}
}
