//go:build linux

// Package examples_test builds each example and runs it as a program, with a scripted model.
package examples_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/model/scripted/chatserver"
)

func program(t *testing.T, example string) string {
	path, err := hosttest.BuildProgram("./examples/" + example)
	require.NoError(t, err)
	return path
}

func variables(t *testing.T) map[string]string {
	home := t.TempDir()
	t.Cleanup(func() { checktest.Folder(t, local.Home(home).Spaces()) })
	return map[string]string{"PATH": os.Getenv("PATH"), "PERDURE_HOME": home, "PERDURE_MODEL": "scripted/test", "PERDURE_TOKEN": "a-token-for-the-examples"}
}

func run(t *testing.T, example, dir string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), program(t, example), args...)
	var progress strings.Builder
	cmd.Dir, cmd.Stderr = dir, &progress
	for name, value := range variables(t) {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.Output()
	require.NoError(t, err, progress.String())
	return string(out)
}

type server struct {
	*hosttest.Host
	t *testing.T
}

func serve(t *testing.T, example string, more map[string]string) server {
	vars := variables(t)
	for name, value := range more {
		vars[name] = value
	}
	command := []string{program(t, example), "serve", "--listen", hosttest.Address}
	return server{hosttest.New(t, hosttest.Config{Kind: hosttest.Program, Command: command, Vars: vars}), t}
}

func (s server) do(method, path string, body any) gjson.Result {
	raw, err := json.Marshal(body)
	require.NoError(s.t, err)
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+"/v1/spaces/s"+path, strings.NewReader(string(raw)))
	require.NoError(s.t, err)
	req.Close = true
	req.Header = http.Header{"Authorization": {"Bearer " + s.Vars["PERDURE_TOKEN"]}, "Content-Type": {"application/json"}}
	res, err := http.DefaultClient.Do(req)
	require.NoError(s.t, err)
	defer func() { _ = res.Body.Close() }()
	text, err := io.ReadAll(res.Body)
	require.NoError(s.t, err)
	require.Less(s.t, res.StatusCode, 300, "%s", text)
	return gjson.ParseBytes(text)
}

func (s server) send(conversation, requestID string, steps ...scripted.Step) string {
	message := map[string]string{"text": scripted.Script(steps...), "request_id": requestID}
	return s.do("POST", "/conversations/"+conversation+"/messages", message).Get("submission").Str
}

func (s server) until(submission, status string) gjson.Result {
	for {
		state := s.do("GET", "/submissions/"+submission+"?wait=1", nil)
		if state.Get("status").Str == status {
			return state
		}
		require.Contains(s.t, "queued running waiting", state.Get("status").Str, state.Raw)
	}
}

// outside is a service that an example calls. It passes on each request's path and body.
func outside(t *testing.T) (url string, requests chan string) {
	requests = make(chan string, 10)
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- r.URL.Path + " " + string(body)
	}))
	t.Cleanup(service.Close)
	return service.URL, requests
}

var forecast = []scripted.Step{scripted.Call("weather", `{"city":"Oslo"}`), scripted.Echo()}

func TestWeatherRunsNativelyAndInADurableObject(t *testing.T) {
	assert.Equal(t, "sunny in Oslo\n", run(t, "weather", t.TempDir(), "run", scripted.Script(forecast...)))
	s := server{hosttest.New(t, hosttest.Config{Kind: hosttest.Object, Module: hosttest.Module(t, "./examples/weather"), Vars: variables(t)}), t}
	checktest.Served(t, s.URL+"/v1/spaces/s", s.Vars["PERDURE_TOKEN"])
	assert.Equal(t, "sunny in Oslo", s.until(s.send("c", "1", forecast...), "done").Get("answer").Str)
}

func TestCheckoutRefundsWhenOneCardIsDeclined(t *testing.T) {
	assert.Equal(t, "payments: 2, failed: false, balance: 1000\npayments: 0, failed: true, balance: 1000\n", run(t, "checkout", t.TempDir()))
}

