//go:build !wasip1

package d1_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
	"github.com/perdure/perdure/storage/storagetest"
)

func shared(t *testing.T, db *database, space string) *d1.SharedStore {
	s, err := d1.Shared(db, d1.SharedOptions{Space: space})
	require.NoError(t, err)
	return s
}

func due(t *testing.T, db *database) []string {
	spaces, err := d1.Due(t.Context(), db, 10)
	require.NoError(t, err)
	return spaces
}

func TestSharedMeetsTheContractAndLeavesItsNeighboursAlone(t *testing.T) {
	storagetest.Run(t, func(t *testing.T) storagetest.Backend {
		db := newDatabase(t, true)
		for _, name := range []string{"it'", "it's ", "it's/inbox", "it's~é"} {
			neighbour := shared(t, db, name)
			require.NoError(t, neighbour.Commit(t.Context(), claim(t, neighbour, "neighbour"), puts(2, storage.Never)))
			t.Cleanup(func() {
				rows, _, err := neighbour.Scan(context.Background(), storage.Scan{Range: storage.Prefix(""), Limit: 10})
				require.NoError(t, err)
				require.Equal(t, puts(2, storage.Never).Puts, rows)
			})
		}
		return storagetest.Backend{Exclusive: true, Open: func() (storage.Store, error) { return shared(t, db, "it's"), nil }}
	})
}

func TestSpaceNamesThatCouldMeetAreRefused(t *testing.T) {
	for _, name := range []string{"", "a\tb", "a\x00", "\xff", strings.Repeat("x", 257)} {
		_, err := d1.Shared(nil, d1.SharedOptions{Space: name})
		require.ErrorContains(t, err, "a space's name")
	}
}

// An owner stalls past its lease while another starts. The second takes over, and the first is
// told so and can write nothing more.
func TestLapsedLeaseIsTakenOverAndItsOwnerFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, db := t.Context(), newDatabase(t, true)
		first, second := shared(t, db, "s"), shared(t, db, "s")
		epoch := claim(t, first, "first")
		require.NoError(t, first.Commit(ctx, epoch, puts(1, storage.Busy)))
		time.Sleep(29 * time.Second)
		_, err := second.Claim(ctx, storage.Claim{Owner: "second"})
		require.ErrorIs(t, err, storage.ErrOwned)
		require.Empty(t, due(t, db))

		time.Sleep(time.Second)
		require.Equal(t, []string{"s"}, due(t, db))
		claim(t, second, "second")
		require.ErrorIs(t, first.Commit(ctx, epoch, puts(2, storage.Never)), storage.ErrFenced)
		require.ErrorIs(t, first.Keep(ctx, func() {}), storage.ErrFenced)
	})
}

func TestKeepHoldsTheLeaseAndNoticesTheInbox(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(t, true)
		ctx, stop := context.WithCancel(t.Context())
		s, other := shared(t, db, "s"), shared(t, db, "s")
		epoch := claim(t, s, "me")
		var noticed atomic.Int32
		kept := make(chan error)
		go func() { kept <- s.Keep(ctx, func() { noticed.Add(1) }) }()

		require.Equal(t, cost{60, 64, 4}, db.cost(t, func() { time.Sleep(time.Minute + time.Millisecond) }))
		_, err := other.Claim(ctx, storage.Claim{Owner: "other"})
		require.ErrorIs(t, err, storage.ErrOwned)
		require.Zero(t, noticed.Load())

		require.NoError(t, other.Post(ctx, "m", []byte("hello")))
		time.Sleep(time.Second)
		require.EqualValues(t, 1, noticed.Load(), "by the poll")
		require.Equal(t, cost{1, 2, 1}, db.cost(t, func() { require.NoError(t, s.Commit(ctx, epoch, puts(1, storage.Never))) }))
		synctest.Wait()
		require.EqualValues(t, 2, noticed.Load(), "by the commit")
		stop()
		require.ErrorIs(t, <-kept, context.Canceled)
	})
}

