//go:build !wasip1

package d1_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
	"github.com/perdure/perdure/storage/storagetest"
)

// The suite stores values larger than a Durable Object's row, here under that limit: they must go
// in as pieces, read back identical, and leave the store working.
func TestObjectMeetsTheContractWithinCloudflaresLimits(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storagetest.Backend {
		db := newDatabase(t, false)
		return storagetest.Backend{Open: func() (storage.Store, error) { return d1.Object(db), nil }}
	})
}

func puts(n int, wake storage.Wake) *storage.Batch {
	b := &storage.Batch{Wake: wake}
	for i := range n {
		b.Puts = append(b.Puts, storage.Row{Key: fmt.Sprint("k", i), Value: []byte("v")})
	}
	return b
}

func claim(t *testing.T, s storage.Store, owner string) storage.Epoch {
	t.Helper()
	head, err := s.Claim(t.Context(), storage.Claim{Owner: owner})
	require.NoError(t, err)
	return head.Epoch
}

func TestObjectWritesNoRowOfItsOwn(t *testing.T) {
	ctx, db := t.Context(), newDatabase(t, false)
	s := storage.Split(d1.Object(db))
	require.Equal(t, cost{1, 3, 1}, db.cost(t, func() { claim(t, s, "me") }))
	for _, c := range []struct {
		batch *storage.Batch
		want  cost
	}{
		{puts(1, storage.Never), cost{1, 1, 1}},
		{puts(1, storage.Busy), cost{1, 2, 2}},
		{puts(1, storage.Busy), cost{1, 1, 1}},
		{puts(0, storage.Busy), cost{1, 1, 0}},
		{puts(8, storage.Busy), cost{1, 1, 8}},
		{puts(9, storage.Busy), cost{1, 2, 9}},
		{puts(2000, storage.Busy), cost{1, 42, 2000}},
	} {
		require.Equal(t, c.want, db.cost(t, func() { require.NoError(t, s.Commit(ctx, 1, c.batch)) }))
	}
	require.Equal(t, cost{1, 1, 0}, db.cost(t, func() { require.NoError(t, s.Release(ctx, 1)) }))
	require.Len(t, db.sql(t, "SELECT name FROM sqlite_schema"), 1, "one table and no index")
}

func TestWakeIsWrittenAgainAfterACommitOfUnknownOutcome(t *testing.T) {
	ctx, db := t.Context(), newDatabase(t, false)
	s := d1.Object(db)
	epoch := claim(t, s, "me")
	db.failures = []error{errors.New("lost")}
	require.Error(t, s.Commit(ctx, epoch, puts(1, storage.Busy)))
	require.NoError(t, s.Commit(ctx, epoch, puts(1, storage.Never)))
	head, err := s.Head(ctx)
	require.NoError(t, err)
	require.Equal(t, storage.Never, head.Wake)
}

func TestObjectWhoseTableWasDroppedStartsAfresh(t *testing.T) {
	db := newDatabase(t, false)
	s := d1.Object(db)
	epoch := claim(t, s, "me")
	db.sql(t, "DROP TABLE perdure")
	require.ErrorIs(t, s.Commit(t.Context(), epoch, puts(1, storage.Never)), storage.ErrFenced)
	require.NoError(t, s.Commit(t.Context(), claim(t, s, "me"), puts(1, storage.Never)))
}
