//go:build unix

package devserver

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The whole of perdure dev is tested as a user installs it, in internal/release.

func TestTheVersionsThatAreFetchedAreThoseThatAreTested(t *testing.T) {
	text, err := os.ReadFile("../../package.json")
	require.NoError(t, err)
	var manifest struct{ DevDependencies map[string]string }
	require.NoError(t, json.Unmarshal(text, &manifest))
	assert.Equal(t, manifest.DevDependencies["wrangler"], wranglerVersion)
	assert.Equal(t, manifest.DevDependencies["node"], nodeVersion)
}

func TestAWranglerThatIsTooOldOrCannotRunIsPassedOver(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("PATH", bin)
	for script, good := range map[string]bool{"echo 4.86.0": false, "echo needs Node v22.19.0; exit 1": false, "echo 4.1000.0": true} {
		require.NoError(t, os.WriteFile(filepath.Join(bin, "wrangler"), []byte("#!/bin/sh\n"+script), 0o700))
		if _, err := findWrangler(t.Context(), t.TempDir(), t.Logf); good {
			assert.NoError(t, err, script)
		} else {
			assert.ErrorContains(t, err, "install Node", script)
		}
	}
}

func TestOnlyAFreeLoopbackAddressIsTaken(t *testing.T) {
	for _, address := range []string{"", ":0", "0.0.0.0:0"} {
		_, err := freeAddress(address)
		assert.ErrorContains(t, err, "not a loopback address")
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		_, err = freeAddress(taken.Addr().String())
		assert.ErrorContains(t, err, "in use")
		time.AfterFunc(time.Second, func() { _ = taken.Close() })
		_, err = freeAddress(taken.Addr().String())
		assert.NoError(t, err, "one that is let go of soon is waited for")
	})
}
