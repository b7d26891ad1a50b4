// Package workers writes the folder that deploys a module to Cloudflare with wrangler.
package workers

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// CompatibilityDate is the date in the configuration. From 2026-11-17 on, pending work holds off
// an object's eviction and a request's signal tells when its client has gone.
const CompatibilityDate = "2026-12-01"

//go:embed dist/*.js wrangler.jsonc wrangler.d1.jsonc
var files embed.FS

// Options say what to deploy.
type Options struct {
	// Module is the agent, built for wasip1.
	Module []byte
	// Name is the Worker's and its database's, in a configuration that is new. The default is "perdure".
	Name string
	// D1 keeps every space in one D1 database, and not each in a Durable Object.
	D1 bool
	// UI, if set, holds the static files that the Worker serves outside /v1/.
	UI fs.FS
}

// Write makes dir a Worker. It replaces the script, the module and the UI, and keeps a
// wrangler.jsonc that is there, since that file holds the user's own names and settings.
func Write(dir string, o Options) error {
	script, config := "dist/object.js", "wrangler.jsonc"
	if o.D1 {
		script, config = "dist/d1.js", "wrangler.d1.jsonc"
	}
	ui := filepath.Join(dir, "ui")
	if err := os.RemoveAll(ui); err != nil {
		return err
	}
	if err := os.MkdirAll(ui, 0o755); err != nil {
		return err
	}
	if o.UI != nil {
		if err := os.CopyFS(ui, o.UI); err != nil {
			return err
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "wrangler.jsonc")); errors.Is(err, fs.ErrNotExist) {
		named := bytes.ReplaceAll(embedded(config), []byte(`"perdure"`), []byte(strconv.Quote(cmp.Or(o.Name, "perdure"))))
		if err := os.WriteFile(filepath.Join(dir, "wrangler.jsonc"), named, 0o644); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "worker.js"), embedded(script), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "agent.wasm"), o.Module, 0o644)
}

func embedded(name string) []byte {
	data, err := files.ReadFile(name)
	if err != nil {
		panic(err) // only for a name that is not embedded
	}
	return data
}
