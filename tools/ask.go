package tools

import (
	"context"

	"github.com/perdure/perdure/core"
)

type question struct {
	Question string   `json:"question" jsonschema:"what you need to know, in full: the user may read it days later"`
	Choices  []string `json:"choices,omitempty" jsonschema:"suggested answers"`
}

// AskUser lets the model put a question to a person. The run waits for the answer, holding nothing.
func AskUser() core.Tool {
	return core.NewTool("ask_user", "Ask the user a question and wait for the answer. Use it only when you cannot go on without one.",
		func(ctx context.Context, call *core.Call, q question) (string, error) {
			return call.Ask(ctx, q.Question, q.Choices...)
		}).Safe()
}
