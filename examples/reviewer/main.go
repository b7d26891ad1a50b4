// Command reviewer is a coding agent that must have its work read by a subagent, which has a fresh
// context and cannot change anything.
package main

import (
	"context"
	"fmt"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/tools"
)

var review = tools.Subagent("review", "Have a change reviewed. Name the files and what they should do.", core.Settings{
	Instructions: "You review code. Read the files, and list what is wrong.",
	Tools:        []string{"read", "grep", "find", "ls"},
})

const (
	reminder     = "Have your change reviewed before you finish."
	maxReminders = 2
)

// insist sends the agent back to work if it has changed a file since the last review. It fails the run
// of a model that takes no notice, which would otherwise go on until its budget is used up.
func insist(ctx context.Context, conv *core.Conversation, _ string) (again string, _ error) {
	entries, err := conv.Entries(ctx, core.EntryPage{Latest: true})
	ignored := 0
	for _, e := range entries {
		switch m := e.Message; {
		case m == nil || m.Failed:
		case e.Kind == core.KindNote && m.Text == reminder:
			ignored++
		case e.Kind == core.KindUser:
			ignored = 0
		case m.Name == "write", m.Name == "edit":
			again = reminder
		case m.Name == "review":
			again, ignored = "", 0
		}
	}
	if again != "" && ignored >= maxReminders {
		return "", fmt.Errorf("the change was not reviewed after %d reminders", ignored)
	}
	return again, err
}

var app = perdure.App(core.Agent{
	Extensions: []core.Extension{tools.Coding()},
	Tools:      []core.Tool{review},
	Hooks:      core.Hooks{BeforeEnd: insist},
})

func main() { app.Main() }
