//go:build !wasip1

package hosttest_test

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/hosttest"
)

const (
	token    = "the-master-token-of-this-test-0123456789"
	patience = 2 * time.Minute
	glance   = 20 * time.Millisecond
)

var everyKind = []hosttest.Kind{hosttest.Object, hosttest.D1, hosttest.Node}

// start runs the probe, unless the configuration names another module.
func start(t *testing.T, c hosttest.Config) *hosttest.Host {
	t.Helper()
	if c.Module == "" {
		c.Module = hosttest.Module(t, hosttest.Probe)
	}
	vars := map[string]string{"PERDURE_TOKEN": token}
	maps.Copy(vars, c.Vars)
	c.Vars = vars
	return hosttest.New(t, c)
}

func onEach(t *testing.T, kinds []hosttest.Kind, c hosttest.Config, test func(*testing.T, *hosttest.Host)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			c := c
			c.Kind = kind
			test(t, start(t, c))
		})
	}
}

// client keeps no connection, since a kill would leave it dead.
var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}, Timeout: patience}

// send makes a request under /v1/spaces/. It is a POST if it has a body.
func send(ctx context.Context, h *hosttest.Host, path string, body io.Reader) (*http.Response, error) {
	method := "GET"
	if body != nil {
		method = "POST"
	}
	req, err := http.NewRequestWithContext(ctx, method, h.URL+"/v1/spaces/"+path, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	req.Header.Set("Content-Type", "application/json")
	return client.Do(req)
}

func open(t *testing.T, h *hosttest.Host, path string, body io.Reader) *http.Response {
	t.Helper()
	resp, err := send(t.Context(), h, path, body)
	require.NoError(t, err)
	t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

type answer struct {
	status int
	text   string
	err    error
}

func read(resp *http.Response, err error) answer {
	if err != nil {
		return answer{err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, string(text), err}
}

// later makes a request in the background.
func later(t *testing.T, h *hosttest.Host, path string) <-chan answer {
	answers := make(chan answer, 1)
	go func() { answers <- read(send(t.Context(), h, path, nil)) }()
	return answers
}

func get(t *testing.T, h *hosttest.Host, path string) string {
	t.Helper()
	checkLater(t, h, path)
	return succeeded(t, read(send(t.Context(), h, path, nil)))
}

func post(t *testing.T, h *hosttest.Host, path, body string) string {
	t.Helper()
	checkLater(t, h, path)
	return succeeded(t, read(send(t.Context(), h, path, strings.NewReader(body))))
}

var toCheck sync.Map

// checkLater ends the test with an integrity check of a space that is given a job or a message.
func checkLater(t *testing.T, h *hosttest.Host, path string) {
	space, route, _ := strings.Cut(path, "/")
	if !strings.HasPrefix(route, "job") && !strings.HasSuffix(route, "/messages") {
		return
	}
	if _, known := toCheck.LoadOrStore([2]any{h, space}, true); !known {
		checktest.Served(t, h.URL+"/v1/spaces/"+space, token)
	}
}

func succeeded(t *testing.T, a answer) string {
	t.Helper()
	require.NoError(t, a.err)
	require.Less(t, a.status, 300, a.text)
	return a.text
}

func stats(t *testing.T, h *hosttest.Host, space string) hosttest.Stats {
	t.Helper()
	s, err := h.Stats(t.Context(), space)
	require.NoError(t, err)
	return s
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(glance) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// resting waits until a Durable Object has no live work, and returns its figures.
func resting(t *testing.T, h *hosttest.Host, space string) (s hosttest.Stats) {
	t.Helper()
	eventually(t, "the space rests", func() bool {
		s = stats(t, h, space)
		return !s.Live
	})
	return s
}

// serve starts a server, and returns its URL escaped for a query.
func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return url.QueryEscape(server.URL)
}

// stall is a server whose first request hangs until its caller goes away.
type stall struct {
	url      string
	requests atomic.Int32
}

func newStall(t *testing.T) *stall {
	s := &stall{}
	s.url = serve(t, func(_ http.ResponseWriter, r *http.Request) {
		if s.requests.Add(1) == 1 {
			<-r.Context().Done()
		}
	})
	return s
}

func (s *stall) await(t *testing.T, requests int32) {
	t.Helper()
	eventually(t, "the job makes its request", func() bool { return s.requests.Load() >= requests })
}
