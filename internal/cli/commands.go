//go:build !wasip1

package cli

import "github.com/spf13/cobra"

// The groups of commands in the help. A [Program]'s own command may name one as its GroupID.
const (
	GroupWork   = "Work"
	GroupAnswer = "Answer a run"
	GroupAssist = "Remember and repeat"
	GroupKeep   = "Look after a space"
	GroupServe  = "Serve"
	GroupSetUp  = "Set up"
	// GroupWrite is there only for a program that puts a command in it.
	GroupWrite = "Write your own agent"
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
		group(GroupWork, runCommand, chatCommand, resumeCommand, statusCommand, logsCommand, abortCommand, workCommand),
		group(GroupAnswer, approveCommand, denyCommand, answerCommand, signalCommand),
		group(GroupAssist, searchCommand, scheduleCommand, memoryCommand, skillsCommand),
		group(GroupKeep, tasksCommand, forkCommand, compactCommand, resetCommand, deleteCommand, pruneCommand,
			exportCommand, importCommand, moveCommand, checkCommand),
		group(GroupServe, serveCommand, runnerCommand, acpCommand, tokenCommand),
		group(GroupSetUp, initCommand, trustCommand, mcpCommand, modelsCommand, doctorCommand, versionCommand),
	}
}
