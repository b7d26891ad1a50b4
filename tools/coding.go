// Package tools holds the stock tools. Each is written on the public API alone.
package tools

import (
	"context"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
)

// Coding is the shell and file tools: bash, read, write, edit, grep, find and ls. They act in the
// space's environment, where a command or file change happens once.
func Coding() core.Extension {
	return core.Extension{
		Name:  "coding",
		Tools: []core.Tool{Bash(), Read(), Write(), Edit(), Grep(), Find(), Ls()},
	}
}

// Bash runs a shell command.
func Bash() core.Tool {
	t := operation[env.Bash]("Run a shell command in the workspace and return its output. Long output is cut to its start and end.")
	t.Shell = true
	return t
}

// Read shows a text file or an image.
func Read() core.Tool {
	return operation[env.Read]("Read a text file, with line numbers, or look at an image.")
}

// Write creates or replaces a file.
func Write() core.Tool {
	t := operation[env.Write]("Create a file, or replace all of its content.")
	t.Sequential = true
	return t
}

// Edit replaces one piece of a file.
func Edit() core.Tool {
	t := operation[env.Edit]("Replace a text that occurs exactly once in a file.")
	t.Sequential = true
	return t
}

// Grep searches the content of files.
func Grep() core.Tool {
	return operation[env.Grep]("Search file contents with a regular expression. Files that git ignores are skipped.")
}

// Find lists the files that match a glob.
func Find() core.Tool {
	return operation[env.Find]("Find files by glob. Files that git ignores are skipped.")
}

// Ls lists a folder.
func Ls() core.Tool { return operation[env.Ls]("List a folder.") }

// operation makes a tool that is one operation of the environment, on the model's own arguments.
func operation[Args env.Args](description string) core.Tool {
	var args Args
	t := core.NewTool(args.Kind(), description, func(ctx context.Context, call *core.Call, args Args) (env.Result, error) {
		return call.Do(ctx, args)
	})
	t.Replay = core.Reattach
	return t
}
