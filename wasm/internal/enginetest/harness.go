//go:build !wasip1

// Package enginetest is the test suite that each engine's host must pass, on a real module.
package enginetest

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/wasmbuild"
	"github.com/perdure/perdure/wasm/host"
)

// Opener is an engine's Open function.
type Opener func(context.Context, host.Options) (*host.Host, error)

// patience is how long a test waits for a condition before it fails.
const patience = time.Minute

// suite is one engine with the test module, and a cache so that it is compiled once.
type suite struct {
	opener        Opener
	module, cache string
}

func newSuite(t testing.TB, opener Opener) suite {
	s := suite{opener: opener, module: filepath.Join(t.TempDir(), "module.wasm"), cache: t.TempDir()}
	require.NoError(t, wasmbuild.Build(t.Context(), ".", "github.com/perdure/perdure/wasm/internal/enginetest/module", s.module))
	return s
}

// client is a host and its caller.
type client struct {
	*host.Host
	t       testing.TB
	options host.Options
	token   string
}

// open starts a host, with the options that a test leaves out filled in.
func (s suite) open(t testing.TB, o host.Options) client {
	if o.Module == "" {
		o.Module = s.module
	}
	if o.Dir == "" {
		o.Dir = t.TempDir()
		t.Cleanup(func() { checktest.Folder(t, o.Dir) })
	}
	o.CacheDir, o.MaxMemory, o.Vars = s.cache, 96<<20, map[string]string{"PERDURE_TOKEN": "master"}
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	h, err := s.opener(t.Context(), o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	return client{h, t, o, "master"}
}

type answer struct {
	status int
	text   string
}

// send asks for "SPACE/ACTION?QUERY". A response that breaks off has status 0.
func (c client) send(path string, body io.Reader) answer {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	req := &fetch.Request{URL: "http://host/v1/spaces/" + path, Header: fetch.Header{"authorization": "Bearer " + c.token}, Body: body}
	if body != nil {
		req.Method = "POST"
	}
	res, err := fetch.Local(c.Host).Do(ctx, req)
	if err != nil {
		return answer{0, err.Error()}
	}
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	if err != nil {
		return answer{0, err.Error()}
	}
	return answer{res.Status, string(text)}
}

func (c client) get(path string) string {
	c.t.Helper()
	a := c.send(path, nil)
	require.Equal(c.t, 200, a.status, a.text)
	return a.text
}

func (c client) fails(path string, status int, reason string) {
	c.t.Helper()
	a := c.send(path, nil)
	require.Equal(c.t, status, a.status, a.text)
	require.Contains(c.t, a.text, reason)
}

func arg(value string) string { return "?arg=" + url.QueryEscape(value) }

// service is a server that a job calls. Each call waits until the test answers it.
type service struct {
	url   string
	calls chan chan<- string
}

func newService(t *testing.T) service {
	s := service{calls: make(chan chan<- string)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := make(chan string, 1)
		select {
		case s.calls <- reply:
		case <-r.Context().Done():
		}
		select {
		case text := <-reply:
			_, _ = io.WriteString(w, text)
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s service) called(t *testing.T) chan<- string {
	t.Helper()
	select {
	case reply := <-s.calls:
		return reply
	case <-time.After(patience):
		require.FailNow(t, "the job did not call")
		return nil
	}
}
