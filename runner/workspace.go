//go:build !wasip1

package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/files"
	"github.com/perdure/perdure/runner/internal/disk"
	"github.com/perdure/perdure/runner/internal/grants"
)

const wipedNotice = "[The workspace was not found on the runner and has been made anew, empty. The files from earlier in this conversation are gone.]\n"

// placeFolders checks that nothing private lies within the agent's reach, and resolves the grants.
func (r *Runner) placeFolders() (err error) {
	c := r.config
	given := cmp.Or(c.Workspace, c.Root)
	r.folder = grants.Actual(given)
	hidden := append([]string{c.Journal}, c.Secret...)
	if c.Root == "" {
		if info, err := os.Stat(given); err != nil || !info.IsDir() {
			return fmt.Errorf("the workspace %s is not a folder", given)
		}
		if err := grants.CheckWritable(given, hidden); err != nil {
			return err
		}
	} else {
		for _, path := range hidden {
			relative, _ := filepath.Rel(r.folder, grants.Actual(path))
			first, _, _ := strings.Cut(filepath.ToSlash(relative), "/")
			if relative == "." && path == c.Journal || envwire.CheckName("", first) == nil {
				return fmt.Errorf("%s lies where workspaces are made: move it out of %s, or under a name there that starts with a dot", path, given)
			}
		}
		if err := os.MkdirAll(given, 0o700); err != nil {
			return err
		}
		hidden = append(hidden, given)
	}
	r.grants, err = grants.Resolve(grants.Request{Read: c.Grants.Read, Write: c.Grants.Write, Workspaces: given, Hidden: hidden})
	return err
}

func (r *Runner) workspaceFolder(id string) string {
	if r.config.Root == "" {
		return r.folder
	}
	return filepath.Join(r.folder, id)
}

// noticeFor returns what to tell the model if a workspace that was in use has vanished.
func (r *Runner) noticeFor(op env.Op) string {
	if _, err := os.Lstat(r.workspaceFolder(op.Workspace)); op.Used && errors.Is(err, fs.ErrNotExist) {
		return wipedNotice
	}
	return ""
}

// workspace is an open workspace folder.
type workspace struct {
	files.Workspace
	disk disk.Disk
}

// openWorkspace opens a workspace, which it creates if need be.
func (r *Runner) openWorkspace(id string) (workspace, error) {
	folder := r.workspaceFolder(id)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return workspace{}, err
	}
	root, err := os.OpenRoot(folder)
	w := workspace{disk: disk.Disk{Root: root}}
	w.Workspace = files.Workspace{FS: w.disk, Roots: []string{filepath.ToSlash(folder)}, Workers: min(runtime.GOMAXPROCS(0), 12)}
	if r.config.Workspace != "" {
		w.Roots = append(w.Roots, filepath.ToSlash(r.config.Workspace))
	}
	return w, err
}

func (w workspace) close() { _ = w.disk.Close() }

// look runs an operation that changes nothing, and so needs no journal.
func (r *Runner) look(ctx context.Context, op env.Op, args env.Args) (env.Result, error) {
	if err := envwire.CheckName("workspace id", op.Workspace); err != nil {
		return env.Result{}, err
	}
	if op.Quiet {
		if _, err := os.Lstat(r.workspaceFolder(op.Workspace)); errors.Is(err, fs.ErrNotExist) {
			return files.Failure("the workspace", err), nil
		}
	}
	switch args := args.(type) {
	case env.MCP:
		return r.askServer(ctx, op.Workspace, args)
	case env.Script:
		return r.advanceScript(ctx, args)
	}
	notice := r.noticeFor(op)
	if raw, ok := args.(env.Raw); ok && notice != "" { // leave the discovery to a call that the model sees
		return files.Failure(raw.Path, fs.ErrNotExist), nil
	}
	w, err := r.openWorkspace(op.Workspace)
	if err != nil {
		return env.Result{}, unavailable(err)
	}
	defer w.close()
	result, err := w.Look(ctx, args)
	result.Text = notice + result.Text
	return result, err
}
