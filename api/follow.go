package api

import (
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/core"
)

// follower tells one submission's run as a sequence that only grows, which is all that other
// protocols can carry. Text that is given up, as when a request is tried again, cannot be taken
// back there, so it ends as a passage of its own.
type follower struct {
	// text adds to a passage of the assistant's; first is true if it starts one.
	text func(delta string, first bool) error
	// entry follows the text of its message, if it has any.
	entry func(core.Entry) error
	// known, which may be nil, says that the caller has an entry's text already.
	known func(core.Entry) bool
	// asks is told what the conversation wants from a person, and may stop the following.
	asks func([]core.Question) (stop bool, err error)

	shown string // of the open passage
}

// follow returns the submission once it has ended, or as it stands if asks has stopped it.
func (f *follower) follow(c *call, sub *core.Submission) (core.SubmissionInfo, error) {
	cursor, err := f.awaitStart(c, sub)
	if err == nil && cursor != "" {
		err = f.tell(c, sub, cursor)
	}
	if err != nil {
		return core.SubmissionInfo{}, err
	}
	return sub.Info(c.ctx)
}

// awaitStart returns the cursor at the submission's message, or "" if there is no run to tell.
func (f *follower) awaitStart(c *call, sub *core.Submission) (string, error) {
	for questions, err := range sub.WatchQueued(c.ctx) {
		if err != nil {
			return "", err
		} else if len(questions) == 0 {
			continue
		}
		if stop, err := f.asks(questions); stop || err != nil {
			return "", err
		}
	}
	for u, err := range c.conversation().Watch(c.ctx, core.WatchOptions{Last: 1}) {
		if err != nil {
			return "", err
		} else if u.Info == nil {
			continue
		}
		info, err := sub.Info(c.ctx)
		if err != nil {
			return "", err
		} else if info.Entry == 0 && info.Status.Ended() {
			return "", nil
		} else if info.Entry == 0 { // it continues a run, with no message of its own
			return u.Cursor, nil
		} else if u.Info.ID != "" {
			return u.Info.Cursor(info.Entry), nil
		}
	}
	return "", nil
}

func (f *follower) offer(info *core.ConversationInfo) (stop bool, err error) {
	if info.Status != core.Waiting || len(info.Questions) == 0 {
		return false, nil
	}
	return f.asks(info.Questions)
}

func (f *follower) tell(c *call, sub *core.Submission, cursor string) error {
	for u, err := range c.conversation().Watch(c.ctx, core.WatchOptions{After: cursor}) {
		if err != nil {
			return err
		} else if u.Reset {
			return fmt.Errorf("%w: the run's history has been erased", core.ErrConflict)
		}
		over := u.Info != nil && (u.Info.Last == nil || u.Info.Last.ID != sub.ID || u.Info.Last.Status.Ended())
		// The update may reach into the runs that came after.
		var answer int64
		if over || u.More {
			info, err := sub.Info(c.ctx)
			if answer = info.AnswerEntry; err != nil {
				return err
			}
		}
		if i := slices.IndexFunc(u.Entries, func(e core.Entry) bool { return e.Position == answer || e.Kind == core.KindStop }); i >= 0 {
			u.Entries, over = u.Entries[:i+1], true
		}
		if err := f.tellEntries(u.Entries); err != nil || over {
			return err
		}
		// A new attempt may well begin with the same words, so it is held back while it does.
		if !strings.HasPrefix(f.shown, u.Live.Text) {
			if err := f.show(u.Live.Text); err != nil {
				return err
			}
		}
		if u.Info != nil {
			if stop, err := f.offer(u.Info); stop || err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *follower) tellEntries(entries []core.Entry) error {
	for _, e := range entries {
		if e.Kind == core.KindAssistant && e.Message != nil {
			if f.known == nil || !f.known(e) {
				if err := f.show(e.Message.Text); err != nil {
					return err
				}
			}
			f.shown = ""
		}
		if err := f.entry(e); err != nil {
			return err
		}
	}
	return nil
}

func (f *follower) show(text string) error {
	delta, grew := strings.CutPrefix(text, f.shown)
	first := !grew || f.shown == ""
	if f.shown = text; delta == "" {
		return nil
	}
	return f.text(delta, first)
}

// authorizeRun ends the lookup of a route that names its conversation in the body, and shows the run.
func (c *call) authorizeRun(conversation string) error {
	if err := c.authorizeIn(conversation); err != nil {
		return err
	}
	return c.may(Read)
}

func runFailure(info core.SubmissionInfo) *failure {
	if info.Status == core.Cancelled {
		return &failure{409, "run_cancelled", "the run was cancelled: " + info.Reason}
	}
	return &failure{502, "run_failed", "the run failed: " + info.Reason}
}
