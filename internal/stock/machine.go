//go:build !wasip1

package stock

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/perdure/perdure/internal/zones"
)

// userSkills is the folder PERDURE_SKILLS, or .agents/skills in the user's home.
func userSkills(getenv func(string) string) fs.FS {
	if folder := getenv("PERDURE_SKILLS"); folder != "" {
		return os.DirFS(folder)
	}
	if home := cmp.Or(getenv("HOME"), getenv("USERPROFILE")); home != "" {
		return os.DirFS(filepath.Join(home, ".agents", "skills"))
	}
	return nil
}

// machineZone is the IANA name of this machine's time zone, or "" where it has none.
func machineZone(getenv func(string) string) string {
	name := strings.TrimPrefix(getenv("TZ"), ":")
	if name == "" || name == "/etc/localtime" {
		name, _ = os.Readlink("/etc/localtime")
	}
	if _, after, ok := strings.Cut(name, "zoneinfo/"); ok {
		name = after
	}
	if _, err := zones.Load(name); err != nil {
		return ""
	}
	return name
}
