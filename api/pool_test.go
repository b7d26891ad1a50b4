//go:build !wasip1

package api

import (
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/sqlite"
)

func TestReadingASpaceThatDoesNotExistCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Cleanup(func() { checktest.Folder(t, dir) })
	s := newSite(t)
	s.pool.open = func(ctx context.Context, name string) (*core.Space, error) {
		store, err := sqlite.Open(sqlite.PathIn(dir, name), sqlite.Options{})
		if err != nil {
			return nil, err
		}
		return core.Open(ctx, core.Config{Store: store, Models: core.OneModel(s.model), Engine: durable.Options{OnDemand: true}})
	}
	for _, r := range routes() {
		if r.method == "GET" && r.action == Read {
			require.Less(t, s.begin("GET", r.example(), nil).StatusCode, 500, r.path)
		}
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files)
	s.send(chat)
	require.FileExists(t, sqlite.PathIn(dir, "acme"))
}

func TestAFullPoolClosesAnIdleSpaceOrRefuses(t *testing.T) {
	s := newSite(t, func(_ *Config, opts *PoolOptions) { opts.Max = 2 })
	s.send("/v1/spaces/working/conversations/c", hang)
	watcher := s.watch(chat)
	s.do("GET", "/v1/spaces/third", "").refuses(429, "too_many", "in use")
	require.NoError(t, watcher.res.Body.Close())
	require.Eventually(t, func() bool { return s.do("GET", "/v1/spaces/third", "").status == 200 }, patience, time.Millisecond)
	require.Equal(t, core.Running, as[core.ConversationInfo](s.do("GET", "/v1/spaces/working/conversations/c", "")).Status)
	require.EqualValues(t, 3, s.opens.Load())
}

func TestAnIdleSpaceIsClosedAndComesBackForItsTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		woke := make(chan time.Time, 1)
		nap := core.NewTool("nap", "Sleep.", func(ctx context.Context, call *core.Call, _ struct{}) (string, error) {
			err := call.Sleep(ctx, 24*time.Hour)
			if err == nil {
				woke <- time.Now()
			}
			return "", err
		}).Safe()
		s := &site{t: t, model: scripted.New(scripted.Call("nap", nil)), agent: core.Agent{Tools: []core.Tool{nap}}, stores: map[string]*memory.Store{}}
		pool, start := NewPool(s.open, PoolOptions{}), time.Now()
		defer func() { require.NoError(t, pool.Close()) }()
		opened, release, err := pool.Open(t.Context(), "acme")
		require.NoError(t, err)
		_, err = opened.Conversation("chat").Send(t.Context(), core.Input{Text: "nap"})
		require.NoError(t, err)
		release()
		time.Sleep(time.Hour)
		require.ErrorIs(t, opened.Engine().Err(), durable.ErrClosed)

		// A reader opens it for a while, which must not lose the timer.
		_, release, err = pool.Open(t.Context(), "acme")
		require.NoError(t, err)
		release()
		require.WithinDuration(t, start.Add(24*time.Hour), <-woke, time.Second)
		time.Sleep(1000 * time.Hour)
		require.EqualValues(t, 3, s.opens.Load())
		pool.mu.Lock()
		defer pool.mu.Unlock()
		require.Empty(t, pool.spaces)
		require.Empty(t, pool.alarms)
	})
}

func TestASpaceThatCannotBeWokenIsTriedEverLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int64
		pool := NewPool(func(context.Context, string) (*core.Space, error) {
			tries.Add(1)
			return nil, os.ErrPermission
		}, PoolOptions{})
		require.ErrorIs(t, pool.Wake(t.Context(), "acme"), os.ErrPermission)
		time.Sleep(time.Hour)
		require.NoError(t, pool.Close())
		time.Sleep(time.Hour)
		require.EqualValues(t, 20, tries.Load())
	})
}

func TestSpacesThatOpenAndCloseUnderLoadLoseNothing(t *testing.T) {
	const clients, each = 4, 15
	s := newSite(t, func(_ *Config, opts *PoolOptions) { opts.Idle = time.Microsecond })
	s.model = scripted.New(scripted.Say("ok"))
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			for i := range each {
				opened, release, err := s.pool.Open(t.Context(), fmt.Sprint("space", i%5))
				if assert.NoError(t, err) {
					_, err = opened.Conversation(fmt.Sprint(client, "-", i)).Ask(t.Context(), "hi")
					assert.NoError(t, err)
					release()
				}
			}
		})
	}
	all.Wait()
	require.Len(t, as[conversationList](s.do("GET", "/v1/spaces/space0/conversations", "")).Conversations, clients*each/5)
}
