package acp

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/model"
)

type session struct {
	Workspace
	conn    *conn
	id, dir string

	mu sync.Mutex
	// cancelled is not nil during a prompt, and gets a value when the editor cancels it.
	cancelled chan struct{}
}

// block is a piece of a prompt.
type block struct {
	Type, Text, Name, URI, MimeType string
	Data                            []byte
	Resource                        struct{ URI, Text string }
}

func inputOf(prompt []block) (in core.Input, err error) {
	var parts []string
	for _, b := range prompt {
		switch b.Type {
		case "text":
			parts = append(parts, b.Text)
		case "image":
			in.Images = append(in.Images, model.Image{MediaType: b.MimeType, Data: b.Data})
		case "resource_link":
			parts = append(parts, fmt.Sprintf("[%s](%s)", b.Name, b.URI))
		case "resource":
			parts = append(parts, fmt.Sprintf("<file uri=%q>\n%s\n</file>", b.Resource.URI, b.Resource.Text))
		default:
			return in, &rpcError{codeParams, fmt.Sprintf("a prompt cannot hold %q", b.Type)}
		}
	}
	in.Text = strings.Join(parts, "\n")
	return in, nil
}

func (s *session) replay(ctx context.Context) error {
	stream := &stream{session: s, inputs: true}
	for e, err := range s.Client.Entries(ctx, s.id, 0) {
		if client.Is(err, "not_found") {
			return &rpcError{codeNotFound, err.Error()}
		} else if err != nil {
			return err
		}
		stream.entry(e)
	}
	return nil
}

func (s *session) cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.cancelled <- struct{}{}:
	default:
	}
}

func (s *session) prompt(ctx context.Context, prompt []block) (work, error) {
	in, err := inputOf(prompt)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cancelled != nil {
		return nil, &rpcError{codeParams, "the session is answering another prompt"}
	}
	t := &turn{stream: stream{session: s}, cancelled: make(chan struct{}, 1), asked: map[string]bool{}, failed: make(chan error, 1)}
	s.cancelled = t.cancelled
	return func() (any, error) {
		reason, err := t.run(ctx, in)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.cancelled = nil
		return object{"stopReason": reason}, err
	}, nil
}

// turn is one prompt, until its run ends or asks a question in words.
type turn struct {
	stream
	cancelled chan struct{}
	asked     map[string]bool
	failed    chan error
}

// begin takes the prompt as the answer if the last turn ended with a question.
func (t *turn) begin(ctx context.Context, in core.Input) (submission string, watch core.WatchOptions, err error) {
	info, err := t.Client.Conversation(ctx, t.id)
	if err != nil && !client.Is(err, "not_found") {
		return "", watch, err
	}
	if info.ID != "" {
		watch.After = info.Cursor(info.LastEntry)
	}
	if info.Status != core.Idle && info.LastEntry > 0 {
		if err := t.recallCalls(ctx, info.LastEntry); err != nil {
			return "", watch, err
		}
	}
	for _, q := range info.Questions {
		if !q.Approval && info.Last != nil {
			return info.Last.ID, watch, t.Client.Answer(ctx, q.ID, core.Answer{Text: in.Text})
		}
	}
	submission, err = t.Submit(ctx, t.id, in)
	return submission, watch, err
}

// recallCalls finds the latest reply, whose calls are still to get their results.
func (t *turn) recallCalls(ctx context.Context, last int64) error {
	for e, err := range t.Client.Entries(ctx, t.id, max(last-4*core.MaxCallsPerTurn, 0)) {
		if err != nil {
			return err
		}
		if e.Kind == core.KindAssistant && e.Position <= last {
			t.reply, t.calls = e.Position, e.Message.Calls
		}
	}
	return nil
}

func (t *turn) run(ctx context.Context, in core.Input) (stopReason string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	submission, from, err := t.begin(ctx, in)
	if err != nil {
		return "", err
	}
	for events, stopping := t.Client.Watch(ctx, t.id, from), false; ; {
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case err := <-t.failed:
			return "", err
		case <-t.cancelled:
			if stopping, err = true, t.Client.Abort(ctx, t.id); err != nil {
				return "", err
			}
		case e := <-events:
			if e.Err != nil {
				return "", e.Err
			}
			if t.show(e.Update); e.Info == nil {
				continue
			}
			sub, err := t.Client.Submission(ctx, submission)
			if err != nil {
				return "", err
			}
			// The watch may be behind the submission, and its last updates must come before the answer.
			caughtUp := e.Info.Status == core.Idle || e.Info.Last == nil || e.Info.Last.ID != submission
			if sub.Status.Ended() && caughtUp && e.Info.LastEntry >= sub.AnswerEntry {
				return outcome(sub, stopping)
			}
			if !stopping && t.ask(ctx, e.Info) {
				return "end_turn", nil
			}
		}
	}
}

func outcome(sub core.SubmissionInfo, stopping bool) (string, error) {
	switch {
	case stopping || sub.Status == core.Cancelled:
		return "cancelled", nil
	case sub.Status == core.Done:
		return "end_turn", nil
	}
	return "", &rpcError{codeInternal, sub.Reason}
}

// ask asks permission for each new approval, and reports whether it has put a question in words.
func (t *turn) ask(ctx context.Context, info *core.ConversationInfo) bool {
	for _, q := range info.Questions {
		if q.Approval && !t.asked[q.ID] {
			t.asked[q.ID] = true
			go t.askPermission(ctx, q, t.describe(t.callID(q), model.Call{Name: q.Tool, Args: q.Args}))
		}
	}
	for _, q := range info.Questions {
		if q.Approval {
			return false
		}
	}
	if len(info.Questions) == 0 || info.Status != core.Waiting {
		return false
	}
	q := info.Questions[0]
	t.chunk("agent_message_chunk", strings.Join(append([]string{"\n" + q.Text}, q.Choices...), "\n- "))
	return true
}

func (t *turn) askPermission(ctx context.Context, q core.Question, call object) {
	var reply struct {
		Outcome struct{ Outcome, OptionID string }
	}
	err := t.conn.call(ctx, "session/request_permission", object{"sessionId": t.id, "toolCall": call, "options": []object{
		{"optionId": "allow", "name": "Allow", "kind": "allow_once"}, {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
	}}, &reply)
	if err == nil && reply.Outcome.Outcome != "selected" {
		t.cancel()
	} else if err == nil {
		err = t.Client.Answer(ctx, q.ID, core.Answer{Approve: reply.Outcome.OptionID == "allow"})
	}
	if err != nil && !client.Is(err, "conflict") { // somebody else answered first
		select {
		case t.failed <- err:
		default:
		}
	}
}
