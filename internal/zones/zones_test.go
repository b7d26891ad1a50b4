//go:build !wasip1

package zones

import (
	"archive/zip"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A later toolchain knows of a few changes that the table does not. Many mean that it is broken or old.
func TestTheTableAgreesWithTheToolchainsDatabase(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	require.NoError(t, err)
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	require.NoError(t, err)
	defer func() { require.NoError(t, archive.Close()) }()
	var differ []string
	for _, f := range archive.File {
		data, err := fs.ReadFile(archive, f.Name)
		require.NoError(t, err)
		want, err := time.LoadLocationFromTZData(f.Name, data)
		require.NoError(t, err)
		got, err := fromTable(f.Name)
		for at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2032; at = at.Add(61 * time.Hour) {
			if err != nil || at.In(want).Hour() != at.In(got).Hour() || at.In(want).Minute() != at.In(got).Minute() {
				differ = append(differ, f.Name)
				break
			}
		}
	}
	t.Log(len(differ), "of", len(archive.File), "zones differ")
	require.Less(t, len(differ), 15, "run go generate ./internal/zones: %v", differ)
	require.NotContains(t, differ, "Europe/Oslo")
	require.NotContains(t, differ, "Asia/Gaza")
}

func TestOnlyWholeNamesAreKnown(t *testing.T) {
	for _, name := range []string{"Oslo", "Europe", "Europe/Oslo Europe/Paris", "Local", "\t"} {
		_, err := Load(name)
		require.ErrorIs(t, err, ErrUnknown, name)
	}
}
