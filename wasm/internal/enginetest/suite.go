//go:build !wasip1

package enginetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage/storagetest"
	"github.com/perdure/perdure/wasm/host"
)

// Run holds an engine to everything that package host promises.
func Run(t *testing.T, opener Opener) {
	s := newSuite(t, opener)
	t.Run("each space has its own instance", s.instancePerSpace)
	t.Run("large bodies stream both ways", s.streaming)
	t.Run("the storage contract holds inside the module", s.storageContract)
	t.Run("a refused request creates nothing", s.gate)
	t.Run("only granted origins are reached", s.origins)
	t.Run("no file or variable of the host is reached", s.noFiles)
	t.Run("what the module says is logged as text", s.logging)
	t.Run("a failing module is stopped and replaced", s.failures)
	t.Run("work goes on by itself after a crash", s.recovery)
	t.Run("a sleeping space holds nothing and wakes on time", s.sleeping)
	t.Run("a new host resumes due work", s.resuming)
	t.Run("replacing the file swaps the code", s.swapping)
	t.Run("a full host makes room or refuses", s.crowding)
	t.Run("what is not an agent is refused by name", s.badModules)
	t.Run("a damaged cache is done without", s.damagedCache)
}

// Benchmark times a start from the cache, an instance's start, and a request.
func Benchmark(b *testing.B, opener Opener) {
	s := newSuite(b, opener)
	c := s.open(b, host.Options{MaxInstances: 4})
	b.Run("open from cache", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, s.open(b, host.Options{}).Close())
		}
	})
	b.Run("new instance", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			c.get(fmt.Sprint("s", i, "/who"))
		}
	})
	b.Run("request", func(b *testing.B) {
		for b.Loop() {
			c.get("a/who")
		}
	})
}

func (s suite) instancePerSpace(t *testing.T) {
	c := s.open(t, host.Options{Ports: map[string]host.Port{
		"greet": func(_ context.Context, space string, payload []byte) ([]byte, error) {
			return fmt.Appendf(nil, "%s from %s", payload, space), nil
		},
	}})
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { assert.Equal(t, answer{200, "rested"}, c.send("a/nap?n=20", nil)) })
	}
	wg.Wait()
	require.Equal(t, "release-one a 21", c.get("a/who"))
	require.Equal(t, "release-one b/c 1", c.get("b%2Fc/who"))
	require.Equal(t, "ping from a", c.get("a/port"+arg("greet")))
	c.fails("a/port"+arg("absent"), 400, `no port "absent"`)
}

func (s suite) streaming(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(bytes.ToUpper(body))
	}))
	defer server.Close()
	c := s.open(t, host.Options{Origins: []string{server.URL}})
	var text strings.Builder
	for i := range 200_000 {
		fmt.Fprint(&text, "line ", i, "\n")
	}
	got := c.send("a/fetch"+arg(server.URL), strings.NewReader(text.String()))
	require.True(t, got == answer{200, strings.ToUpper(text.String())}, "%.200v", got)

	larger := strings.Repeat(text.String(), 50) // than the module's memory
	got = c.send("a/echo", strings.NewReader(larger))
	require.True(t, got == answer{200, larger}, "%.200v", got)
}

func (s suite) storageContract(t *testing.T) {
	c := s.open(t, host.Options{Dir: t.TempDir()}) // its stores hold no spaces, and each case checks its own
	for i, sample := range storagetest.Cases() {
		require.Equal(t, answer{200, "met"}, c.send(fmt.Sprint("case", i, "/storage?n=", i), nil), sample.Name)
	}
}

func (s suite) gate(t *testing.T) {
	c := s.open(t, host.Options{})
	c.token = "wrong"
	c.fails("a/sql"+arg("CREATE TABLE t(x)"), 401, "")
	files, err := os.ReadDir(c.options.Dir)
	require.NoError(t, err)
	require.Empty(t, files)
	c.token = "scoped"
	require.Equal(t, answer{200, "whole"}, c.send("a/echo", strings.NewReader("whole")))
}

