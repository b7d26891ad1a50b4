//go:build !wasip1

package project

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perdure/perdure/browser"
	"github.com/perdure/perdure/internal/wasmbuild"
	"github.com/perdure/perdure/workers"
)

// Find returns the absolute path of an agent's folder.
func Find(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	files, err := os.ReadDir(dir)
	if err == nil && !slices.ContainsFunc(files, func(f os.DirEntry) bool { return filepath.Ext(f.Name()) == ".go" }) {
		err = fmt.Errorf("%s holds no Go files; to start an agent, run: perdure new DIR", dir)
	}
	return dir, err
}

// Compile returns the module of the agent whose main package is in dir.
func Compile(ctx context.Context, dir string) ([]byte, error) {
	temp, err := os.MkdirTemp("", "perdure-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(temp) }() // the system clears what is left
	path := filepath.Join(temp, "agent.wasm")
	if err := wasmbuild.Build(ctx, dir, ".", path); err != nil {
		return nil, err
	}
	// Any program compiles to a module, which would then fail only once it was deployed.
	if imports, err := goTool(ctx, dir, "list", "-e", "-deps", "."); err != nil {
		return nil, err
	} else if !slices.Contains(strings.Fields(imports), module) {
		return nil, fmt.Errorf("%s holds no agent: its program does not call perdure.App", dir)
	}
	return os.ReadFile(path)
}

// Lay writes a module to the folder out, with two Workers of that name and a static site around it.
func Lay(out, name string, module []byte) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(out, "agent.wasm"), module, 0o644),
		workers.Write(filepath.Join(out, "worker"), workers.Options{Module: module, Name: name, UI: browser.UI()}),
		workers.Write(filepath.Join(out, "worker-d1"), workers.Options{Module: module, Name: name, UI: browser.UI(), D1: true}),
		browser.WriteSite(filepath.Join(out, "browser"), module),
	)
}
