package virtual_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/envtest"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

func open(t *testing.T, store storage.Store) (env.Env, *durable.Engine) {
	engine, err := durable.Open(t.Context(), store, durable.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = engine.Close() })
	return virtual.New(engine), engine
}

func do(t *testing.T, e env.Env, seq int64, args env.Args) (env.Result, error) {
	info, err := e.Info(t.Context())
	require.NoError(t, err)
	data, err := json.Marshal(args)
	require.NoError(t, err)
	return e.Do(t.Context(), env.Op{ID: env.ID{Nonce: "n", Seq: seq}, Workspace: "w", Place: info.Place, Kind: args.Kind(), Args: data}, nil)
}

func TestConformance(t *testing.T) {
	envtest.Run(t.Context(), t, false, func(t *testing.T) env.Env {
		e, _ := open(t, checktest.Memory(t))
		return e
	})
}

// The host dies just before or just after an edit's commit, and the restarted harness asks again.
func TestAnEditLandsOnceAcrossACrash(t *testing.T) {
	for _, fault := range []storagetest.Fault{storagetest.CrashBefore, storagetest.CrashAfter} {
		store := checktest.Memory(t)
		faulty := storagetest.NewFaulty(store, nil)
		e, engine := open(t, faulty)
		_, err := do(t, e, 1, env.Write{Path: "/workspace/f", Content: "end"})
		require.NoError(t, err)
		faulty.SetPlan(storagetest.Nth("Commit", faulty.Count("Commit")+1, fault))
		edit := env.Edit{Path: "f", OldText: "end", NewText: "+end"}
		_, err = do(t, e, 2, edit)
		require.ErrorIs(t, err, env.ErrUnreachable)
		_ = engine.Close()

		e, _ = open(t, store.Reopen())
		result, err := do(t, e, 2, edit)
		require.NoError(t, err)
		require.Equal(t, "Edited f at line 1.", result.Text)
		result, err = do(t, e, 0, env.Raw{Path: "f"})
		require.NoError(t, err)
		require.Equal(t, "+end", result.Text)
	}
}

func TestAFileOverTheLimitLeavesNothing(t *testing.T) {
	e, _ := open(t, checktest.Memory(t))
	result, err := do(t, e, 1, env.Write{Path: "d/f", Content: strings.Repeat("x", 4<<20+1)})
	require.NoError(t, err)
	require.True(t, result.Failed)
	require.Contains(t, result.Text, "4 MiB")
	result, err = do(t, e, 0, env.Ls{})
	require.NoError(t, err)
	require.Equal(t, "[the folder is empty]", result.Text)
}
