//go:build !wasip1

// Package project starts a user's own agent, and builds it for every host.
package project

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed template
var template embed.FS

// templateFiles maps the files of a new project to those in the folder template.
var templateFiles = map[string]string{"main.go": "main.go", "main_test.go": "main_test.go", "README.md": "README.md", ".gitignore": "gitignore"}

// Name is what a Worker and a command can be called after the folder dir, an absolute path.
func Name(dir string) string {
	const longest = 54 // leaves room in a DNS label for a preview's prefix
	name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(filepath.Base(dir)), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), longest)], "-"), "agent")
}

// New writes an agent that depends on source into dir, and fetches what it needs to build. It
// replaces no file, and if it fails it takes back what it wrote.
func New(ctx context.Context, dir string, source Source) (err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); name != ".git" && name != ".DS_Store" {
			return fmt.Errorf("%s is not empty: it holds %s", dir, name)
		}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	written := []string{"go.mod", "go.sum"}
	defer func() {
		if err == nil {
			return
		}
		for _, name := range written {
			_ = os.Remove(filepath.Join(dir, name)) // it may not have been made
		}
		if isNew {
			err = errors.Join(err, os.Remove(dir))
		}
	}()
	for name, from := range templateFiles {
		text, err := template.ReadFile("template/" + from)
		if err != nil {
			return err
		}
		written = append(written, name)
		if err := os.WriteFile(filepath.Join(dir, name), bytes.Replace(text, []byte("# NAME"), []byte("# "+Name(dir)), 1), 0o644); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "go.mod"), []byte(source.goMod("example.com/"+Name(dir))), 0o644); err != nil {
		return err
	}
	if _, err = goTool(ctx, dir, "mod", "tidy"); err != nil && source.Checkout == "" && !errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w\nIf Perdure %s cannot be fetched, name a checkout of it with --source DIR", err, source.Version)
	}
	return err
}

// goTool sees the files that a module is built from, which need not be those of a native build.
func goTool(ctx context.Context, dir string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm"), &stderr
	out, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("an agent is built with Go %s or later, from https://go.dev/dl: %w", goVersion, err)
	case err != nil:
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}
