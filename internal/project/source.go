//go:build !wasip1

package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

const (
	module    = "github.com/perdure/perdure"
	goVersion = "1.26.0"
)

// checkout is set by make build, whose -trimpath leaves no other trace of where the sources are.
var checkout string

// Source is the Perdure that a new agent depends on: a version, or else a folder.
type Source struct{ Version, Checkout string }

// FindSource returns the checkout in the folder named or, for "", what this program was built from,
// so that an agent's module always matches the hosts that this program writes around it.
func FindSource(named string) (Source, error) {
	if named != "" {
		dir, err := filepath.Abs(named)
		if err != nil || !isCheckout(dir) {
			return Source{}, fmt.Errorf("%s is not a checkout of %s", named, module)
		}
		return Source{Checkout: dir}, nil
	}
	var main debug.Module
	if info, ok := debug.ReadBuildInfo(); ok {
		main = info.Main
	}
	_, file, _, _ := runtime.Caller(0)
	return sourceOf(main, checkout, filepath.Join(file, "../../.."))
}

func sourceOf(main debug.Module, folders ...string) (Source, error) {
	// A module has a checksum if it was downloaded, and then its folder is only the module cache.
	if i := slices.IndexFunc(folders, isCheckout); i >= 0 && main.Sum == "" {
		return Source{Checkout: folders[i]}, nil
	}
	if strings.HasPrefix(main.Version, "v") && !strings.HasSuffix(main.Version, "+dirty") {
		return Source{Version: main.Version}, nil
	}
	return Source{}, errors.New("this program was built from sources that have no version and are not here: name a checkout of Perdure with --source DIR")
}

func isCheckout(dir string) bool {
	text, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	words := strings.Fields(string(text))
	return err == nil && filepath.IsAbs(dir) && len(words) > 1 && words[0] == "module" && words[1] == module
}

func (s Source) goMod(name string) string {
	head := fmt.Sprintf("module %s\n\ngo %s\n\nrequire %s ", name, goVersion, module)
	if s.Checkout == "" {
		return head + s.Version + "\n"
	}
	return head + fmt.Sprintf("v0.0.0\n\nreplace %s => %q\n", module, s.Checkout)
}
