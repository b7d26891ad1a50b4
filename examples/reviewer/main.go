// Command reviewer is a coding agent that must have its work read by a subagent, which has a fresh
// context and cannot change anything.
package main

import (
	"context"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/tools"
)

var review = tools.Subagent("review", "Have a change reviewed. Name the files and what they should do.", core.Settings{
	Instructions: "You review code. Read the files, and list what is wrong.",
	Tools:        []string{"read", "grep", "find", "ls"},
})

// insist sends the agent back to work if it has changed a file since the last review.
func insist(ctx context.Context, conv *core.Conversation, _ string) (again string, _ error) {
	entries, err := conv.Entries(ctx, core.EntryPage{Latest: true})
	for _, e := range entries {
		switch m := e.Message; {
		case m == nil || m.Failed:
		case m.Name == "write", m.Name == "edit":
			again = "Have your change reviewed before you finish."
		case m.Name == "review":
			again = ""
		}
	}
	return again, err
}

var app = perdure.App(core.Agent{
	Extensions: []core.Extension{tools.Coding()},
	Tools:      []core.Tool{review},
	Hooks:      core.Hooks{BeforeEnd: insist},
})

func main() { app.Main() }
