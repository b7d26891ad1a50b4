//go:build linux

package runner_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/runner"
)

func request(t *testing.T, method, url, body string, header ...string) *http.Response {
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host, req.Close = req.Header.Get("Host"), true
	response, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response
}

func TestEveryRouteChecksTokenOriginAndHost(t *testing.T) {
	t.Parallel()
	const page, auth, bearer = "https://app.example", "Authorization", "Bearer " + token
	url := serve(t, open(t, newConfig(t)), runner.ServeConfig{Origins: []string{"https://App.example:443/"}, Hosts: []string{"runner.example"}})
	for path, method := range map[string]string{"/v1/info": "GET", "/v1/do": "POST", "/v1/cancel": "POST", "/v1/release": "POST"} {
		status := func(header ...string) int { return request(t, method, url+path, "{}", header...).StatusCode }
		require.Equal(t, 401, status())
		require.Equal(t, 401, status(auth, bearer+"x"))
		require.Equal(t, 401, status(auth, "Basic "+token))
		require.Equal(t, 401, status("Origin", page))
		require.Equal(t, 403, status(auth, bearer, "Origin", page+".evil.example"))
		require.Equal(t, 403, status(auth, bearer, "Origin", "null"))
		require.Equal(t, 403, status(auth, bearer, "Host", "rebound.example"))
		require.Equal(t, 200, status(auth, bearer, "Host", "Runner.example:8700", "Origin", page))

		preflight := request(t, "OPTIONS", url+path, "", "Origin", page)
		require.Equal(t, 204, preflight.StatusCode)
		require.Equal(t, page, preflight.Header.Get("Access-Control-Allow-Origin"))
		require.Empty(t, request(t, "OPTIONS", url+path, "", "Origin", "https://evil.example").Header.Get("Access-Control-Allow-Origin"))
	}
	require.Equal(t, 400, request(t, "POST", url+"/v1/do", strings.Repeat("[", 100_000), auth, bearer).StatusCode)
	require.Equal(t, 413, request(t, "POST", url+"/v1/do", strings.Repeat(" ", 32<<20+1), auth, bearer).StatusCode)

	wrong, err := remote.New(remote.Config{URL: url, Token: "sk-wrong"})
	require.NoError(t, err)
	_, err = wrong.Info(withHTTP(t))
	require.ErrorContains(t, err, "PERDURE_RUNNER_TOKEN")
	require.NotErrorIs(t, err, env.ErrUnreachable)
	require.NotContains(t, err.Error(), "sk-wrong")
}

func TestUnsafeListenersAreRefused(t *testing.T) {
	t.Parallel()
	r := open(t, newConfig(t))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for want, config := range map[string]runner.ServeConfig{
		"needs a token":       {Listen: "127.0.0.1:0"},
		"beyond loopback":     {Listen: "0.0.0.0:0", Token: token},
		"an origin must":      {Listen: "127.0.0.1:0", Token: token, Origins: []string{"*"}},
		"cannot load the TLS": {Listen: "127.0.0.1:0", Token: token, TLSKey: "missing.pem"},
		"must look like":      {Listen: "8700", Token: token},
	} {
		require.ErrorContains(t, r.Serve(ended, config), want)
	}
}

func TestTheRunnerServesTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	folder := t.TempDir()
	put(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})), folder, "cert")
	put(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), folder, "key")
	url := serve(t, open(t, newConfig(t)), runner.ServeConfig{TLSCert: folder + "/cert", TLSKey: folder + "/key"})
	require.True(t, strings.HasPrefix(url, "https://"))

	trusted := x509.NewCertPool()
	trusted.AddCert(donor.Certificate())
	h := &harness{Env: connect(t, url), t: t, workspace: "w", last: env.ID{Nonce: "n"}}
	h.ctx = fetch.WithClient(t.Context(), nethttp.NewClient(nethttp.Options{TLS: &tls.Config{RootCAs: trusted}}))
	h.info, err = h.Info(h.ctx)
	require.NoError(t, err)
	require.Equal(t, "private", h.output("echo private"))
}

// The runner starts a command and its answer never arrives, so the client sends the request again.
func TestALostReplyRunsNothingTwice(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h := newHarness(t, connect(t, serve(t, open(t, config), runner.ServeConfig{})))
	network, requests := h.ctx, 0
	h.ctx = fetch.WithClient(t.Context(), fetch.ClientFunc(func(_ context.Context, req *fetch.Request) (*fetch.Response, error) {
		response, err := fetch.Do(network, req)
		if requests++; requests > 1 || err != nil {
			return response, err
		}
		_ = response.Body.Close()
		return nil, io.ErrUnexpectedEOF
	}))
	require.Equal(t, "ran", h.output("echo ran >>count; cat count"))
	require.Equal(t, 2, requests)
	require.Equal(t, "ran", h.output("cat count"))
	require.Equal(t, 3, requests, "a command takes one round trip")
}

func TestTheRunnerCallsBackWhenNobodyIsAttached(t *testing.T) {
	t.Parallel()
	calls, failedOnce := make(chan string, 10), false
	harnessSide := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !failedOnce {
			failedOnce = true
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		assert.Empty(t, req.Header.Get("Authorization"))
		calls <- req.Method + " " + req.URL.Path
	}))
	defer harnessSide.Close()
	config := newConfig(t)
	server := startChild(t, childOrders{Config: config, Listen: "127.0.0.1:0"})
	h := newHarness(t, connect(t, server.line))

	attended := h.op(env.Bash{Command: "true"})
	attended.Callback = harnessSide.URL + "/attended"
	h.do(attended)
	for _, name := range []string{"parked", "restarted"} {
		op := h.op(env.Bash{Command: "until [ -e " + name + " ]; do sleep 0.02; done; echo done", Timeout: 120})
		op.Callback, op.Patience = harnessSide.URL+"/"+name, time.Millisecond
		_, err := h.Do(h.ctx, op, nil)
		require.ErrorIs(t, err, env.ErrRunning)
		eventually(t, "the command runs", func() bool { return len(processesOf(op)) > 0 })
		if name == "restarted" {
			server = server.restart(t, config)
		}
		require.Empty(t, calls)
		put(t, "", config.Workspace, name)
		select {
		case call := <-calls:
			require.Equal(t, "POST /"+name, call)
		case <-time.After(patience):
			t.Fatal("no callback")
		}
		require.Equal(t, "done\n", h.do(op).Text)
	}
}
