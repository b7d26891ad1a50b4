//go:build !wasip1

package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner/internal/sandbox"
	"github.com/perdure/perdure/runner/internal/supervisor"
)

const (
	// sandboxHome is where a mount namespace shows the private home folder: inside no grant.
	sandboxHome = "/perdure/home"
	// tasksPerProcess leaves room for threads under the kernel's hard limit, which counts them too.
	tasksPerProcess = 8
	// gitIdentity lets git commit in a home folder that has none of the user's settings.
	gitIdentity = "[user]\n\tname = Perdure agent\n\temail = agent@localhost\n"
)

// Weakness says in a sentence why commands are refused, or are confined less than fully. It is
// empty if the full sandbox is in use.
func (r *Runner) Weakness() string {
	switch level, err := r.level(); {
	case err != nil:
		return err.Error()
	case level == env.SandboxFull && r.config.Grants.Network && !sandbox.Scoped():
		return "on this kernel, the network grant also lets commands reach abstract Unix sockets, such as the X server's"
	case level == env.SandboxReduced:
		return "the sandbox has no namespaces: commands cannot use even loopback without a network grant, and can list the machine's processes"
	case level == env.SandboxNone:
		return "there is no sandbox: commands can do whatever this user can"
	}
	return ""
}

// findLevel tries each allowed level on a real command, since no list of kernel features tells
// what a container or a security module will permit.
func (r *Runner) findLevel() (env.Sandbox, error) {
	levels := []env.Sandbox{env.Sandbox(r.config.Sandbox)}
	switch {
	case runtime.GOOS == "windows":
		_, err := supervisor.Start(supervisor.Spec{}, supervisor.Files{})
		return env.SandboxUnavailable, err
	case levels[0] == env.SandboxNone:
		return env.SandboxNone, nil
	case levels[0] == "" || levels[0] == "auto":
		levels = []env.Sandbox{env.SandboxFull, env.SandboxReduced}
	}
	var reasons []string
	for _, level := range levels {
		spec := r.baseSpec(level, ":")
		spec.Trial, spec.Timeout = true, time.Minute
		finished, err := supervisor.Start(spec, supervisor.Files{})
		if err == nil {
			err = <-finished
		}
		if err == nil {
			return level, nil
		}
		reasons = append(reasons, fmt.Sprintf("%s: %v", level, err))
	}
	return env.SandboxUnavailable, fmt.Errorf("commands are refused because no sandbox works here (%s); --sandbox=none runs them unconfined", strings.Join(reasons, "; "))
}

// shell prefers the system's bash: the first on PATH may be one that an earlier command wrote.
func shell() string {
	for _, path := range []string{"/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"} {
		if _, err := exec.LookPath(path); err == nil {
			return path
		}
	}
	return "/bin/sh"
}

func (r *Runner) baseSpec(level env.Sandbox, command string) supervisor.Spec {
	limits := r.config.Limits
	return supervisor.Spec{
		Policy: sandbox.Policy{
			Level: level, Paths: slices.Clone(r.grants.Paths), Links: maps.Clone(r.grants.Links),
			Network: r.config.Grants.Network, Tasks: limits.Processes * tasksPerProcess,
		},
		Command: sandbox.Command{Args: []string{shell(), "-c", command}, Dir: "/"},
		Timeout: limits.Timeout, Processes: limits.Processes, Output: limits.Output,
	}
}

// specFor describes a command in a workspace, and makes the folders that it needs.
func (r *Runner) specFor(level env.Sandbox, workspace, command string) (supervisor.Spec, error) {
	return r.specIn(level, r.workspaceFolder(workspace), r.journal.Private(workspace), command)
}

// specIn is specFor with the workspace's folder, and the one that holds the home and temporary folders.
func (r *Runner) specIn(level env.Sandbox, folder, private, command string) (supervisor.Spec, error) {
	spec := r.baseSpec(level, command)
	spec.Command.Dir = folder
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return spec, err
	}
	if level == env.SandboxNone {
		spec.Command.Env = r.variables(os.Getenv("HOME"), os.TempDir())
		return spec, nil
	}
	home := sandbox.Path{Source: filepath.Join(private, "home"), Target: sandboxHome, Writable: true}
	temp := sandbox.Path{Source: filepath.Join(private, "tmp"), Target: "/tmp", Writable: true}
	if level == env.SandboxReduced {
		home.Target, temp.Target = home.Source, temp.Source
	}
	if _, err := os.Lstat(home.Source); errors.Is(err, fs.ErrNotExist) {
		if err := makeHome(home.Source); err != nil {
			return spec, err
		}
	}
	p := &spec.Policy
	if !slices.Contains(p.Paths, sandbox.Path{Source: temp.Target, Target: temp.Target, Writable: true}) {
		p.Paths = append(p.Paths, temp) // unless the machine's own /tmp is granted
	}
	p.Paths = append(p.Paths, home, sandbox.Path{Source: folder, Target: folder, Writable: true})
	slices.SortStableFunc(p.Paths, func(a, b sandbox.Path) int { return len(a.Target) - len(b.Target) })
	if given := r.config.Workspace; given != "" && given != folder {
		p.Links[given] = folder
	}
	spec.Command.Env = r.variables(home.Target, temp.Target)
	return spec, os.MkdirAll(temp.Source, 0o700)
}

func makeHome(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	// Exclusive, since a command that started meanwhile could have put a link there.
	file, err := os.OpenFile(filepath.Join(path, ".gitconfig"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(gitIdentity)
	return errors.Join(err, file.Close())
}

// variables is a command's whole environment. Nothing is inherited that is not named here.
func (r *Runner) variables(home, temp string) []string {
	values := map[string]string{
		"HOME": home, "TMPDIR": temp, "PATH": cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin"),
		"LANG": "C.UTF-8", "TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true",
		"GIT_CONFIG_NOSYSTEM": "1",
	}
	inherited := []string{"TZ", "USER", "JAVA_HOME", "VIRTUAL_ENV", "PYENV_VERSION"}
	for _, variable := range slices.Concat(inherited, r.grants.Env, r.config.Grants.Env) {
		name, value, set := strings.Cut(variable, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if set {
			values[name] = value
		}
	}
	list := make([]string, 0, len(values)+1)
	for name, value := range values {
		list = append(list, name+"="+value)
	}
	return list
}
