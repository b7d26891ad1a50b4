package files

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/order"
)

const (
	maxSearchTime = time.Minute
	maxDepth      = 128
	maxGlob       = 1024 // bytes
	maxGlobSets   = 4    // each {a,b} multiplies the work of a match
)

func join(folder, name string) string {
	if folder == "." {
		return name
	}
	return folder + "/" + name
}

func (w Workspace) entries(path string) ([]Entry, error) {
	folder, err := w.FS.Folder(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	entries, err := folder.Entries()
	order.By(entries, func(e *Entry) string { return e.Name })
	return entries, err
}

// walker visits what git would not ignore, in a fixed order: a folder's files, then its folders.
// It follows no symbolic links.
type walker struct {
	Workspace
	// visit gets the entries of a folder that are not folders, and returns false to stop.
	visit func(folder string, files []Entry) bool
	// unread counts the folders that could not be listed.
	unread int
}

// walk starts at a folder, which is searched even if it is itself ignored.
func (w *walker) walk(ctx context.Context, start string) error {
	entries, err := w.entries(start)
	if err != nil {
		return err
	}
	var rules *ignores
	if start != "." {
		above := "."
		for name := range strings.SplitSeq(start, "/") {
			// A folder above may be far larger than what is searched, so it is listed only if it has rules.
			if !w.missing(join(above, ".gitignore")) || !w.missing(join(above, ".git")) {
				siblings, _ := w.entries(above) // an unlisted folder has no rules that we could read
				rules = w.rulesIn(above, siblings, rules)
			}
			above = join(above, name)
		}
	}
	w.descend(ctx, start, entries, rules, 0)
	return nil
}

func (w Workspace) missing(path string) bool {
	_, err := w.load(path, 0)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *walker) rulesIn(folder string, entries []Entry, rules *ignores) *ignores {
	for _, entry := range entries {
		var file string
		switch {
		case entry.Name == ".git": // a repository of its own; it sorts before .gitignore, which overrides it
			rules, file = nil, ".git/info/exclude"
		case entry.Name == ".gitignore" && entry.Type.IsRegular():
			file = entry.Name
		default:
			continue
		}
		if text, err := w.load(join(folder, file), maxIgnoreFile); err == nil {
			rules = rules.with(folder, text)
		}
	}
	return rules
}

func (w *walker) descend(ctx context.Context, folder string, entries []Entry, rules *ignores, depth int) bool {
	rules = w.rulesIn(folder, entries, rules)
	var folders []string
	files := entries[:0]
	for _, entry := range entries {
		switch {
		case entry.Name == ".git":
		case rules != nil && rules.ignored(join(folder, entry.Name), entry.Name, entry.Type.IsDir()):
		case entry.Type.IsDir():
			folders = append(folders, join(folder, entry.Name))
		default:
			files = append(files, entry)
		}
	}
	if ctx.Err() != nil || !w.visit(folder, files) {
		return false
	}
	for _, path := range folders {
		entries, err := w.entries(path)
		if err != nil || depth == maxDepth {
			w.unread++
		} else if !w.descend(ctx, path, entries, rules, depth+1) {
			return false
		}
	}
	return true
}

// reportGaps adds to a search's result what the search did not get to see.
func reportGaps(ctx context.Context, out *page, unread int) {
	if unread > 0 {
		out.leftOut("%d files or folders could not be read", unread)
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		out.leftOut("the search was stopped after %v; give a narrower path", maxSearchTime)
	}
}

// globFilter returns a test for the files below start. A pattern with no slash looks at the name
// alone; any other at the path from start, or from the top of the workspace.
func globFilter(pattern, start string) (func(folder, name string) bool, error) {
	pattern, negated := strings.CutPrefix(pattern, "!")
	if len(pattern) > maxGlob || strings.Count(pattern, "{") > maxGlobSets || !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf("%.100q is not a valid glob of at most %d bytes and %d {a,b} sets", pattern, maxGlob, maxGlobSets)
	}
	if !strings.Contains(pattern, "/") {
		return func(_, name string) bool {
			return pattern == "" || doublestar.MatchUnvalidated(pattern, name) != negated
		}, nil
	}
	pattern, base := strings.TrimPrefix(pattern, "./"), len(join(start, ""))
	return func(folder, name string) bool {
		path := join(folder, name)
		return (doublestar.MatchUnvalidated(pattern, path[base:]) || base > 0 && doublestar.MatchUnvalidated(pattern, path)) != negated
	}, nil
}

func (w Workspace) find(ctx context.Context, start string, a env.Find) (env.Result, error) {
	wanted, err := globFilter(a.Pattern, start)
	if err != nil {
		return Refusal("%v", err), nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxSearchTime)
	defer cancel()
	var out page
	found, limit := 0, bounded(a.Limit, 1000, maxText)
	search := walker{Workspace: w, visit: func(folder string, files []Entry) bool {
		for _, file := range files {
			if !wanted(folder, file.Name) {
				continue
			}
			if found == limit || !out.add(join(folder, file.Name)) {
				out.leftOut("the first %d files shown; more match: give a narrower pattern or path", found)
				return false
			}
			found++
		}
		return true
	}}
	if err := search.walk(ctx, start); err != nil {
		return env.Result{}, err
	}
	reportGaps(ctx, &out, search.unread)
	return out.result("No files match."), nil
}

func (w Workspace) list(path string, a env.Ls) (env.Result, error) {
	entries, err := w.entries(path)
	if err != nil {
		return env.Result{}, err
	}
	var out page
	limit := bounded(a.Limit, 500, maxText)
	for i, entry := range entries {
		if entry.Type.IsDir() || entry.Type&fs.ModeSymlink != 0 && w.isFolder(join(path, entry.Name)) {
			entry.Name += "/"
		}
		if i == limit || !out.add(entry.Name) {
			out.leftOut("%d more names left out", len(entries)-i)
			break
		}
	}
	return out.result("[the folder is empty]"), nil
}

func (w Workspace) isFolder(path string) bool {
	folder, err := w.FS.Folder(path)
	return err == nil && folder.Close() == nil
}
