//go:build !wasip1

// Release writes what is published for a version: an archive for each platform, the npm package
// and their checksums. Run it from the repository's top, after npm ci. Its arguments are
// platforms, such as linux/amd64; with none it builds them all.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perdure/perdure/internal/wasmbuild"
)

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

func main() {
	out := flag.String("out", "dist/release", "the folder to write to")
	flag.Parse()
	platforms := flag.Args()
	if len(platforms) == 0 {
		platforms = allPlatforms
	}
	if err := run(context.Background(), *out, platforms); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

type release struct {
	out, version string
	// temp is a scratch folder, which holds the stock agent's module.
	temp string
}

func (r release) module() string { return filepath.Join(r.temp, "agent.wasm") }

func run(ctx context.Context, out string, platforms []string) (err error) {
	var r release
	if r.out, err = filepath.Abs(out); err != nil {
		return err
	}
	if r.version, err = packageVersion(); err != nil {
		return err
	}
	if r.temp, err = os.MkdirTemp("", "perdure-release-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.temp)) }()
	if err := errors.Join(os.MkdirAll(r.out, 0o755), wasmbuild.Build(ctx, ".", "./wasm/agent", r.module())); err != nil {
		return err
	}
	var sums strings.Builder
	written := func(name string, err error) error {
		if err != nil {
			return err
		}
		content, err := os.ReadFile(filepath.Join(r.out, name))
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), name)
		fmt.Printf("%s\t%.1f MB\n", filepath.Join(out, name), float64(len(content))/1e6)
		return err
	}
	if err := written(r.npmPackage(ctx)); err != nil {
		return err
	}
	for _, platform := range platforms {
		if err := written(r.archive(ctx, platform)); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(r.out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

// archive builds the command for a platform, with the module inside it.
func (r release) archive(ctx context.Context, platform string) (name string, err error) {
	if !slices.Contains(allPlatforms, platform) {
		return "", fmt.Errorf("%q is not one of the platforms %s", platform, strings.Join(allPlatforms, ", "))
	}
	system, arch, _ := strings.Cut(platform, "/")
	name = fmt.Sprintf("perdure_%s_%s_%s", r.version, system, arch)
	stage := filepath.Join(r.temp, name)
	folder := filepath.Join(stage, name)
	// The overlay shows the module to go:embed without writing it into the checkout.
	overlay, err := json.Marshal(map[string]any{"Replace": map[string]string{"cmd/perdure/agent.wasm": r.module()}})
	overlayPath := filepath.Join(r.temp, "overlay.json")
	if err := errors.Join(err, os.WriteFile(overlayPath, overlay, 0o644), os.MkdirAll(folder, 0o755)); err != nil {
		return "", err
	}
	// With -buildvcs the program knows its tag or commit, which is what perdure new depends on.
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=auto", "-tags=embedmodule", "-overlay="+overlayPath,
		"-ldflags=-s -w", "-o", folder+string(filepath.Separator), "./cmd/perdure")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch)
	if _, err := output(build); err != nil {
		return "", err
	}
	files := []string{"LICENSE", "CHANGELOG.md"}
	if system == "linux" {
		files = append(files, "deploy/perdure-runner.service")
	}
	if err := errors.Join(copyInto(folder, files...), writeNotices(ctx, folder, build.Env, "./cmd/perdure", uiLibraries)); err != nil {
		return "", err
	}
	var pack func(string, fs.FS) error
	if system == "windows" {
		name, pack = name+".zip", writeZip
	} else {
		name, pack = name+".tar.gz", writeTarGz
	}
	return name, pack(filepath.Join(r.out, name), os.DirFS(stage))
}

func copyInto(dir string, paths ...string) error {
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, filepath.Base(path)), content, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
