//go:build !wasip1

package browser_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/browser"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/runner"
)

var (
	screenshots = flag.String("screenshots", "", "a `folder` in which to save pictures of the UI")
	only        = flag.String("only", "", "run only the Chromium tests whose names match this `pattern`")
)

func TestHandlerServesTheUIAndLeavesTheRestToTheAPI(t *testing.T) {
	handler := browser.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
	ask := func(method, path, etag string) *httptest.ResponseRecorder {
		r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
		r.Header.Set("If-None-Match", etag)
		handler.ServeHTTP(w, r)
		return w
	}
	for path, kind := range map[string]string{"/": "text/html", "/app.js": "javascript", "/style.css": "text/css", "/icon.svg": "svg"} {
		w := ask("GET", path, "")
		require.Equal(t, 200, w.Code, path)
		require.Contains(t, w.Header().Get("Content-Type"), kind)
		require.Regexp(t, `^default-src 'none'; script-src 'self';.*frame-ancestors 'none'$`, w.Header().Get("Content-Security-Policy"))
		require.Equal(t, "nosniff", w.Header().Get("X-Content-Type-Options"))
		require.Equal(t, 304, ask("GET", path, w.Header().Get("Etag")).Code)
	}
	for _, path := range []string{"/v1/spaces/default", "/_headers", "/../site/app.js", "/missing.js", "/."} {
		require.Equal(t, http.StatusTeapot, ask("GET", path, "").Code, path)
	}
	require.Equal(t, http.StatusTeapot, ask("POST", "/", "").Code)
}

func serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// proxyTo passes requests to whatever listens on a socket, which the tests start and stop.
func proxyTo(socket string) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "host" },
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
		ErrorLog:     log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
}

func TestInChromium(t *testing.T) { t.Log(inChromium(t, "*.test.ts")) }

// BenchmarkUI passes on the figures of test/scale.bench.ts.
func BenchmarkUI(b *testing.B) {
	b.ReportMetric(0, "ns/op") // most of the time here is preparation
	for line := range strings.Lines(inChromium(b, "scale.bench.ts")) {
		if strings.HasPrefix(line, "BenchmarkUI/") {
			fmt.Print("\n" + line)
		}
	}
}

// inChromium serves the UI, the static site and a runner, runs files of test/ on them, and returns the report.
func inChromium(t testing.TB, files string) string {
	const runnerToken = "the-runner-token-of-this-test-0123456789"
	dir, module := t.TempDir(), hosttest.Module(t, hosttest.StockAgent)
	wasm, err := os.ReadFile(module)
	require.NoError(t, err)
	require.NoError(t, browser.WriteSite(filepath.Join(dir, "site"), wasm))
	site := serve(t, http.FileServer(http.Dir(filepath.Join(dir, "site"))))

	r, err := runner.Open(runner.Config{Root: filepath.Join(dir, "workspaces")})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	tools, err := r.Handler(runner.ServeConfig{Token: runnerToken, Origins: []string{site}})
	require.NoError(t, err)

	// Opening the files tells go test that its cached result depends on them.
	tests, err := os.ReadDir("test")
	require.NotEmpty(t, tests, err)
	cmd, err := hosttest.Tool(t.Context(), "node", "--test", "--test-isolation=none", "--test-force-exit", "--test-reporter=spec",
		"--test-name-pattern=/"+*only+".*/", "browser/test/"+files)
	require.NoError(t, err)
	cmd.Env = append(cmd.Env, "DIR="+dir, "MODULE="+module, "SITE="+site, "RUNNER="+serve(t, tools), "RUNNER_TOKEN="+runnerToken,
		"UI="+serve(t, browser.Handler(proxyTo(filepath.Join(dir, "api")))), "SCREENSHOTS="+*screenshots, "CHROMIUM="+os.Getenv("CHROMIUM"))
	printed, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", printed)
	require.Regexp(t, `pass [1-9]`, string(printed))
	return string(printed)
}
