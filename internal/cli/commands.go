//go:build !wasip1

package cli

import "github.com/spf13/cobra"

// The groups of commands in the help. A [Program]'s own command may name one as its GroupID.
const (
	GroupWork   = "Work"
	GroupAnswer = "Answer a run"
	GroupKeep   = "Look after a space"
	GroupServe  = "Serve"
	GroupSetUp  = "Set up"
)

type commandGroup struct {
	title    string
	commands []func(*Invocation) *cobra.Command
}

func commandGroups() []commandGroup {
	group := func(title string, commands ...func(*Invocation) *cobra.Command) commandGroup {
		return commandGroup{title, commands}
	}
	return []commandGroup{
		group(GroupWork, runCommand, resumeCommand, workCommand),
		group(GroupServe, serveCommand, runnerCommand),
		group(GroupSetUp, versionCommand),
	}
}
