//go:build !wasip1

// Package local keeps spaces on this machine: where their files are, which process owns each, and
// which folder each conversation works in.
package local

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
)

// Home is the folder that holds stores, journals, keys and the user's settings.
type Home string

// FindHome returns PERDURE_HOME, or else the default. An agent other than the stock one has a
// default of its own, so that neither takes up the other's runs.
func FindHome(agent string) (Home, error) {
	dir := os.Getenv("PERDURE_HOME")
	if dir == "" {
		data := os.Getenv("XDG_DATA_HOME")
		if !filepath.IsAbs(data) {
			user, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("%w: set PERDURE_HOME to a folder for Perdure's data", err)
			}
			data = filepath.Join(user, ".local", "share")
		}
		if dir = filepath.Join(data, "perdure"); agent != "" {
			dir = filepath.Join(dir, "agents", agent)
		}
	}
	dir, err := filepath.Abs(dir)
	return Home(dir), err
}

// Path names a file in the folder.
func (h Home) Path(parts ...string) string {
	return filepath.Join(string(h), filepath.Join(parts...))
}

// Spaces is the folder of the stores.
func (h Home) Spaces() string { return h.Path("spaces") }

// Store is the file of a space.
func (h Home) Store(space string) string { return sqlite.PathIn(h.Spaces(), space) }

// RunFile names one of a space's locks, or its socket.
func (h Home) RunFile(space, suffix string) string { return h.Path("run", Digest(space)+suffix) }

// Wake reads when a space next needs a host. It claims and creates nothing.
func (h Home) Wake(ctx context.Context, space string) (storage.Wake, error) {
	store, err := sqlite.Open(h.Store(space), sqlite.Options{})
	if err != nil {
		return storage.Never, err
	}
	head, err := store.Head(ctx)
	return head.Wake, errors.Join(err, store.Close())
}

// Token returns this user's token, which is made on first use.
func (h Home) Token() (string, error) {
	path := h.Path("token")
	token, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		// A link fails if the name is taken, so all who race end up with one token.
		if err = place(path, []byte(rand.Text()+rand.Text()[:6]+"\n"), os.Link); err == nil || errors.Is(err, fs.ErrExist) {
			token, err = os.ReadFile(path)
		}
	}
	if text := strings.TrimSpace(string(token)); text != "" || err != nil {
		return text, err
	}
	return "", fmt.Errorf("%s is empty: delete it, and a new token is made", path)
}

// WriteFile replaces a file, or creates it and its folder for this user alone. A crash leaves the
// old content or the new.
func WriteFile(path string, content []byte) error { return place(path, content, os.Rename) }

func place(path string, content []byte, move func(from, to string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }() // a rename leaves nothing to remove
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return move(temp.Name(), path)
}

// Digest is a short name for some content.
func Digest(content string) string {
	sum := sha256.Sum256([]byte(content))
	return hex.EncodeToString(sum[:12])
}