func (s suite) origins(t *testing.T) {
	var reached atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer other.Close()
	granted := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", other.URL)
		w.WriteHeader(http.StatusTemporaryRedirect)
		_, _ = io.WriteString(w, "http://"+r.Host)
	}))
	defer granted.Close()

	c := s.open(t, host.Options{Origins: []string{granted.URL + "/v1"}})
	require.Equal(t, granted.URL, c.get("a/fetch"+arg(granted.URL+"/anything")))
	c.fails("a/fetch"+arg(other.URL+"/?key=secret"), 400, "may not reach "+other.URL+":")
	c.fails("a/fetch"+arg(granted.URL+"@"+other.Listener.Addr().String()), 400, "may not reach "+other.URL+":")
	c.fails("a/fetch"+arg("file://"+s.module), 400, "not an http or https URL")
	s.open(t, host.Options{}).fails("a/fetch"+arg(granted.URL), 400, "may not reach")
	require.Zero(t, reached.Load())
}

func (s suite) noFiles(t *testing.T) {
	c, outside := s.open(t, host.Options{}), filepath.Join(t.TempDir(), "outside.db")
	c.fails("a/read"+arg(s.module), 400, "open "+s.module)
	require.Equal(t, "[] map[PERDURE_TOKEN:master]", c.get("a/environment"))
	require.Equal(t, "[2]", c.get("a/sql"+arg("SELECT 1+1")))
	for _, sql := range []string{"ATTACH '%s' AS other", "VACUUM INTO '%s'", "VACUUM\nINTO '%s'", "PRAGMA temp_store_directory='%s'"} {
		c.fails("a/sql"+arg(fmt.Sprintf(sql, outside)), 400, "a module may not run")
	}
	c.fails("a/sql"+arg("SELECT 1; VACUUM INTO '"+outside+"'"), 400, "is not one statement")
	require.NoFileExists(t, outside)
}

func (s suite) logging(t *testing.T) {
	var log bytes.Buffer
	c := s.open(t, host.Options{Logger: slog.New(slog.NewJSONHandler(&log, nil))})
	c.get("a/print" + arg("\x1b[2J"))
	require.NoError(t, c.Close())
	require.Contains(t, log.String(), `"level":"WARN","msg":"printed `+"\ufffd"+`[2J","space":"a"`)
	// A module's logger names the space itself, so the host adds nothing to its lines.
	require.Contains(t, log.String(), `"level":"INFO","msg":"logged `+"\ufffd"+`[2J"}`)
}

func (s suite) badModules(t *testing.T) {
	wasm, err := os.ReadFile(s.module)
	require.NoError(t, err)
	for reason, o := range map[string]host.Options{
		"not a whole WebAssembly module":  {Wasm: wasm[:len(wasm)/2]},
		"not a Perdure agent":             {Wasm: wasm[:8]},
		`speaks Perdure ABI "9"`:          {Wasm: bytes.ReplaceAll(wasm, []byte("perdure_abi_1"), []byte("perdure_abi_9"))},
		"which this host does not give":   {Wasm: bytes.Replace(wasm, []byte("wasi_snapshot"), []byte("else_snapshot"), 1)},
		"the limit is 1024 KiB":           {Wasm: wasm, MaxMemory: 1 << 20},
		"origin 1 of the module's grants": {Wasm: wasm, Origins: []string{"example.com"}},
		"reading the module":              {Module: s.module + ".absent"},
	} {
		o.Dir = t.TempDir()
		_, err := s.opener(t.Context(), o)
		require.ErrorContains(t, err, reason)
	}
}

func (s suite) damagedCache(t *testing.T) {
	s.open(t, host.Options{})
	cut := 0
	require.NoError(t, filepath.WalkDir(s.cache, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		cut++
		return os.Truncate(path, 1000)
	}))
	require.NotZero(t, cut)
	require.Equal(t, "release-one a 1", s.open(t, host.Options{}).get("a/who"))
}
