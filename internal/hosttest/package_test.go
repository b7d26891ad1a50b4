//go:build !wasip1

package hosttest_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/workers"
)

func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd, err := hosttest.Tool(t.Context(), name, args...)
	require.NoError(t, err)
	return cmd
}

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// source returns a folder of the repository, and reads it so that go test notices a change in it.
func source(t *testing.T, dir string) string {
	root, err := hosttest.Root()
	require.NoError(t, err)
	dir = filepath.Join(root, dir)
	require.NoError(t, filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }))
	return dir
}

func TestCommittedBundlesAreFresh(t *testing.T) {
	t.Parallel()
	source(t, "workers")
	run(t, tool(t, "node", filepath.Join(source(t, "wasm/js"), "build.ts"), "--check"))
}

func TestTypeScriptHost(t *testing.T) {
	t.Parallel()
	cmd := tool(t, "node", "--test-timeout=100000", filepath.Join(source(t, "wasm/js"), "test", "host.test.ts"))
	cmd.Env = append(cmd.Env, "PROBE="+hosttest.Module(t, hosttest.Probe))
	require.Contains(t, run(t, cmd), "fail 0")
}

func TestWorkersPassADryRunOfTheDeploy(t *testing.T) {
	t.Parallel()
	module, err := os.ReadFile(hosttest.Module(t, hosttest.Probe))
	require.NoError(t, err)
	ui := fstest.MapFS{"index.html": {Data: []byte("<title>UI</title>")}}
	for binding, onD1 := range map[string]bool{"env.SPACES": false, "env.DB": true} {
		dir := t.TempDir()
		require.NoError(t, workers.Write(dir, workers.Options{Module: module, D1: onD1, UI: ui}))
		config, err := os.ReadFile(filepath.Join(dir, "wrangler.jsonc"))
		require.NoError(t, err)
		require.Contains(t, string(config), workers.CompatibilityDate)
		cmd := tool(t, "wrangler", "deploy", "--dry-run")
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "XDG_CONFIG_HOME="+dir)
		require.Contains(t, run(t, cmd), binding)
	}
}

// The program imports the package through its exports. The release tests check its types.
func TestPackedPackageServesFromNode(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	npm := func(args ...string) {
		cmd := exec.CommandContext(t.Context(), "npm", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), tool(t, "node").Env...)
		run(t, cmd)
	}
	npm("pack", source(t, "wasm/js"))
	archives, err := filepath.Glob(filepath.Join(dir, "perdure-*.tgz"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "package.json"), []byte(`{"type":"module"}`), 0o600))
	npm("install", "--offline", "--no-audit", archives[0])

	const program = `
		import { loadModule, NodeHost } from "perdure/node";
		const host = new NodeHost({ module: await loadModule(process.env.MODULE), directory: "spaces" });
		const url = await host.listen();
		await host.resume();
		const headers = { authorization: "Bearer " + process.env.PERDURE_TOKEN };
		await fetch(url + "/v1/spaces/s/job?sleep=86400000", { method: "POST", headers });
		await fetch(url + "/v1/spaces/s/job", { method: "POST", headers });
		console.log("finished", await (await host.fetch(new Request(url + "/v1/spaces/s/finished?count=1&wait=100", { headers }))).text());
		await host.close();`
	cmd := tool(t, "node", "--input-type=module", "--eval", program)
	cmd.Dir, cmd.Env = dir, append(cmd.Env, "MODULE="+hosttest.Module(t, hosttest.Probe), "PERDURE_TOKEN="+token)
	require.Contains(t, run(t, cmd), "finished 1", "and the process ends, with a task still asleep")
}
