// Package checktest ends a test with a check of the store that it has used.
package checktest

import (
	"context"
	"errors"
	"testing"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
)

// Store fails the test if the space in store is damaged. The handle must be open, and nobody may be
// writing: after a space is closed, pass a new handle, such as that of a memory store's Reopen.
func Store(t testing.TB, store storage.Store) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	err := core.Check(ctx, store)
	if file, ok := store.(interface{ Check(context.Context) error }); ok { // as the command checks SQLite's own structure
		err = errors.Join(err, file.Check(ctx))
	}
	if err != nil {
		t.Errorf("integrity check: %v", err)
	}
}

// Memory returns a new store that is checked when the test ends. Close its space before that, or
// in a cleanup that is added afterwards.
func Memory(t testing.TB) *memory.Store {
	store := memory.New()
	t.Cleanup(func() { Store(t, store.Reopen()) })
	return store
}

// Space checks an open space when the test ends. Call it after arranging for the space to be closed.
func Space(t testing.TB, space *core.Space) {
	t.Cleanup(func() {
		if err := space.Check(context.WithoutCancel(t.Context())); err != nil {
			t.Errorf("integrity check: %v", err)
		}
	})
}