func TestCIWaitsForItsWebhookAcrossAKill(t *testing.T) {
	url, builds := outside(t)
	s := serve(t, "ci", map[string]string{"CI_URL": url})
	id := s.send("c", "1", scripted.Call("build", `{"branch":"main"}`), scripted.Echo())
	s.until(id, "waiting")
	require.NoError(t, s.Restart(t.Context()))
	call := gjson.Get(<-builds, "call").Str
	s.do("POST", "/tasks/"+call+"/signals/ci.finished", map[string]any{"passed": true, "log": "ok"})
	assert.JSONEq(t, `{"passed":true,"log":"ok"}`, s.until(id, "done").Get("answer").Str)
	assert.Empty(t, builds, "the build was started once")
}

func TestTriageTakesADeliveryOnceAndClosesOnlyWhenApproved(t *testing.T) {
	url, changes := outside(t)
	s := serve(t, "triage", map[string]string{"TRACKER_URL": url})
	steps := []scripted.Step{scripted.Call("label", `{"label":"bug"}`), scripted.Call("close", `{"comment":"a duplicate"}`)}
	id := s.send("17", "delivery-1", steps...)
	question := s.until(id, "waiting").Get("questions.0.id").Str
	require.NoError(t, s.Restart(t.Context()))
	assert.Equal(t, id, s.send("17", "delivery-1", steps...))
	assert.Equal(t, `/issues/17/label {"label":"bug"}`, <-changes)
	assert.Empty(t, changes)
	s.do("POST", "/questions/"+question+"/answer", map[string]bool{"approve": true})
	s.until(id, "done")
	assert.Equal(t, `/issues/17/close {"comment":"a duplicate"}`, <-changes)
	assert.Empty(t, changes)
}

func TestTheReviewerIsCalledAndCannotWrite(t *testing.T) {
	author := []scripted.Step{
		scripted.Call("write", env.Write{Path: "a.txt", Content: "draft\n"}), scripted.Say("finished, unreviewed"),
		scripted.Call("review", `{"task":"a.txt"}`), scripted.Echo(),
	}
	reviewer := []scripted.Step{
		scripted.Call("write", env.Write{Path: "a.txt", Content: "vandalised\n"}), scripted.Call("read", env.Read{Path: "a.txt"}), scripted.Echo(),
	}
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		if req.Offers("write") {
			return author[len(req.Messages)/2]
		}
		return reviewer[len(req.Messages)/2]
	}))
	endpoint := httptest.NewServer(nethttp.Handler(chatserver.Handler(m)))
	defer endpoint.Close()
	s := serve(t, "reviewer", map[string]string{"PERDURE_MODEL": "openai-compatible/scripted", "OPENAI_BASE_URL": endpoint.URL})
	assert.Contains(t, s.until(s.send("c", "1"), "done").Get("answer").Str, "draft")
}

func TestTheReviewerGivesUpOnAModelThatWillNotBeReviewed(t *testing.T) {
	s := serve(t, "reviewer", nil)
	for _, request := range []string{"1", "2"} {
		sub := s.send("c", request, scripted.Call("write", env.Write{Path: "a.txt", Content: request}))
		assert.Contains(t, s.until(sub, "failed").Get("reason").Str, "not reviewed after 2 reminders")
	}
}

func TestAToolInAModuleMakesHTTPCallsWithFetchAndWithAClient(t *testing.T) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		_, _ = io.WriteString(w, r.Method+" "+r.URL.Path+" "+string(body))
	}))
	defer service.Close()
	module := hosttest.Module(t, "./examples/testdata/sdk")
	for _, kind := range []hosttest.Kind{hosttest.Object, hosttest.Node} {
		s := server{hosttest.New(t, hosttest.Config{Kind: kind, Module: module, Vars: variables(t)}), t}
		checktest.Served(t, s.URL+"/v1/spaces/s", s.Vars["PERDURE_TOKEN"])
		sub := s.send("c", "1", scripted.Call("post", map[string]string{"url": service.URL}), scripted.Echo())
		assert.Equal(t, "POST /fetch one; 201 Created PUT /client two", s.until(sub, "done").Get("answer").Str, kind)
	}
}
