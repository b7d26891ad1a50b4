//go:build !wasip1

package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner"
)

// OnRunner is the folder name of conversations whose tools act on a remote runner.
const OnRunner = "runner"

// Folder is a workspace with its sandbox. Conversations store only its name, which is a digest, and
// the rest stays in the [Home]: so no request and no imported archive can choose a path or a grant.
type Folder struct {
	Path    string        `json:"path"`
	Sandbox string        `json:"sandbox,omitempty"`
	Grants  runner.Grants `json:"grants,omitzero"`
	// Module is the agent that was started there, if it was a module.
	Module string `json:"module,omitempty"`
	// Secret lists the files of keys and settings that were in use, which tools must not reach.
	Secret []string `json:"secret,omitempty"`
}

// Remember records a folder and returns its name. Whoever knows the name can work there, so it
// cannot be worked out from the path: a token for one space must not reach the folders of others.
func (h Home) Remember(f Folder) (string, error) {
	secret, err := h.Token()
	if err != nil {
		return "", err
	}
	record, err := json.Marshal(struct {
		Folder
		Salt string `json:"salt"`
	}{f, Digest("folder " + secret)})
	if err != nil {
		return "", err
	}
	name := Digest(string(record))
	path := h.Path("folders", name+".json")
	if _, err := os.Stat(path); err == nil {
		return name, nil
	}
	return name, WriteFile(path, record)
}

// Folder returns the folder of that name, if this machine has it.
func (h Home) Folder(name string) (f Folder, ok bool) {
	if strings.Trim(name, "0123456789abcdef") != "" {
		return f, false
	}
	record, err := os.ReadFile(h.Path("folders", name+".json"))
	return f, err == nil && Digest(string(record)) == name && json.Unmarshal(record, &f) == nil
}

// Folders is the environment that acts in whichever folder the conversation was started in.
type Folders struct {
	Home Home
	// Default names the folder of conversations that name none.
	Default string
	// Remote is the remote runner, if one is set.
	Remote env.Env
	// Programs are the MCP servers that runners may start.
	Programs map[string]env.Program
	// Admit says why tools may not act in a workspace, if they may not.
	Admit func(workspace string) error
	Log   *slog.Logger

	mu      sync.Mutex
	runners map[string]*runner.Runner
}

// Runner returns the runner of a folder on this machine.
func (f *Folders) Runner(name string) (*runner.Runner, error) {
	name = cmp.Or(name, f.Default)
	folder, ok := f.Home.Folder(name)
	switch {
	case name == OnRunner:
		return nil, fmt.Errorf("%w: this conversation works on a remote runner; set PERDURE_RUNNER_URL and PERDURE_RUNNER_TOKEN", env.ErrUnreachable)
	case !ok:
		return nil, fmt.Errorf("%w: this conversation's workspace is on another machine; name one with resume --workspace", env.ErrUnreachable)
	case Within(folder.Path, string(f.Home)):
		return nil, fmt.Errorf("the workspace %s holds %s, where stores and keys are kept: run in a project's folder, or pass --workspace", folder.Path, f.Home)
	}
	if err := f.Admit(folder.Path); err != nil { // the run waits until that is put right
		return nil, fmt.Errorf("%w: %w", env.ErrUnreachable, err)
	}
	return f.open(name, runner.Config{
		Workspace: folder.Path, Secret: append(folder.Secret, string(f.Home)),
		Sandbox: folder.Sandbox, Grants: folder.Grants, Programs: f.Programs,
	})
}

// journalKeeper returns a runner for releasing and cancelling, which must work with any folder or none.
func (f *Folders) journalKeeper(name string) (*runner.Runner, error) {
	if r, err := f.Runner(name); err == nil {
		return r, nil
	}
	return f.open("", runner.Config{Root: f.Home.Path("scratch")})
}

func (f *Folders) open(name string, config runner.Config) (*runner.Runner, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r := f.runners[name]; r != nil {
		return r, nil
	}
	config.Journal, config.Log = f.Home.Path("journal"), f.Log
	r, err := runner.Open(config)
	if err != nil {
		return nil, err
	}
	if f.runners == nil {
		f.runners = map[string]*runner.Runner{}
	}
	f.runners[name] = r
	return r, nil
}

// Close closes the runners. Commands go on.
func (f *Folders) Close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.runners {
		err = errors.Join(err, r.Close())
	}
	f.runners = nil
	return err
}

func (f *Folders) isRemote(ctx context.Context) bool {
	if f.Remote == nil {
		return false
	}
	_, here := f.Home.Folder(env.Folder(ctx))
	return !here
}

// Info implements [env.Env].
func (f *Folders) Info(ctx context.Context) (env.Info, error) {
	if f.isRemote(ctx) {
		return f.Remote.Info(ctx)
	}
	r, err := f.Runner(env.Folder(ctx))
	if err != nil {
		return env.Info{}, err
	}
	info, err := r.Info(ctx)
	info.Address = RunnerURL
	return info, err
}

// Do implements [env.Env].
func (f *Folders) Do(ctx context.Context, op env.Op, output func(string)) (env.Result, error) {
	if f.isRemote(ctx) {
		return f.Remote.Do(ctx, op, output)
	}
	r, err := f.Runner(env.Folder(ctx))
	if err != nil {
		return env.Result{}, err
	}
	op.Place = inProcess(op.Place)
	return r.Do(ctx, op, output)
}

// Cancel implements [env.Env].
func (f *Folders) Cancel(ctx context.Context, op env.Op) (env.Result, error) {
	e, err := f.keeperOf(ctx, op.Place)
	if err != nil {
		return env.Result{}, err
	}
	op.Place = inProcess(op.Place)
	return e.Cancel(ctx, op)
}

// Release implements [env.Env].
func (f *Folders) Release(ctx context.Context, m env.Mark) error {
	e, err := f.keeperOf(ctx, m.Place)
	if err != nil {
		return err
	}
	m.Place = inProcess(m.Place)
	return e.Release(ctx, m)
}

func (f *Folders) keeperOf(ctx context.Context, place env.Place) (env.Env, error) {
	switch {
	case place.Address == RunnerURL:
		return f.journalKeeper(env.Folder(ctx))
	case f.Remote != nil:
		return f.Remote, nil
	}
	return nil, fmt.Errorf("%w: set PERDURE_RUNNER_URL and PERDURE_RUNNER_TOKEN", env.ErrUnreachable)
}

func inProcess(place env.Place) env.Place {
	if place.Address == RunnerURL {
		place.Address = runner.LocalAddress
	}
	return place
}

// Within reports whether path is dir or lies in it, once symbolic links are followed.
func Within(dir, path string) bool {
	rel, err := filepath.Rel(actual(dir), actual(path))
	return err == nil && filepath.IsLocal(rel)
}

// actual follows the links in as much of an absolute path as exists.
func actual(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(actual(parent), filepath.Base(path))
	}
	return path
}
