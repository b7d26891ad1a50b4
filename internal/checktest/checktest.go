// Package checktest ends a test with a check of the store that it has used.
package checktest

import (
	"context"
	"testing"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/storage"
)

// Store fails the test if the space in store is damaged. The handle must be open, and nobody may be
// writing: after a space is closed, pass a new handle, such as that of a memory store's Reopen.
func Store(t testing.TB, store storage.Store) {
	t.Helper()
	if err := core.Check(context.WithoutCancel(t.Context()), store); err != nil {
		t.Errorf("integrity check: %v", err)
	}
}

// Space checks an open space when the test ends. Call it after arranging for the space to be closed.
func Space(t testing.TB, space *core.Space) {
	t.Cleanup(func() {
		if err := space.Check(context.WithoutCancel(t.Context())); err != nil {
			t.Errorf("integrity check: %v", err)
		}
	})
}
