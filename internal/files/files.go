// Package files is the logic of the file tools, written once over a small file system, for the
// runner and for every other environment. It only reads: a write or an edit is prepared here as a
// [Change], which the environment applies in its own atomic way.
package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/excerpt"
)

const (
	maxText    = 50 << 10 // bytes of a result, notices aside
	maxPath    = 4096
	byteOrder  = "\ufeff"
	sniffBytes = 8 << 10 // a NUL byte this early makes a file binary
)

// FS is a workspace's files. Paths are clean, slash-separated and relative, with "." for the top.
// An implementation keeps symbolic links from leading outside, and reports a missing path with
// [fs.ErrNotExist].
type FS interface {
	// Open opens a regular file. It fails with [ErrFolder] or [ErrSpecial] for anything else.
	Open(path string) (io.ReadCloser, error)
	// Folder opens a folder. It fails with [ErrNotFolder] for anything else.
	Folder(path string) (Folder, error)
}

// Folder is an open folder.
type Folder interface {
	// Entries lists the folder, in any order. It is called at most once.
	Entries() ([]Entry, error)
	// Open opens an entry that is a regular file.
	Open(name string) (io.ReadCloser, error)
	io.Closer
}

// Entry is a name in a folder.
type Entry struct {
	Name string
	// Type holds the type bits of the entry itself, not of what a link points to.
	Type fs.FileMode
}

// The errors that an [FS] reports in words that the model can act on.
var (
	ErrFolder    = errors.New("is a folder")
	ErrNotFolder = errors.New("is not a folder")
	ErrSpecial   = errors.New("is not a regular file")
	ErrOutside   = errors.New("is outside the workspace")
)

// Workspace runs file operations.
type Workspace struct {
	FS FS
	// Roots are the absolute paths by which the model may know the top folder.
	Roots []string
	// Workers is how many goroutines a search reads files with; at least one is used.
	Workers int
}

// Look runs an operation that changes nothing. It fails only if ctx ends.
func (w Workspace) Look(ctx context.Context, args env.Args) (env.Result, error) {
	var result env.Result
	switch a := args.(type) {
	case env.Read:
		result = w.at(a.Path, func(p string) (env.Result, error) { return w.read(ctx, p, a) })
	case env.Raw:
		result = w.at(a.Path, func(p string) (env.Result, error) { return w.raw(p, a) })
	case env.Ls:
		result = w.at(a.Path, func(p string) (env.Result, error) { return w.list(p, a) })
	case env.Find:
		result = w.at(a.Path, func(p string) (env.Result, error) { return w.find(ctx, p, a) })
	case env.Grep:
		result = w.at(a.Path, func(p string) (env.Result, error) { return w.grep(ctx, p, a) })
	case env.MCP, env.Script:
		result = Refusal(needsRunner)
	default:
		result = Refusal("%s is not an operation that reads files", args.Kind())
	}
	return result, ctx.Err()
}

// at runs do on the workspace's own name for a path, and turns an error into a result.
func (w Workspace) at(name string, do func(path string) (env.Result, error)) env.Result {
	p, err := w.resolve(name)
	if err != nil {
		return Failure(name, err)
	}
	result, err := do(p)
	if err != nil {
		return Failure(p, err)
	}
	return result
}

func (w Workspace) resolve(name string) (string, error) {
	if len(name) > maxPath || strings.ContainsRune(name, 0) {
		return "", errors.New("is not a valid path")
	}
	p := path.Clean(name)
	for _, root := range w.Roots {
		if rest, ok := strings.CutPrefix(p+"/", strings.TrimSuffix(root, "/")+"/"); ok {
			return path.Clean(rest), nil
		}
	}
	if path.IsAbs(p) || p == ".." || strings.HasPrefix(p, "../") {
		return "", ErrOutside
	}
	return p, nil
}

// Failure is the result of an operation on path that met err.
func Failure(path string, err error) env.Result {
	if errors.Is(err, fs.ErrNotExist) {
		result := Refusal("%s: no such file or folder", excerpt.Cut(path, 500))
		result.NotFound = true
		return result
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Refusal("%s: %v", excerpt.Cut(path, 500), err)
}

// Refusal is a failed result with that text.
func Refusal(format string, args ...any) env.Result {
	return env.Result{Text: valid(excerpt.Cut(fmt.Sprintf(format, args...), 4096)), Failed: true}
}

func valid(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

// bounded returns fallback for a limit that was not given, and otherwise keeps it below most.
func bounded(limit, fallback, most int) int {
	if limit <= 0 {
		return fallback
	}
	return min(limit, most)
}

// page gathers the lines of a result up to [maxText].
type page struct {
	text      []byte
	truncated bool
}

// add appends a line, and reports whether there was room.
func (p *page) add(line string) bool {
	line = valid(line)
	if len(p.text)+len(line) >= maxText {
		return false
	}
	p.text = append(append(p.text, line...), '\n')
	return true
}

// leftOut appends a notice of what the result does not show.
func (p *page) leftOut(format string, args ...any) {
	p.text = append(p.text, "["+valid(fmt.Sprintf(format, args...))+"]\n"...)
	p.truncated = true
}

func (p *page) result(ifEmpty string) env.Result {
	if len(p.text) == 0 {
		return env.Result{Text: ifEmpty}
	}
	return env.Result{Text: string(p.text[:len(p.text)-1]), Truncated: p.truncated}
}
