//go:build !wasip1

package project

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// pollInterval is how often the sources are looked at. Polling needs nothing of the file system,
// so it works on mounted folders too, and with editors that save by renaming.
const pollInterval = 250 * time.Millisecond

// Sources is the state of the files that an agent is built from: the Go files of its Go module,
// and the files that they embed.
type Sources struct {
	root     string
	embedded []string
	state    string
}

// ReadSources notes the state of the sources of the agent in dir. Call it before building, so that
// a change made during the build is seen.
func ReadSources(ctx context.Context, dir string) *Sources {
	s := &Sources{root: dir}
	// If these fail then so does the build, and the fix will be made in the agent's folder.
	if goMod, err := goTool(ctx, dir, "env", "GOMOD"); err == nil && filepath.Base(goMod) == "go.mod" {
		s.root = filepath.Dir(goMod)
	}
	const embeds = `{{if and .Module .Module.Main}}{{range .EmbedFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	listing, _ := goTool(ctx, dir, "list", "-e", "-deps", "-f", embeds, ".")
	s.embedded = strings.FieldsFunc(listing, func(r rune) bool { return r == '\n' })
	s.state = s.look()
	return s
}

// Changed returns a channel that is closed once the sources have changed and come to rest.
func (s *Sources) Changed(ctx context.Context) <-chan struct{} {
	changed := make(chan struct{})
	go func() {
		for last, polls := s.state, time.Tick(pollInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-polls:
			}
			now := s.look()
			if now != s.state && now == last {
				close(changed)
				return
			}
			last = now
		}
	}()
	return changed
}

func (s *Sources) look() string {
	var state strings.Builder
	note := func(path string) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&state, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	// A folder that cannot be read holds nothing that Go could build.
	_ = filepath.WalkDir(s.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == s.root {
			return nil
		}
		name := entry.Name()
		ignored := name[0] == '.' || name[0] == '_' || name == "node_modules" || name == "testdata" || strings.HasSuffix(name, "_test.go")
		if ignored && entry.IsDir() {
			return fs.SkipDir
		}
		if !ignored && (filepath.Ext(name) == ".go" || name == "go.mod" || name == "go.sum") {
			note(path)
		}
		return nil
	})
	for _, path := range s.embedded {
		note(path)
	}
	return state.String()
}
