//go:build !wasip1

package replay_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/api/move"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/internal/sim/replay"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/sqlite"
	"github.com/perdure/perdure/wasm/host"
	"github.com/perdure/perdure/wasm/wazero"
)

const (
	token = "a-token-that-is-long-enough"
	guest = "./internal/sim/replay/testdata/guest"
)

type server struct {
	*testing.T
	url    string
	client fetch.Client
}

func native(t *testing.T, store func(name string) storage.Store) server {
	pool := api.NewPool(func(ctx context.Context, name string) (*core.Space, error) {
		return replay.Open(ctx, store(name), durable.Options{OnDemand: true})
	}, api.PoolOptions{})
	t.Cleanup(func() { assert.NoError(t, pool.Close()) })
	return server{t, "http://localhost", fetch.Local(api.New(api.Config{Token: token, Open: pool.Open}))}
}

func inMemory(t *testing.T) server {
	stores := map[string]*memory.Store{}
	return native(t, func(name string) storage.Store {
		if stores[name] == nil {
			stores[name] = memory.New()
		}
		return stores[name].Reopen()
	})
}

func (s server) space(name string) move.Space {
	return move.Space{URL: s.url + "/v1/spaces/" + name, Token: token, Client: s.client}
}

func (s server) do(method, path, body string) (int, string) {
	s.Helper()
	req := &fetch.Request{Method: method, URL: s.url + "/v1/spaces/" + path, Header: fetch.Header{"authorization": "Bearer " + token}}
	if body != "" {
		req.Body = fetch.Bytes([]byte(body))
	}
	res, err := s.client.Do(s.Context(), req)
	require.NoError(s.T, err)
	text, err := io.ReadAll(res.Body)
	require.NoError(s.T, err)
	require.NoError(s.T, res.Body.Close())
	return res.Status, string(text)
}

func (s server) ok(method, path, body string) string {
	s.Helper()
	status, text := s.do(method, path, body)
	require.Equal(s.T, 200, status, "%s %s: %.500s", method, path, text)
	return text
}

func (s server) play(seed int) string {
	s.Helper()
	name := fmt.Sprint("seed", seed)
	s.ok("POST", name+"/extensions/replay/play", fmt.Sprint(seed))
	s.intact(name)
	return s.ok("GET", name+"/archive", "")
}

func (s server) intact(names ...string) {
	s.Helper()
	for _, name := range names {
		assert.JSONEq(s.T, `{"problems":[]}`, s.ok("GET", name+"/check", ""), name)
	}
}

func (s server) same(want, got string) {
	s.Helper()
	wanted, lines := strings.Split(want, "\n"), strings.Split(got, "\n")
	for i := range min(len(wanted), len(lines)) {
		if wanted[i] != lines[i] {
			s.Fatalf("line %d of the archive is\n%.800s\nand should be\n%.800s", i+1, lines[i], wanted[i])
		}
	}
	require.Len(s.T, lines, len(wanted))
}

func TestOneHistoryGivesOneArchiveInMemoryAndSQLite(t *testing.T) {
	dir := t.TempDir()
	t.Cleanup(func() { checktest.Folder(t, dir) })
	reference, file := inMemory(t), native(t, func(name string) storage.Store {
		store, err := sqlite.Open(sqlite.PathIn(dir, name), sqlite.Options{Relaxed: true})
		require.NoError(t, err)
		return store
	})
	var all bytes.Buffer
	for seed := range 12 {
		want := reference.play(seed)
		file.same(want, file.play(seed))
		all.WriteString(want)
	}
	for _, part := range []string{"\ntimer/", "core.question/", "core.fork/", "core.subagent/", `"compaction"`, `"status":"queued"`, "/large "} {
		assert.True(t, strings.Contains(all.String(), part), "no history left %q", part)
	}
}

func TestEveryHostGivesTheSameArchiveAndMovesIt(t *testing.T) {
	module, vars := hosttest.Module(t, guest), map[string]string{"PERDURE_TOKEN": token}
	hosts := map[string]func(t *testing.T) server{"wazero": func(t *testing.T) server {
		h, err := wazero.Open(t.Context(), host.Options{Module: module, Dir: t.TempDir(), Vars: vars})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, h.Close()) })
		return server{t, "http://localhost", fetch.Local(h)}
	}}
	for _, kind := range []hosttest.Kind{hosttest.Object, hosttest.D1, hosttest.Node, hosttest.Chromium} {
		hosts[string(kind)] = func(t *testing.T) server {
			return server{t, hosttest.New(t, hosttest.Config{Kind: kind, Module: module, Vars: vars}).URL, nethttp.NewClient(nethttp.Options{})}
		}
	}
	for name, start := range hosts {
		t.Run(name, func(t *testing.T) {
			reference, s := inMemory(t), start(t)
			var want string
			for seed := range 2 {
				want = reference.play(seed)
				s.same(want, s.play(seed))
			}

			require.NoError(t, move.Run(t.Context(), s.space("seed1"), reference.space("back"), nil))
			s.same(want, reference.ok("GET", "back/archive", ""))
			require.NoError(t, move.Run(t.Context(), reference.space("back"), s.space("again"), nil))
			s.same(want, s.ok("GET", "again/archive", ""))
			status, _ := s.do("GET", "seed1/conversations", "")
			assert.Equal(t, 410, status)

			status, text := s.do("PUT", "copy/archive", want[:len(want)-100])
			assert.Equal(t, 400, status)
			assert.Contains(t, text, "cut off")
			assert.Equal(t, reference.ok("PUT", "copy/archive", want), s.ok("PUT", "copy/archive", want))
			status, _ = s.do("PUT", "copy/archive", want+strings.Repeat(" ", 16<<20))
			assert.Equal(t, 409, status, "a long upload hears why it is refused")
			s.same(reference.ok("GET", "copy/archive", ""), s.ok("GET", "copy/archive", ""))
			s.intact("seed0", "again", "copy")
		})
	}
}