func TestDueNamesOnlySpacesThatNeedAnOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, db := t.Context(), newDatabase(t, true)
		require.Empty(t, due(t, db))
		leave := func(space string, wakes ...storage.Wake) {
			s := shared(t, db, space)
			epoch := claim(t, s, "me")
			for _, wake := range wakes {
				require.NoError(t, s.Commit(ctx, epoch, &storage.Batch{Wake: wake, Clears: []storage.Range{storage.Prefix(storage.Inbox)}}))
			}
			require.NoError(t, s.Release(ctx, epoch))
		}
		inAnHour := storage.Wake(time.Now().Add(time.Hour).UnixMilli())
		leave("finished", storage.Busy, storage.Never)
		leave("asleep", inAnHour)
		leave("handed on", storage.Busy)
		require.NoError(t, shared(t, db, "posted to").Post(ctx, "m", []byte("hello")))
		require.Equal(t, []string{"posted to", "handed on"}, due(t, db))

		leave("posted to", storage.Never)
		leave("handed on", storage.Never)
		leave("finished", inAnHour+1)
		require.Empty(t, due(t, db))
		time.Sleep(2 * time.Hour)
		require.Equal(t, []string{"asleep", "finished"}, due(t, db))
		require.Len(t, db.sql(t, "SELECT k FROM perdure WHERE k LIKE 'p/%%'"), 2, "idle spaces are not read again")
		require.Zero(t, db.cost(t, func() { due(t, db) }).rows)
	})
}

func TestOnlyWhatIsSafeIsSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, db := t.Context(), newDatabase(t, true)
		s, lost := shared(t, db, "s"), errors.New("D1_ERROR: Network connection lost.")
		db.failures = []error{lost}
		epoch := claim(t, s, "me")
		db.failures = []error{lost, lost}
		require.NoError(t, s.Post(ctx, "m", []byte("hello")))
		for _, c := range []struct {
			failure error
			call    func() error
			tries   int
		}{
			{lost, func() error { return s.Commit(ctx, epoch, puts(1, storage.Busy)) }, 1},
			{lost, func() error { _, err := s.Head(ctx); return err }, 3},
			{errors.New("D1 DB is overloaded"), func() error { _, err := s.Head(ctx); return err }, 1},
		} {
			db.failures = []error{c.failure, c.failure, c.failure}
			require.Equal(t, c.tries, db.cost(t, func() { require.ErrorIs(t, c.call(), c.failure) }).queries)
		}
	})
}

func TestQueryLimitLeavesEnoughToLetGo(t *testing.T) {
	ctx, db := t.Context(), newDatabase(t, true)
	s, err := d1.Shared(db, d1.SharedOptions{Space: "s", MaxQueries: 50})
	require.NoError(t, err)
	epoch := claim(t, s, "me")
	for err == nil {
		err = s.Commit(ctx, epoch, puts(1, storage.Busy))
	}
	require.ErrorIs(t, err, d1.ErrQueryLimit)
	require.NoError(t, s.Release(ctx, epoch))
	require.Len(t, db.queries, 50-s.QueriesLeft())
	require.Equal(t, []string{"s"}, due(t, db))
}

func TestSpaceOfANewerFormatIsRefusedUntouched(t *testing.T) {
	ctx, db := t.Context(), newDatabase(t, true)
	s := shared(t, db, "s")
	epoch := claim(t, s, "me")
	require.NoError(t, s.Commit(ctx, epoch, puts(1, storage.Busy)))
	db.sql(t, "UPDATE perdure SET format=%d, lease=0 WHERE epoch", storage.Format+1)
	require.Zero(t, db.cost(t, func() {
		for _, renew := range []bool{false, true} {
			_, err := s.Claim(ctx, storage.Claim{Owner: "me", Renew: renew})
			require.ErrorIs(t, err, storage.ErrNewerFormat)
		}
		require.ErrorIs(t, s.Post(ctx, "m", []byte("hello")), storage.ErrNewerFormat)
		require.Empty(t, due(t, db))
	}).rows)
}
