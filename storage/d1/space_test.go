//go:build !wasip1

package d1_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/sim/replay"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
)

func TestASpaceIsIntactWithinCloudflaresLimits(t *testing.T) {
	for name, open := range map[string]func(*testing.T, *database) storage.Store{
		"object": func(_ *testing.T, db *database) storage.Store { return d1.Object(db) },
		"shared": func(t *testing.T, db *database) storage.Store {
			store, err := d1.Shared(db, d1.SharedOptions{Space: "s", MaxQueries: 100_000})
			require.NoError(t, err)
			return store
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t, name == "shared")
			space, err := replay.Open(t.Context(), open(t, db), durable.Options{})
			require.NoError(t, err)
			_, err = space.Request(t.Context(), "replay", "play", json.RawMessage("1"))
			require.NoError(t, err)
			require.NoError(t, space.Close())
			checktest.Store(t, open(t, db))
		})
	}
}
