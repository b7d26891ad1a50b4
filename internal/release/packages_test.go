//go:build linux

package main

import (
	"archive/zip"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
)

// consumer uses every entry of the npm package, and one line must not pass.
const consumer = `
import { MemoryBudget } from "perdure";
import { BrowserHost } from "perdure/browser";
import { Client } from "perdure/client";
import { objectWorker } from "perdure/cloudflare";
import { NodeHost } from "perdure/node";

export const entries = [MemoryBudget, BrowserHost, objectWorker, NodeHost];
// @ts-expect-error
export const answer: Promise<number> = new Client({ url: "" }).conversation("main").ask("Hello");
`

func TestTheBuiltPackagesRunTheMainJob(t *testing.T) {
	t.Parallel()
	root, err := hosttest.Root()
	require.NoError(t, err)
	hosttest.Module(t, hosttest.StockAgent) // so that a change to its sources runs this test again
	u, out, unpacked := newUser(t), t.TempDir(), t.TempDir()
	u.run(root, "go", "run", "./internal/release", "-out", out, "linux/"+runtime.GOARCH)
	assert.Equal(t, 2, strings.Count(u.run(out, "sha256sum", "--check", "SHA256SUMS"), "OK"))
	only := func(pattern ...string) string {
		matches, _ := filepath.Glob(filepath.Join(pattern...))
		require.Len(t, matches, 1, pattern)
		return matches[0]
	}
	u.run(unpacked, "tar", "xzf", only(out, "*.tar.gz"))
	perdure := only(unpacked, "perdure_*", "perdure")
	assert.Contains(t, u.read(only(unpacked, "*", "NOTICES")), "==== github.com/tetratelabs/wazero ====")

	t.Run("archive", func(t *testing.T) {
		for _, module := range []string{"", "built-in"} {
			u := newUser(t)
			u.mainJob(func(project, prompt string) string {
				return u.run(project, perdure, "run", "--model=scripted/test", "--module="+module, prompt)
			})
		}
	})

	t.Run("npm", func(t *testing.T) {
		u, folder := newUser(t), t.TempDir()
		u.write(filepath.Join(folder, "package.json"), "{}")
		u.run(folder, "npm", "install", "--offline", "--cache", t.TempDir(), "--no-audit", only(out, "*.tgz"))
		_, program, _ := strings.Cut(u.read(filepath.Join(folder, "node_modules/perdure/README.md")), "```js\n")
		program, _, _ = strings.Cut(program, "```")
		u.write(filepath.Join(folder, "agent.mjs"), program)
		u.mainJob(func(project, prompt string) string {
			u.vars["PERDURE_RUNNER_TOKEN"] = "a-token-for-this-test-alone"
			u.vars["PERDURE_RUNNER_URL"] = u.start(t.TempDir(), perdure, "runner", "--listen", hosttest.Address, "--workspace", project).URL
			return u.run(folder, "node", "agent.mjs", prompt)
		})

		u.write(filepath.Join(folder, "use.mts"), consumer)
		for _, types := range []string{"@types", "@cloudflare"} {
			require.NoError(t, os.Symlink(filepath.Join(root, "node_modules", types), filepath.Join(folder, "node_modules", types)))
		}
		u.run(folder, "tsc", "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", "use.mts")
	})
}

func TestAZipHoldsItsFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.zip")
	require.NoError(t, writeZip(path, fstest.MapFS{"perdure_1/perdure.exe": {Data: []byte("MZ")}}))
	archive, err := zip.OpenReader(path)
	require.NoError(t, err)
	defer func() { _ = archive.Close() }()
	content, err := fs.ReadFile(archive, "perdure_1/perdure.exe")
	require.NoError(t, err)
	assert.Equal(t, "MZ", string(content))
}
