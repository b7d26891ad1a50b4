//go:build !wasip1

package core_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage/sqlite"
	"github.com/perdure/perdure/storage/storagetest"
)

// Deleting rows leaves their bytes in free pages and in the write-ahead log. Once Erase returns,
// with the space still open, no file may hold a message, an argument, a result or a setting.
func TestDeletedTextIsInNoFileOfASQLiteStore(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	t.Cleanup(func() { checktest.Folder(t, dir) })
	store, err := sqlite.Open(filepath.Join(dir, "space.db"), sqlite.Options{})
	require.NoError(t, err)
	var j journal
	space, err := core.Open(ctx, core.Config{Store: store, Agent: agentWith(j.recorder("note")), Models: core.OneModel(scripted.New())})
	require.NoError(t, err)
	defer func() { require.NoError(t, space.Close()) }()
	for _, word := range []string{"kept-word", "erased-word", "kept-word", "erased-word"} {
		conv := space.Conversation(word[:4])
		require.NoError(t, conv.Configure(ctx, core.Settings{Instructions: word}))
		sub, err := conv.Send(ctx, core.Input{Text: scripted.Script(call("note", strings.Repeat(word+" ", 1000)), scripted.Echo())})
		require.NoError(t, err)
		_, err = sub.Wait(ctx)
		require.NoError(t, err)
	}
	onDisk := func(word string) (n int) {
		files, err := filepath.Glob(filepath.Join(dir, "*.db*"))
		require.NoError(t, err)
		for _, file := range files {
			content, err := os.ReadFile(file)
			require.NoError(t, err)
			n += strings.Count(string(content), word)
		}
		return n
	}
	require.Greater(t, onDisk("erased-word"), 4000)
	size := func() (bytes int64) {
		for _, suffix := range []string{"", "-wal"} {
			info, err := os.Stat(filepath.Join(dir, "space.db"+suffix))
			require.NoError(t, err)
			bytes += info.Size()
		}
		return bytes
	}
	before := size()
	_, err = space.Conversation("eras").Erase(ctx)
	require.NoError(t, err)
	require.Zero(t, onDisk("erased-word"))
	require.Less(t, size(), before, "the room is given back")
	require.Greater(t, onDisk("kept-word"), 4000)
}

// A file is rebuilt after the commit that asks for it, which takes a while. If the host dies then,
// the conversation is gone and cannot be deleted again, so the next host must scrub by itself.
func TestAScrubThatIsCutShortIsMadeAgain(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		r.ask("SECRET")
		var scrubs atomic.Int32
		plan := func(op storagetest.Op) storagetest.Fault {
			if op.Batch != nil && op.Batch.Scrub && scrubs.Add(1) == 1 {
				return storagetest.CrashAfter
			}
			return storagetest.None
		}
		r.store.SetPlan(plan)
		go func() { _, _ = r.conv.Erase(r.ctx) }()
		synctest.Wait()
		require.EqualValues(t, 1, scrubs.Load())
		require.NotContains(t, r.dump(), "SECRET")
		_ = r.space.Close()

		r.cfg.Store = storagetest.NewFaulty(r.data.Reopen(), plan)
		var err error
		r.space, err = core.Open(r.ctx, r.cfg)
		require.NoError(t, err)
		synctest.Wait()
		require.EqualValues(t, 2, scrubs.Load())
	})
}

func TestAScrubThatKeepsFailingIsGivenUpAndTheSpaceGoesOn(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		r.ask("SECRET")
		var scrubs atomic.Int32
		r.store.SetPlan(func(op storagetest.Op) storagetest.Fault {
			if op.Batch != nil && op.Batch.Scrub {
				scrubs.Add(1)
				return storagetest.FailAfter
			}
			return storagetest.None
		})
		_, err := r.conv.Erase(r.ctx)
		require.ErrorContains(t, err, "may remain")
		tried := scrubs.Load()
		time.Sleep(time.Hour)
		require.Equal(t, tried, scrubs.Load())
		require.Equal(t, "re: hello", r.ask("hello"))
	})
}
