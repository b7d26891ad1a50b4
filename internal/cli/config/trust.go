//go:build !wasip1

package config

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perdure/perdure/internal/cli/local"
)

// Trust is kept for each path, with a digest of the content: a file that has changed has none.
func trustFile(home local.Home, path string) string {
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	return home.Path("trusted", local.Digest(path))
}

func (s source) trusted(home local.Home) bool {
	digest, err := os.ReadFile(trustFile(home, s.path))
	return err == nil && string(digest) == local.Digest(string(s.text))
}

func (s source) trust(home local.Home) error {
	return local.WriteFile(trustFile(home, s.path), []byte(local.Digest(string(s.text))))
}

// Trust lets a file in a workspace take effect for as long as its content stays as it is. It returns
// what was trusted, to be shown: the text of a perdure.toml, and only the names in a .env.
func Trust(home local.Home, path string) (shown string, err error) {
	s, err := read(path)
	if err != nil {
		return "", err
	}
	if s.isDotEnv() {
		vars := map[string]string{}
		err = s.readDotEnv(vars)
		for _, name := range slices.Sorted(maps.Keys(vars)) {
			shown += name + "=…\n"
		}
	} else {
		_, err = s.parse()
		shown = string(s.text)
	}
	if err != nil {
		return "", err
	}
	return shown, s.trust(home)
}

// Distrust undoes [Trust].
func Distrust(home local.Home, path string) error {
	if err := os.Remove(trustFile(home, path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Append adds text to a perdure.toml, which is created if need be, unless the result is not valid.
// The file stays trusted if it was, or is new.
func Append(home local.Home, path, text string) error {
	s, err := read(path)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	trusted := isNew || s.trusted(home)
	if !isNew {
		text = "\n" + text
		if !strings.HasSuffix(string(s.text), "\n") {
			text = "\n" + text
		}
	}
	if strings.Contains(string(s.text), "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	s = source{path, append(s.text, text...)}
	if _, err := s.parse(); err != nil {
		return err
	}
	if actual, err := filepath.EvalSymlinks(path); err == nil && trusted {
		path = actual // a link into someone's dotfiles stays a link
	}
	if err := local.WriteFile(path, s.text); err != nil || !trusted {
		return err
	}
	return s.trust(home)
}
