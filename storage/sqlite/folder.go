//go:build !wasip1

package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const extension = ".db"

// PathIn returns the file of the named space in a folder of spaces: NAME.db, with every byte but
// a-z, 0-9, '-', '_' and an inner '.' written as %XX. No name leaves the folder, and no two share a
// file, even where file names ignore case.
func PathIn(dir, space string) string {
	var name []byte
	for i, c := range []byte(space) {
		if 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' && i > 0 {
			name = append(name, c)
		} else {
			name = fmt.Appendf(name, "%%%02X", c)
		}
	}
	return filepath.Join(dir, string(name)+extension)
}

// Spaces names the spaces that have a file in the folder. A folder that does not exist has none.
func Spaces(dir string) (spaces []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		space, err := url.PathUnescape(strings.TrimSuffix(entry.Name(), extension))
		if err == nil && space != "" && PathIn("", space) == entry.Name() {
			spaces = append(spaces, space)
		}
	}
	return spaces, err
}
