//go:build !wasip1

package local

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch"
)

func TestAModuleIsToldWhyAFolderHasNoRunner(t *testing.T) {
	folders := &Folders{Home: Home(t.TempDir()), Admit: func(string) error { return errors.New("it holds a key") }}
	environment, err := remote.New(remote.Config{URL: RunnerURL, Token: "token"})
	require.NoError(t, err)
	ctx := fetch.WithClient(t.Context(), folders.Client("token", nil))
	for path, want := range map[string]struct {
		reason string
		waits  bool
	}{
		t.TempDir():          {"it holds a key", true},
		string(folders.Home): {"where stores and keys are kept", false},
	} {
		name, err := folders.Home.Remember(Folder{Path: path})
		require.NoError(t, err)
		_, err = environment.Info(env.WithFolder(ctx, name))
		require.ErrorContains(t, err, want.reason)
		require.Equal(t, want.waits, errors.Is(err, env.ErrUnreachable))
	}
}
