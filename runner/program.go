//go:build !wasip1

package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/runner/internal/grants"
	"github.com/perdure/perdure/runner/internal/supervisor"
)

// downloadSettings are passed on to a server that has the network, so that npx and uvx find their packages.
var downloadSettings = [...]string{
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"NPM_CONFIG_REGISTRY", "npm_config_registry", "PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX",
}

// npmRegistry returns the user's choice of registry as a variable. The file that holds it is kept
// from servers, since it holds tokens too.
func npmRegistry() (variables []string) {
	home, _ := os.UserHomeDir()
	text, _ := os.ReadFile(filepath.Join(home, ".npmrc")) // without one, npm has its default
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		name, value, _ := strings.Cut(line, "=")
		if strings.TrimSpace(name) == "registry" && !strings.Contains(value, "@") && os.Getenv("NPM_CONFIG_REGISTRY") == "" {
			variables = []string{"npm_config_registry=" + strings.Trim(value, " \t\r\n\"'")}
		}
	}
	return variables
}

// serverSpec describes an MCP server's process. Whoever may ask for operations may run any command,
// so a program that only the harness names is simply that. More is for the runner's owner to give.
func (r *Runner) serverSpec(workspace string, wanted env.MCP) (spec supervisor.Spec, err error) {
	p, own := r.config.Programs[wanted.Server]
	if !own {
		p = env.Program{Command: wanted.Command, Env: wanted.Env}
	}
	if len(p.Command) == 0 {
		return spec, errors.New("neither the harness nor the runner has a command for it")
	}
	level, err := r.level()
	if p.Unconfined {
		level = env.SandboxNone
	} else if err != nil {
		return spec, err
	}
	confined, folder := r, r.workspaceFolder(workspace)
	if own {
		if confined, err = r.withGrantsOf(p); err != nil {
			return spec, err
		}
	}
	// Its home is not that of the agent's commands, which could read its keys there or plant code for it.
	home := "mcp-" + envwire.Digest(env.MCP{Server: wanted.Server, Tool: folder, Safe: own})
	if spec, err = confined.specIn(level, folder, r.journal.Private(home), `exec "$0" "$@"`); err != nil {
		return spec, err
	}
	c := &spec.Command
	for _, word := range p.Command {
		if p.Dir == "" && (word == "." || strings.HasPrefix(word, "./")) {
			word = filepath.Join(folder, word)
		}
		c.Args = append(c.Args, word)
	}
	for _, variable := range append([]string{"PERDURE_WORKSPACE=" + folder}, p.Env...) {
		name, _, _ := strings.Cut(variable, "=")
		c.Env = append(slices.DeleteFunc(c.Env, func(old string) bool { return strings.HasPrefix(old, name+"=") }), variable)
	}
	if own { // npx and python would prefer what lies in the folder that they start in
		c.Dir = filepath.Join(r.journal.Private(home), "home")
		if err := os.MkdirAll(c.Dir, 0o700); err != nil {
			return spec, err
		}
		if level == env.SandboxFull {
			c.Dir = sandboxHome
		}
		c.Dir = cmp.Or(p.Dir, c.Dir)
	}
	spec.Timeout = keptAtMost
	return spec, nil
}

// withGrantsOf returns a runner that is good only for describing a process with the program's grants.
func (r *Runner) withGrantsOf(p env.Program) (*Runner, error) {
	other := &Runner{config: r.config, journal: r.journal}
	g := &other.config.Grants
	*g = Grants{Read: slices.Clone(p.Read), Write: p.Write, Network: p.Network}
	if p.Network {
		g.Env = append(npmRegistry(), downloadSettings[:]...)
	}
	if p.Dir != "" {
		g.Read = append(g.Read, p.Dir)
	}
	named := slices.Clone(p.Command)
	if found, err := exec.LookPath(named[0]); err == nil {
		named[0] = found
	}
	hidden := slices.Concat([]string{"/proc", "/dev", r.config.Journal, cmp.Or(r.config.Root, r.config.Workspace)}, r.config.Secret)
	for _, path := range named {
		if _, err := os.Stat(path); err != nil || !filepath.IsAbs(path) ||
			slices.ContainsFunc(hidden, func(h string) bool { return grants.Within(grants.Actual(path), grants.Actual(h)) }) {
			continue
		}
		g.Read = append(g.Read, installation(grants.Actual(path)), installation(path))
	}
	var err error
	if other.config, err = other.config.settled(); err == nil {
		err = other.placeFolders()
	}
	if err != nil {
		return nil, fmt.Errorf("its grants: %w", err)
	}
	return other, nil
}

// installation widens a path that a command line names to the npm packages or the Python
// environment that it is part of.
func installation(path string) string {
	const packages = string(filepath.Separator) + "node_modules" + string(filepath.Separator)
	if before, _, found := strings.Cut(path, packages); found {
		return filepath.Clean(before + packages)
	}
	top := filepath.Dir(filepath.Dir(path))
	if _, err := os.Stat(filepath.Join(top, "pyvenv.cfg")); err == nil {
		return top
	}
	return path
}
