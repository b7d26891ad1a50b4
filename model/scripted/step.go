package scripted

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/perdure/perdure/model"
)

// Step is one reply. The zero value is an empty answer.
type Step struct {
	// Reasoning and Text are streamed in that order, one delta a word.
	Reasoning, Text string
	// EchoLastResult makes the text that of the last tool result.
	EchoLastResult bool
	// Calls are made in parallel. Empty ids and arguments are filled in.
	Calls []model.Call
	// Opaque is stored with the reply, as signed reasoning would be.
	Opaque json.RawMessage
	// Stop is [model.StopEnd] if empty.
	Stop model.Stop
	// Usage is estimated from the request and the reply if zero.
	Usage model.Usage
	// Delay is a pause after each delta, and after each call.
	Delay time.Duration

	// Err, if set, ends the request after the text has been streamed. Unless it is a
	// [*model.Error], it is reported as a fatal one.
	Err error
	// Hang waits, after the text has been streamed, until the request is cancelled.
	Hang bool
	// Times, if positive, limits Err and Hang to the first so many plays of this step. That count is
	// the one thing a model remembers, so it starts again with a new model.
	Times int

	// Func, if set, chooses the step instead. As the last step, it also answers every later request.
	Func func(ctx context.Context, req Request) Step
}

// Say is a final answer.
func Say(text string) Step { return Step{Text: text} }

// Call is a call to one tool. args is JSON text, or a value to encode; it panics if that fails.
func Call(tool string, args any) Step {
	var encoded []byte
	switch args := args.(type) {
	case nil:
	case string:
		encoded = []byte(args)
	default:
		var err error
		if encoded, err = json.Marshal(args); err != nil {
			panic(fmt.Sprintf("scripted: the arguments for %s: %v", tool, err))
		}
	}
	return Step{Calls: []model.Call{{Name: tool, Args: encoded}}}
}

// Parallel is one reply with the text and calls of all the steps.
func Parallel(steps ...Step) Step {
	var all Step
	for _, s := range steps {
		all.Text += s.Text
		all.Calls = append(all.Calls, s.Calls...)
	}
	return all
}

// Echo is a final answer with the text of the last tool result.
func Echo() Step { return Step{EchoLastResult: true} }

// Fail is a request that fails every time.
func Fail(kind model.ErrorKind, message string) Step {
	return Step{Err: &model.Error{Kind: kind, Message: message}}
}

// Hang is a request that gets no answer until it is cancelled.
func Hang() Step { return Step{Hang: true} }

// Func is a step that f chooses from the request.
func Func(f func(ctx context.Context, req Request) Step) Step { return Step{Func: f} }

// AfterFailing is s, once its first n plays have ended in err.
func (s Step) AfterFailing(n int, err error) Step {
	s.Times, s.Err = n, err
	return s
}
