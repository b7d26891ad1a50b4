//go:build !wasip1

package local

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Settings, endpoints and archives can name a folder. Someone who knows a folder's path, and has a
// Perdure of their own to work out names with, must still not be able to name it.
func TestAFoldersNameCannotBeWorkedOutFromItsPath(t *testing.T) {
	mine, theirs, folder := Home(t.TempDir()), Home(t.TempDir()), Folder{Path: "/home/me/project", Sandbox: "none"}
	name, err := mine.Remember(folder)
	require.NoError(t, err)
	again, err := mine.Remember(folder)
	require.NoError(t, err)
	require.Equal(t, name, again)
	found, ok := mine.Folder(name)
	require.True(t, ok)
	require.Equal(t, folder, found)

	guess, err := theirs.Remember(folder)
	require.NoError(t, err)
	for _, other := range []string{guess, folder.Path, "../token"} {
		_, ok := mine.Folder(other)
		require.False(t, ok, other)
	}
}
