//go:build !wasip1

package exttest

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

// Once sends a message under a fixed request id, so that it can be repeated, and waits for its answer.
func (r *Rig) Once(ctx context.Context, conversation, text string) error {
	sub, err := r.Conversation(conversation).Send(ctx, core.Input{Text: text, RequestID: "once"})
	if err == nil {
		_, err = sub.Wait(ctx)
	}
	return err
}

// Say returns the answer to a message.
func (r *Rig) Say(conversation, text string) string {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), time.Minute)
	defer cancel()
	answer, err := r.Conversation(conversation).Ask(ctx, text)
	require.NoError(r.T, err)
	return answer
}

// Prompt returns the system prompt that the conversation's next request has.
func (r *Rig) Prompt(conversation string) string {
	r.T.Helper()
	r.Say(conversation, "hello")
	return r.LastRequest().Instructions
}

// Pending waits until the submission has a question for a person, and returns it.
func (r *Rig) Pending(sub *core.Submission) core.Question {
	r.T.Helper()
	for info, err := range r.Submission(sub.ID).Watch(r.T.Context()) {
		require.NoError(r.T, err)
		if len(info.Questions) > 0 {
			return info.Questions[0]
		}
	}
	r.T.Fatal("the run ended without a question")
	return core.Question{}
}

// Start has the model take these steps in the conversation "main".
func (r *Rig) Start(steps ...scripted.Step) string {
	sub, err := r.Conversation("main").Send(r.T.Context(), core.Input{Text: scripted.Script(append(steps, scripted.Say("done"))...)})
	require.NoError(r.T, err)
	return sub.ID
}

// Finish waits for a submission's answer, and returns the last tool result before it.
func (r *Rig) Finish(id string) (last model.Message) {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), 2*time.Minute)
	defer cancel()
	_, err := r.Submission(id).Wait(ctx)
	require.NoError(r.T, err)
	for entry, err := range r.Conversation("main").All(ctx, 0) {
		require.NoError(r.T, err)
		if entry.Kind == core.KindTool {
			last = *entry.Message
		}
	}
	return last
}

// Use has the model make one call, and returns its result.
func (r *Rig) Use(tool string, args any) model.Message {
	r.T.Helper()
	return r.Finish(r.Start(scripted.Call(tool, args)))
}

// LastRequest is the latest that the model got.
func (r *Rig) LastRequest() scripted.Request {
	requests := r.Model.Requests()
	return requests[len(requests)-1]
}

// Eventually waits for a condition.
func (r *Rig) Eventually(what string, condition func() bool) {
	r.T.Helper()
	require.Eventually(r.T, condition, 2*time.Minute, 5*time.Millisecond, what)
}
