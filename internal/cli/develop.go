//go:build !wasip1

package cli

import (
	"path/filepath"

	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/runner"
)

// Development is what the flags and the settings give to an agent that is being written.
type Development struct {
	// Project is the agent's folder, as an absolute path.
	Project string
	// State is a private folder that belongs to the project.
	State local.Home
	// Vars are the module's variables.
	Vars map[string]string
	// Runner is nil if PERDURE_RUNNER_URL names one. Otherwise the caller closes it.
	Runner *runner.Runner
	// Space is the flag --space.
	Space string
}

// Develop reads the settings of the agent in the folder project. Its tools act in --workspace, or
// else in a folder for each space under .perdure in the project.
func (inv *Invocation) Develop(project string) (d Development, err error) {
	if inv.url != "" || inv.Module != "" {
		return d, usage("this command builds and runs the agent itself, and takes no --url or --module")
	}
	workspace := inv.workspace
	inv.workspace = project
	if err := inv.load(); err != nil {
		return d, err
	}
	d = Development{Project: inv.dir, State: local.Home(inv.home.Path("dev", local.Digest(inv.dir))), Vars: inv.moduleVariables(), Space: inv.space}
	d.Vars["PERDURE_MODEL"] = inv.setting("PERDURE_MODEL")
	if inv.getenv("PERDURE_RUNNER_URL") != "" {
		return d, nil
	}
	config := runner.Config{Root: filepath.Join(d.Project, ".perdure"), Journal: d.State.Path("journal")}
	if workspace != "" {
		config.Root, inv.workspace, inv.admit = "", workspace, inv.keyGuard(false)
		if err := inv.findHome(); err != nil {
			return d, err
		}
	}
	d.Runner, err = inv.newRunner(config, "")
	return d, err
}

// Progress is standard error.
func (inv *Invocation) Progress() *screen.Screen { return inv.progress }

// Report prints value with --json, and otherwise the lines.
func (inv *Invocation) Report(value any, lines ...string) error { return inv.report(value, lines...) }
