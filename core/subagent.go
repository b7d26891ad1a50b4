package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
)

// Delegation is work for a subagent: a conversation of its own, with an empty context, that shares
// the workspace, the approval rules and the run's budget.
type Delegation struct {
	Input Input
	// Settings start from those of the calling conversation. A subagent never gets a tool that its
	// parent is denied.
	Settings Settings
	// Background returns at once. The subagent outlives an abort, and its outcome comes back to the
	// calling conversation as a follow-up message.
	Background bool
}

// Delegate starts a subagent, once however often the tool runs, and returns its answer, or
// [ErrParked] until it has one. In the background it returns the name of the subagent's conversation.
func (c *Call) Delegate(ctx context.Context, d Delegation) (string, error) {
	t, space := c.turn, c.turn.space
	parent := t.rec.root()
	if parent.Depth >= MaxSubagentDepth {
		return "", fmt.Errorf("%w: subagents may be nested at most %d deep; do the work yourself", ErrLimit, MaxSubagentDepth)
	}
	s, err := c.nextStep(ctx, "subagent")
	if err != nil {
		return "", err
	}
	child := space.Conversation(subagentPrefix + t.rec.ID + "-" + s.key)
	d.Input.RequestID = "task"
	if err := cmp.Or(space.prepareInput(child.name, &d.Input), space.checkSettings(&d.Settings)); err != nil {
		return "", err
	}
	sub := space.Submission(submissionID(child.name, d.Input.RequestID))
	begin := func(tx *durable.Tx) {
		rec := conversationDoc(child.name).Edit(tx)
		*rec = space.newConversation(tx, child.name)
		rec.Parent = &parentage{t.rec.Name, t.rec.ID, parent.Root, parent.RootID, parent.Depth + 1}
		latest, _ := conversationDoc(t.rec.Name).Get(tx) // a guest may have come since the turn began
		rec.Settings, rec.Isolated = t.inherit(d.Settings), latest.Isolated
		// A refusal undoes this commit, so the pool, which is also noted in memory, is made last.
		if err := space.admit(tx, child.name, &d.Input); err != nil {
			tx.Fail(err)
			return
		}
		if err := space.submit(tx, child, &d.Input, submissionRecord{Pool: t.sharePool(tx), Report: d.Background}); err != nil {
			tx.Fail(err)
		} else if !d.Background {
			sub.Notify(tx, t.ID)
			c.top.state.Subagents = append(c.top.state.Subagents, child.name)
		}
	}
	if d.Background {
		if !s.found {
			err = s.save(ctx, begin)
		}
		return child.name, err
	}
	if err := s.await(ctx, wait{Signal: settledSignal.For(sub.ID).Name(), Note: noteSubagent}, 0, begin); err != nil {
		return "", err
	}
	info, err := sub.Info(ctx)
	if err != nil {
		return "", engineError(err)
	}
	return info.outcome()
}

func (t *turn) inherit(s Settings) Settings {
	own := t.rec.Settings
	s.Model, s.Thinking = cmp.Or(s.Model, own.Model), cmp.Or(s.Thinking, own.Thinking)
	s.Instructions = cmp.Or(s.Instructions, own.Instructions)
	s.Folder, s.Approvals = own.Folder, own.Approvals
	if s.Extensions == nil {
		s.Extensions = own.Extensions
	} else {
		s.Extensions = slices.DeleteFunc(slices.Clone(s.Extensions), func(name string) bool {
			return !slices.ContainsFunc(t.profile.extensions, func(x Extension) bool { return x.Name == name })
		})
	}
	if s.Tools == nil {
		s.Tools = own.Tools
	} else if own.Tools != nil {
		wanted := s.Tools
		s.Tools = []string{}
		for _, tool := range t.profile.tools {
			if slices.ContainsFunc(wanted, func(pattern string) bool { return matches(pattern, tool.Name) }) {
				s.Tools = append(s.Tools, tool.Name)
			}
		}
	}
	return s
}

// report tells a background subagent's parent how it ended. The run that this starts draws on the
// same budget, so that agents cannot keep each other going for ever.
func (s *Space) report(tx *durable.Tx, id string, sub *submissionRecord) {
	const reportBytes = 32 << 10
	child, _ := conversationDoc(sub.Conversation).Get(tx)
	if parent, _ := conversationDoc(child.root().Name).Get(tx); parent.ID == "" || parent.ID != child.Parent.ID || sub.Status == Cancelled {
		return
	}
	info, _ := s.Submission(id).Get(tx) // it was settled just now
	text := fmt.Sprintf("The background subagent %s has ended (%s).\n\n%s", child.Name, info.Status, cmp.Or(info.Answer, info.Reason))
	for size := reportBytes; size >= 256; size /= 4 {
		in := &Input{Text: excerpt.Ends(text, size), RequestID: "report-" + id}
		if s.submit(tx, s.Conversation(child.Parent.Name), in, submissionRecord{Pool: sub.Pool}) == nil {
			return
		}
	}
	s.log.Warn("a subagent's parent could not take its report", "conversation", child.Parent.ID)
}
