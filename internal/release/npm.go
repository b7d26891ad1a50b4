//go:build !wasip1

package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

const npmManifest = "wasm/js/package.json"

// packageVersion is the version of the whole release.
func packageVersion() (string, error) {
	text, err := os.ReadFile(npmManifest)
	if err != nil {
		return "", err
	}
	var manifest struct{ Version string }
	err = json.Unmarshal(text, &manifest)
	return manifest.Version, err
}

// npmPackage packs the committed bundles, their type declarations and the stock agent's module.
func (r release) npmPackage(ctx context.Context) (name string, err error) {
	stage := filepath.Join(r.temp, "npm")
	if err := os.CopyFS(filepath.Join(stage, "dist"), os.DirFS("wasm/js/dist")); err != nil {
		return "", err
	}
	_, err = output(exec.CommandContext(ctx, "npm", "exec", "--no", "--", "tsc", "-p", "wasm/js/tsconfig.types.json", "--outDir", filepath.Join(stage, "types")))
	err = errors.Join(err,
		copyInto(stage, npmManifest, "wasm/js/README.md", "LICENSE", r.module()),
		writeNotices(ctx, stage, append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm"), "./wasm/agent", nil))
	if err != nil {
		return "", err
	}
	pack := exec.CommandContext(ctx, "npm", "pack", "--loglevel=error", "--pack-destination", r.out)
	pack.Dir = stage
	return output(pack)
}
