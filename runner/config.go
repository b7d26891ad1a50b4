//go:build !wasip1

package runner

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
)

// Config describes a runner. Exactly one of Workspace and Root is set.
type Config struct {
	// Workspace is an existing folder in which every space works.
	Workspace string
	// Root is a folder that holds one workspace for each space, named by its workspace id.
	Root string
	// Journal is the folder in which operations are remembered. It must lie outside every
	// workspace, and several processes may share it. With Root, the default is ROOT/.journal.
	Journal string
	// Secret lists more paths that tools must never reach, such as stores and key files. One that
	// lies in a workspace or a writable grant is an error.
	Secret []string
	// Sandbox is "full", "reduced" or "none". If it is empty or "auto", the runner uses the strongest
	// level that works here. Commands are refused if the level cannot be had.
	Sandbox string
	Grants  Grants
	Limits  Limits
	// Programs are the MCP servers that get grants of their own, by name.
	Programs map[string]env.Program
	// Log gets problems that have no caller to be told, such as a failed callback. It may be nil.
	Log *slog.Logger
}

// Grants widen the sandbox for commands. The file tools stay within the workspace.
type Grants struct {
	// Read and Write list files and folders.
	Read, Write []string
	// Network gives commands the machine's network, its loopback included.
	Network bool
	// Env lists variables, as NAME to pass on the runner's own value or as NAME=VALUE.
	Env []string
}

// Limits bound what commands may use. A zero field takes its default.
type Limits struct {
	// Timeout applies to a command that names none. The default is 10 minutes.
	Timeout time.Duration
	// MaxTimeout is the most that a command may ask for. The default is 24 hours.
	MaxTimeout time.Duration
	// Output is how many bytes a command may print before it is stopped. The default is 1 GiB.
	Output int64
	// Processes is how many a command may have at once before it is stopped. The default is 1024.
	Processes int
	// Commands is how many may run at once under one journal. The default is 64.
	Commands int
	// Operations is how many the journal holds that are not yet released, each in at most 1.3 MB,
	// or 8 MiB for an MCP call. The default is 10,000.
	Operations int
	// ScriptTime is how long a script may compute, its calls aside, and ScriptMemory how many bytes
	// it may hold. The defaults are 30 seconds and 256 MiB.
	ScriptTime   time.Duration
	ScriptMemory int64
}

// settled returns the configuration with its defaults, and with absolute paths.
func (c Config) settled() (Config, error) {
	if (c.Workspace == "") == (c.Root == "") {
		return c, errors.New("a runner needs either a workspace folder or a root folder for workspaces")
	}
	if c.Journal == "" && c.Root == "" {
		return c, errors.New("a runner with one workspace needs a journal folder outside it")
	}
	c.Journal = cmp.Or(c.Journal, filepath.Join(c.Root, ".journal"))
	if !slices.Contains([]env.Sandbox{"", "auto", env.SandboxFull, env.SandboxReduced, env.SandboxNone}, env.Sandbox(c.Sandbox)) {
		return c, fmt.Errorf("the sandbox must be auto, full, reduced or none, not %q", c.Sandbox)
	}
	for _, variable := range c.Grants.Env {
		if variable == "" || variable[0] == '=' || strings.ContainsRune(variable, 0) {
			return c, errors.New("a granted variable must be NAME or NAME=VALUE")
		}
	}
	l := &c.Limits
	if l.Timeout < 0 || l.MaxTimeout < 0 || l.Output < 0 || l.Processes < 0 || l.Commands < 0 || l.Operations < 0 || l.ScriptTime < 0 || l.ScriptMemory < 0 {
		return c, errors.New("a runner's limits cannot be negative")
	}
	l.MaxTimeout = cmp.Or(l.MaxTimeout, max(24*time.Hour, l.Timeout))
	l.Timeout = min(cmp.Or(l.Timeout, 10*time.Minute), l.MaxTimeout)
	l.Output = cmp.Or(l.Output, 1<<30)
	l.Processes = cmp.Or(l.Processes, 1024)
	l.Commands = cmp.Or(l.Commands, 64)
	l.Operations = cmp.Or(l.Operations, 10_000)
	l.ScriptTime, l.ScriptMemory = cmp.Or(l.ScriptTime, 30*time.Second), cmp.Or(l.ScriptMemory, 256<<20)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))

	paths := []*string{&c.Workspace, &c.Root, &c.Journal}
	for _, list := range []*[]string{&c.Secret, &c.Grants.Read, &c.Grants.Write} {
		*list = slices.DeleteFunc(slices.Clone(*list), func(path string) bool { return path == "" })
		for i := range *list {
			paths = append(paths, &(*list)[i])
		}
	}
	var err error
	for _, path := range paths {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return c, err
}
