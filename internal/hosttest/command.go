//go:build !wasip1

package hosttest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/perdure/perdure/workers"
)

// settings is what the scripts under node/ and workerd/ are given.
type settings struct {
	Dir           string            `json:"dir"`
	Port          int               `json:"port"`
	Module        string            `json:"module"`
	Compatibility string            `json:"compatibility"`
	Vars          map[string]string `json:"vars"`
	Options       options           `json:"options"`
}

type options struct {
	HeartbeatMs     int64 `json:"heartbeatMs,omitempty"`
	AfterResponseMs int64 `json:"afterResponseMs,omitempty"`
	BudgetMiB       int   `json:"budgetMiB,omitempty"`
	InstanceMiB     int   `json:"instanceMiB,omitempty"`
	Subrequests     int   `json:"subrequests,omitempty"`
}

// command lays out the host's files and returns its process, which outlives ctx.
func (h *Host) command(ctx context.Context) (*exec.Cmd, error) {
	if h.Kind == Program {
		return h.program(), os.MkdirAll(h.Dir, 0o700)
	}
	ctx = context.WithoutCancel(ctx)
	root, err := Root()
	if err != nil {
		return nil, err
	}
	for _, dir := range []string{"wasm/js/src", "wasm/js/src/node", "wasm/js/src/browser", "internal/hosttest/page", "wasm/js/src/cloudflare", "internal/hosttest/node", "internal/hosttest/workerd"} {
		dependOn(filepath.Join(root, dir))
	}
	if err := os.MkdirAll(filepath.Join(h.Dir, "objects"), 0o700); err != nil {
		return nil, err
	}
	s := settings{
		Dir: h.Dir, Port: h.port, Module: h.Module, Compatibility: workers.CompatibilityDate, Vars: map[string]string{},
		Options: options{h.Heartbeat.Milliseconds(), h.AfterResponse.Milliseconds(), h.BudgetMiB, h.InstanceMiB, h.Subrequests},
	}
	maps.Copy(s.Vars, h.Vars)
	switch h.Kind {
	case Object:
		return objectCommand(ctx, s)
	case D1:
		if err := bundle(ctx, "d1.ts", s); err != nil {
			return nil, err
		}
		return nodeCommand(ctx, "miniflare.ts", s)
	case Node:
		return nodeCommand(ctx, "serve.ts", s)
	case Chromium:
		return nodeCommand(ctx, "chromium.ts", s)
	case Wrangler:
		return wranglerCommand(ctx, s)
	}
	return nil, fmt.Errorf("there is no host of kind %q", h.Kind)
}

func nodeCommand(ctx context.Context, script string, s settings) (*exec.Cmd, error) {
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	cmd, err := Tool(ctx, "node", filepath.Join("internal", "hosttest", "node", script))
	if err == nil {
		// In the environment and not the arguments, which any user can read.
		cmd.Env = append(cmd.Env, "SETTINGS="+string(encoded), "CHROMIUM="+os.Getenv("CHROMIUM"))
	}
	return cmd, err
}

// bundle writes worker.js and agent.wasm.
func bundle(ctx context.Context, entry string, s settings) error {
	encoded, err := json.Marshal(s.Options)
	if err != nil {
		return err
	}
	cmd, err := Tool(ctx, "esbuild", filepath.Join("internal", "hosttest", "workerd", entry), "--bundle", "--format=esm",
		"--external:cloudflare:*", "--external:./agent.wasm", "--define:TEST_OPTIONS="+string(encoded),
		"--outfile="+filepath.Join(s.Dir, "worker.js"))
	if err != nil {
		return err
	}
	if _, err := output(cmd); err != nil {
		return err
	}
	module, err := os.ReadFile(s.Module)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.Dir, "agent.wasm"), module, 0o600)
}

// The Worker may reach loopback and nothing else.
const workerdConfig = `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  sockets = [(name = "http", address = "127.0.0.1:%d", http = (), service = "main")],
  services = [
    (name = "internet", network = (allow = ["local"])),
    (name = "objects", disk = (path = "objects", writable = true)),
    (name = "main", worker = (
      compatibilityDate = %q,
      modules = [(name = "worker.js", esModule = embed "worker.js"), (name = "agent.wasm", wasm = embed "agent.wasm")],
      durableObjectNamespaces = [(className = "Space", uniqueKey = "spaces", enableSql = true)],
      durableObjectStorage = (localDisk = "objects"),
      bindings = [(name = "SPACES", durableObjectNamespace = "Space")%s],
    )),
  ],
);
`

func objectCommand(ctx context.Context, s settings) (*exec.Cmd, error) {
	if err := bundle(ctx, "object.ts", s); err != nil {
		return nil, err
	}
	cmd, err := Tool(ctx, "workerd", "serve", "config.capnp", "--control-fd=1", "--verbose")
	if err != nil {
		return nil, err
	}
	cmd.Dir = s.Dir
	var bindings strings.Builder
	for name, value := range s.Vars {
		fmt.Fprintf(&bindings, `, (name = %q, fromEnvironment = %q)`, name, "VAR_"+name)
		cmd.Env = append(cmd.Env, "VAR_"+name+"="+value)
	}
	config := fmt.Sprintf(workerdConfig, s.Port, s.Compatibility, &bindings)
	return cmd, os.WriteFile(filepath.Join(s.Dir, "config.capnp"), []byte(config), 0o600)
}

func wranglerCommand(ctx context.Context, s settings) (*exec.Cmd, error) {
	module, err := os.ReadFile(s.Module)
	if err != nil {
		return nil, err
	}
	var vars strings.Builder
	for name, value := range s.Vars {
		fmt.Fprintf(&vars, "%s='%s'\n", name, value)
	}
	dir := filepath.Join(s.Dir, "worker")
	if err := workers.Write(dir, workers.Options{Module: module}); err != nil {
		return nil, err
	}
	cmd, err := Tool(ctx, "wrangler", "dev", "--ip=127.0.0.1", "--port="+strconv.Itoa(s.Port), "--inspector-port=0")
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, ".dev.vars"), []byte(vars.String()), 0o600)); err != nil {
		return nil, err
	}
	cmd.Dir = dir
	cmd.Env = append(cmd.Env, "XDG_CONFIG_HOME="+s.Dir)
	return cmd, nil
}
