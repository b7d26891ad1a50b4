// Package browser holds the web UI, and the static site that runs an agent inside the page.
package browser

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

//go:embed all:dist
var files embed.FS

// headersFile lists the headers of every file, in the form that Cloudflare reads.
const headersFile = "_headers"

func folder(name string) fs.FS {
	sub, err := fs.Sub(files, "dist/"+name)
	if err != nil {
		panic(err) // only for a malformed name
	}
	return sub
}

// UI returns the files of the web UI, which uses the HTTP API at its own origin.
func UI() fs.FS { return folder("ui") }

// Handler serves the web UI with its security headers, and passes every other request to api.
// The UI's files hold nothing of any space, so they need no token.
func Handler(api http.Handler) http.Handler {
	ui := UI()
	header := http.Header{}
	rules, _ := fs.ReadFile(ui, headersFile) // embedded
	for line := range strings.Lines(string(rules)) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ": "); ok {
			header.Set(name, value)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := strings.TrimPrefix(r.URL.Path, "/")
		if name == "" {
			name = "index.html"
		}
		content, err := fs.ReadFile(ui, name)
		if err != nil || name == headersFile || r.Method != http.MethodGet && r.Method != http.MethodHead {
			api.ServeHTTP(w, r)
			return
		}
		for name := range header {
			w.Header().Set(name, header.Get(name))
		}
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	})
}

// WriteSite makes dir a static site that runs module, an agent built for wasip1, in the visitor's
// browser. It replaces the site's own files and leaves any others.
func WriteSite(dir string, module []byte) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	site := folder("site")
	entries, err := fs.ReadDir(site, ".")
	for _, entry := range entries {
		content, readErr := fs.ReadFile(site, entry.Name())
		err = errors.Join(err, readErr, os.WriteFile(filepath.Join(dir, entry.Name()), content, 0o644))
	}
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "agent.wasm"), module, 0o644))
}
