package core_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

// stumbling fails the first read of the workspace's id.
type stumbling struct {
	storage.Store
	stumbled atomic.Bool
}

func (s *stumbling) Get(ctx context.Context, key string) ([]byte, error) {
	if strings.Contains(key, "core.workspace") && !s.stumbled.Swap(true) {
		return nil, storagetest.ErrInjected
	}
	return s.Store.Get(ctx, key)
}

// A read fails while one call draws the id of its operation, which it has by then noted in memory.
// A call beside it must not store that id, which belongs to no workspace, along with its own progress.
func TestACallWhoseReadFailedStoresNothingThroughItsSibling(t *testing.T) {
	write := tool("write", func(ctx context.Context, c *core.Call) (string, error) {
		_, err := c.Do(ctx, env.Write{Path: "f", Content: "x"})
		time.Sleep(2 * time.Second)
		return "written", err
	})
	write.Replay = core.Reattach
	sibling := tool("sibling", func(ctx context.Context, c *core.Call) (string, error) {
		time.Sleep(time.Second)
		return core.Step(ctx, c, "step", func() (string, error) { return "stepped", nil })
	}).Safe()
	cfg := core.Config{Agent: agentWith(write, sibling), Env: virtual.New}
	// With a hook, a call's id is drawn by the call and not with the reply.
	cfg.Agent.Hooks.BeforeTool = func(context.Context, *core.Call) error { return nil }
	withConfig(t, cfg, scripted.New(scripted.Parallel(scripted.Call("write", nil), scripted.Call("sibling", nil))), func(r *rig) {
		require.NoError(t, r.space.Close())
		store := &stumbling{Store: r.data.Reopen()}
		r.cfg.Store = store
		var err error
		r.space, err = core.Open(r.ctx, r.cfg)
		require.NoError(t, err)
		r.conv = r.space.Conversation("main")
		r.ask("go")
		assert.True(t, store.stumbled.Load())
		assert.Equal(t, []string{"written", "stepped"}, r.results())
	})
}
