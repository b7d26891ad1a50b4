// Package codemode lets a model call its tools from a JavaScript script, so that only what the
// script prints enters the context. The script runs in the runner's sandbox.
package codemode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
)

const (
	// toolName is the name of the tool.
	toolName = "run_script"
	// maxCalls bounds the tool calls of one script.
	maxCalls = 5000

	stopTime = 2 * time.Second

	description = "Run JavaScript that calls your other tools, to loop over or filter results that you need not read yourself. " +
		"You get only what it prints with console.log or returns. The code is the body of an async function. " +
		"`await tools.NAME(args)` gives a tool's text, or its structured result if it has one, and throws if the tool fails. " +
		"Calls run one at a time. There are no imports, files, network or timers; the clock stands still; it may compute for 30 seconds."
)

type script struct {
	Code string `json:"code" jsonschema:"the script, such as: const text = await tools.read({path: 'a.txt'}); return text.length"`
}

// Extension returns the extension "code_mode", with the tool run_script.
func Extension() core.Extension {
	tool := core.NewTool(toolName, description, run).Safe()
	tool.Sequential = true // as the writes and edits in it are
	return core.Extension{Name: "code_mode", Tools: []core.Tool{tool}}
}

// run starts the script from its top each time. The calls that it made before give their stored results.
func run(ctx context.Context, call *core.Call, s script) (core.Result, error) {
	if ctx.Value(insideKey{}) != nil {
		return core.Result{}, errors.New("a script cannot run another")
	}
	space := call.Conversation().Space()
	now, err := core.Step(ctx, call, "clock", func() (int64, error) { return space.Engine().Now().UnixMilli(), nil })
	if err != nil {
		return core.Result{}, err
	}
	next := env.Script{Run: space.Engine().NewID(), Code: s.Code, Now: now, Seed: call.IdempotencyKey()}
	ended := false
	defer func() {
		if !ended { // so that a script that waits for days holds no process
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
			defer cancel()
			_, _ = space.Look(ctx, env.Script{Run: next.Run, Stop: true}) // the runner has its own timer
		}
	}()
	var output strings.Builder
	for {
		state, err := advance(ctx, call, next)
		if err != nil {
			return core.Result{}, err
		}
		output.WriteString(state.Output)
		call.Print(state.Output)
		switch {
		case state.Lost:
			return core.Result{}, call.Rerun()
		case state.Tool == "":
			ended = true
			return conclude(output.String(), state.Error, next.Step), nil
		case next.Step == maxCalls:
			return conclude(output.String(), fmt.Sprintf("a script may make at most %d calls", maxCalls), next.Step), nil
		}
		result, err := call.Invoke(context.WithValue(ctx, insideKey{}, true), state.Tool, state.Arguments)
		if err != nil {
			return core.Result{}, err
		}
		next = env.Script{Run: next.Run, Step: next.Step + 1, Value: valueOf(result), Failed: result.Failed}
	}
}

// insideKey marks the context of a script's calls.
type insideKey struct{}

func advance(ctx context.Context, call *core.Call, next env.Script) (state env.ScriptState, err error) {
	result, err := call.Look(ctx, next)
	switch {
	case err != nil:
		return state, err
	case result.Failed:
		return env.ScriptState{Error: result.Text}, nil
	}
	err = json.Unmarshal(result.Value, &state)
	return state, err
}

// valueOf is what a script gets for a result: the member "structured" of its details, or its text.
func valueOf(result core.Result) json.RawMessage {
	var details struct {
		Structured json.RawMessage `json:"structured"`
	}
	if !result.Failed && json.Unmarshal(result.Details, &details) == nil && details.Structured != nil {
		return details.Structured
	}
	if len(result.Images) > 0 {
		result.Text += "\n[an image was left out: call the tool yourself to see it]"
	}
	text, _ := json.Marshal(result.Text) // a string always encodes
	return text
}

func conclude(output, failure string, calls int) core.Result {
	result := core.Result{Failed: failure != "", Details: fmt.Appendf(nil, `{"calls":%d}`, calls)}
	if result.Failed {
		output += "The script failed: " + failure
		if calls > 0 {
			output += fmt.Sprintf("\nThe %d tool call(s) that it had made are not undone.", calls)
		}
	}
	result.Text = cmp.Or(strings.TrimSuffix(output, "\n"), "(the script printed and returned nothing)")
	return result
}
