//go:build !wasip1

package checktest

import (
	"context"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage/sqlite"
)

// Folder checks each space that has a SQLite file in dir. Nobody may be writing.
func Folder(t testing.TB, dir string) {
	t.Helper()
	spaces, err := sqlite.Spaces(dir)
	require.NoError(t, err)
	for _, space := range spaces {
		store, err := sqlite.Open(sqlite.PathIn(dir, space), sqlite.Options{})
		require.NoError(t, err)
		Store(t, store)
		require.NoError(t, store.Close())
	}
}

// Served has a server check the space at a URL when the test ends, unless it has failed by then.
func Served(t testing.TB, space, token string) {
	t.Cleanup(func() {
		if t.Failed() {
			return
		}
		req, err := http.NewRequestWithContext(context.WithoutCancel(t.Context()), "GET", space+"/check", nil)
		require.NoError(t, err)
		req.Header.Set("Authorization", "Bearer "+token)
		res, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req) // a kill leaves a kept connection dead
		require.NoError(t, err)
		defer func() { _ = res.Body.Close() }()
		damage, err := io.ReadAll(res.Body)
		require.NoError(t, err)
		assert.JSONEq(t, `{"problems":[]}`, string(damage), "the integrity check of %s", space)
	})
}
