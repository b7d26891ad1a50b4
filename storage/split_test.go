package storage_test

import (
	"bytes"
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

func large(c string) []byte { return bytes.Repeat([]byte(c), 2*storage.MaxValue+5) }

func put(key string, value []byte) *storage.Batch {
	return &storage.Batch{Puts: []storage.Row{{Key: key, Value: value}}}
}

func claim(t *testing.T, s storage.Store) storage.Epoch {
	head, err := s.Claim(t.Context(), storage.Claim{Owner: "test"})
	require.NoError(t, err)
	return head.Epoch
}

func keys(t *testing.T, raw storage.Store) (keys []string) {
	for row, err := range storage.All(t.Context(), raw, storage.Scan{Range: storage.Range{End: "\x7f"}}) {
		require.NoError(t, err)
		keys = append(keys, row.Key)
	}
	return keys
}

func TestSplitLeavesOrdinaryBatchesAlone(t *testing.T) {
	batch := put("a", []byte("1"))
	batch.Deletes, batch.Clears = []string{"b", storage.Inbox + "m"}, []storage.Range{storage.Prefix("c")}
	counted := storagetest.NewFaulty(memory.New(), func(op storagetest.Op) storagetest.Fault {
		if op.Batch != nil {
			require.Equal(t, batch, op.Batch)
		}
		return storagetest.None
	})
	s := storage.Split(counted)
	for scans := range 2 {
		epoch := claim(t, s)
		for range 3 {
			require.NoError(t, s.Commit(t.Context(), epoch, batch))
		}
		require.Equal(t, scans, counted.Count("Scan"))
	}
	require.Equal(t, 2+6+1, counted.Count(""))
}

// interrupted runs a function after the first scan, which is between two pieces of a value.
type interrupted struct {
	storage.Store
	between func()
}

func (i *interrupted) Scan(ctx context.Context, s storage.Scan) ([]storage.Row, bool, error) {
	rows, more, err := i.Store.Scan(ctx, s)
	if between := i.between; between != nil {
		i.between = nil
		between()
	}
	return rows, more, err
}

func TestReaderNeverSeesAMixOfTwoValues(t *testing.T) {
	for _, next := range [][]byte{large("b"), []byte("small"), nil} {
		data := memory.New()
		writer := storage.Split(data)
		epoch := claim(t, writer)
		require.NoError(t, writer.Commit(t.Context(), epoch, put("k", large("a"))))
		reader := storage.Split(&interrupted{data.Reopen(), func() {
			b := &storage.Batch{Deletes: []string{"k"}}
			if next != nil {
				b = put("k", next)
			}
			require.NoError(t, writer.Commit(t.Context(), epoch, b))
		}})
		got, err := reader.Get(t.Context(), "k")
		require.NoError(t, err)
		require.True(t, bytes.Equal(next, got))
	}
}

func TestChangedPiecesAreNamedAsDamage(t *testing.T) {
	for _, damage := range []*storage.Batch{
		{Deletes: []string{"~pk 0001"}}, put("~pk 0032", []byte("aaaab")), put("~pk 0033", []byte("a")), put("k", []byte("\x01-1 0 ~")),
	} {
		raw := memory.New()
		s := storage.Split(raw)
		epoch := claim(t, s)
		require.NoError(t, s.Commit(t.Context(), epoch, put("k", large("a"))))
		require.NoError(t, raw.Commit(t.Context(), epoch, damage))
		_, err := s.Get(t.Context(), "k")
		require.ErrorIs(t, err, storage.ErrDamaged)
	}
}

func TestPiecesOfACommitOfUnknownOutcomeAreRemovedLater(t *testing.T) {
	raw := memory.New()
	s := storage.Split(storagetest.NewFaulty(raw, storagetest.Nth("Commit", 1, storagetest.FailAfter)))
	epoch := claim(t, s)
	require.Error(t, s.Commit(t.Context(), epoch, put("k", large("a"))))
	require.NoError(t, s.Commit(t.Context(), epoch, put("k", []byte("small"))))
	require.Equal(t, []string{"k"}, keys(t, raw))
}

func TestScrubTakesThePiecesOfAnInterruptedPostAndNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, raw := t.Context(), memory.New()
		s := storage.Split(storagetest.NewFaulty(raw, storagetest.Nth("Post", 2, storagetest.FailBefore)))
		epoch := claim(t, s)
		require.Error(t, s.Post(ctx, "lost", large("a")))
		require.NoError(t, s.Commit(ctx, epoch, &storage.Batch{Scrub: true}))
		require.Len(t, keys(t, raw), 1, "its poster may still be at work")

		require.NoError(t, s.Post(ctx, "waiting", large("b")))
		time.Sleep(time.Hour)
		require.NoError(t, s.Commit(ctx, epoch, &storage.Batch{Scrub: true}))
		got, err := s.Get(ctx, storage.Inbox+"waiting")
		require.NoError(t, err)
		require.True(t, bytes.Equal(large("b"), got))

		require.NoError(t, s.Commit(ctx, epoch, &storage.Batch{Deletes: []string{storage.Inbox + "waiting"}}))
		require.NoError(t, s.Commit(ctx, epoch, &storage.Batch{Scrub: true}))
		require.Empty(t, keys(t, raw))
	})
}

func TestSplitRefusesKeysThatCouldMeetPieces(t *testing.T) {
	s := storage.Split(memory.New())
	epoch := claim(t, s)
	for _, key := range []string{"~pk", "a b", strings.Repeat("k", storage.MaxKey+1)} {
		require.ErrorIs(t, s.Commit(t.Context(), epoch, put(key, []byte("v"))), storage.ErrInvalid)
		require.ErrorIs(t, s.Post(t.Context(), key, []byte("v")), storage.ErrInvalid)
	}
}
