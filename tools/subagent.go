package tools

import (
	"context"

	"github.com/perdure/perdure/core"
)

type delegation struct {
	Task       string `json:"task" jsonschema:"everything the subagent needs to know: it sees nothing of this conversation"`
	Background bool   `json:"background,omitempty" jsonschema:"go on without waiting; the outcome arrives later as a message"`
}

// Subagent is a tool that hands a task to an agent with a context of its own and these settings.
// It shares the workspace and the run's budget.
func Subagent(name, description string, settings core.Settings) core.Tool {
	return core.NewTool(name, description, func(ctx context.Context, call *core.Call, d delegation) (string, error) {
		answer, err := call.Delegate(ctx, core.Delegation{Input: core.Input{Text: d.Task}, Settings: settings, Background: d.Background})
		if err == nil && d.Background {
			answer = "Started the background subagent " + answer + ". Its outcome will arrive as a message."
		}
		return answer, err
	}).Safe()
}
