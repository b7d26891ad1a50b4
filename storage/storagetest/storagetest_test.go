package storagetest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

// meddler is a back end with a flaw in its commits.
type meddler struct {
	storage.Store
	flaw func(latest storage.Epoch, epoch *storage.Epoch, b *storage.Batch)
}

func (m meddler) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	head, err := m.Head(ctx)
	if err != nil {
		return err
	}
	changed := *b
	m.flaw(head.Epoch, &epoch, &changed)
	return m.Store.Commit(ctx, epoch, &changed)
}

func TestHistoryCatchesFlawedBackEnds(t *testing.T) {
	for name, flaw := range map[string]func(storage.Epoch, *storage.Epoch, *storage.Batch){
		"no fence":   func(latest storage.Epoch, epoch *storage.Epoch, _ *storage.Batch) { *epoch = latest },
		"no clears":  func(_ storage.Epoch, _ *storage.Epoch, b *storage.Batch) { b.Clears = nil },
		"no deletes": func(_ storage.Epoch, _ *storage.Epoch, b *storage.Batch) { b.Deletes = nil },
		"no wake":    func(_ storage.Epoch, _ *storage.Epoch, b *storage.Batch) { b.Wake = storage.Never },
	} {
		s := memory.New()
		backend := storagetest.Backend{Open: func() (storage.Store, error) { return meddler{s.Reopen(), flaw}, nil }}
		require.ErrorContains(t, storagetest.History(1, 150).Check(t.Context(), backend), "seed 1, step", name)
	}
}

func TestFaultsLandAsNamed(t *testing.T) {
	for fault, want := range map[storagetest.Fault]struct {
		err                error
		atOnce, afterClaim bool
	}{
		storagetest.None:           {nil, true, true},
		storagetest.FailBefore:     {storagetest.ErrInjected, false, false},
		storagetest.FailAfter:      {storagetest.ErrInjected, true, true},
		storagetest.LandLate:       {storagetest.ErrInjected, false, true},
		storagetest.LandAfterClaim: {storagetest.ErrInjected, false, false},
		storagetest.CrashBefore:    {storagetest.ErrCrashed, false, false},
		storagetest.CrashAfter:     {storagetest.ErrCrashed, true, true},
	} {
		ctx, data := t.Context(), memory.New()
		landed := func() bool {
			value, err := data.Get(ctx, "k")
			require.NoError(t, err)
			return value != nil
		}
		s := storagetest.NewFaulty(data.Reopen(), storagetest.Nth("Commit", 2, fault))
		head, err := s.Claim(ctx, storage.Claim{Owner: "me"})
		require.NoError(t, err)
		require.NoError(t, s.Commit(ctx, head.Epoch, &storage.Batch{}))
		require.ErrorIs(t, s.Commit(ctx, head.Epoch, &storage.Batch{Puts: []storage.Row{{Key: "k", Value: []byte("v")}}}), want.err)
		require.Equal(t, want.atOnce, landed(), "fault %d", fault)

		_, err = s.Claim(ctx, storage.Claim{Owner: "me", Renew: true})
		if want.err == storagetest.ErrCrashed {
			require.ErrorIs(t, err, storagetest.ErrCrashed)
			_, err = data.Claim(ctx, storage.Claim{Owner: "next"})
		}
		require.NoError(t, err)
		require.Equal(t, want.afterClaim, landed(), "fault %d", fault)
	}
}

type failsItsCheck struct{ storage.Store }

func (failsItsCheck) Check(context.Context) error { return storage.ErrDamaged }

func TestEveryCaseEndsWithTheBackEndsOwnCheck(t *testing.T) {
	for _, c := range storagetest.Cases() {
		s := memory.New()
		backend := storagetest.Backend{Exclusive: true, Open: func() (storage.Store, error) { return failsItsCheck{s.Reopen()}, nil }}
		require.ErrorContains(t, c.Check(t.Context(), backend), "the back end's own check", c.Name)
	}
}
