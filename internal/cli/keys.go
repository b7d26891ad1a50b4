//go:build !wasip1

package cli

import (
	"slices"
	"sync"
)

// keyGuard returns a check that a workspace holds none of the keys of the settings as they are now.
// Every runner of the command line passes it before it acts. A folder that has passed is not searched again.
// An agent other than the stock one may read any variable of the files in effect.
func (inv *Invocation) keyGuard(stock bool) func(workspace string) error {
	config, home, used := inv.config, inv.home, inv.moduleVars
	if !stock {
		used = slices.Concat(used, config.Mentioned)
	}
	var passed sync.Map
	return func(workspace string) error {
		if _, ok := passed.Load(workspace); ok {
			return nil
		}
		err := config.CheckWorkspace(home, workspace, used)
		if err == nil {
			passed.Store(workspace, true)
		}
		return err
	}
}

// checkKeys stops a command at its start, if its agent would work beside a key.
func (inv *Invocation) checkKeys() error {
	agent, err := inv.agent()
	if err != nil || inv.getenv("PERDURE_RUNNER_URL") != "" || !usesWorkspace(agent) {
		return err
	}
	return inv.admit(inv.dir)
}
