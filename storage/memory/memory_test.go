package memory_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

func backend(*testing.T) storagetest.Backend {
	s := memory.New()
	return storagetest.Backend{Open: func() (storage.Store, error) { return s.Reopen(), nil }, Exclusive: true}
}

func TestContract(t *testing.T) { storagetest.Run(t, backend) }

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(100) {
		require.NoError(t, storagetest.History(seed, 200).Check(t.Context(), backend(t)))
	}
}

func TestCrashAndExpiryFreeTheLock(t *testing.T) {
	ctx, first := t.Context(), memory.New()
	second, third := first.Reopen(), first.Reopen()
	_, err := first.Claim(ctx, storage.Claim{Owner: "first"})
	require.NoError(t, err)
	require.NoError(t, first.Close())
	require.ErrorIs(t, first.Commit(ctx, 1, &storage.Batch{}), storage.ErrClosed)

	_, err = second.Claim(ctx, storage.Claim{Owner: "second"})
	require.NoError(t, err)
	third.Expire()
	_, err = third.Claim(ctx, storage.Claim{Owner: "third"})
	require.NoError(t, err)
	require.ErrorIs(t, second.Commit(ctx, 2, &storage.Batch{}), storage.ErrFenced)
}
