//go:build !wasip1

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/screen"
)

// view shows a conversation's updates: a [screen.Transcript], or an [eventWriter].
type view interface {
	Show(core.Update)
	Clear()
}

func (inv *Invocation) newView(t screen.Transcript) view {
	if inv.json {
		return &eventWriter{}
	}
	return &t
}

// follower shows one submission until it has ended, or needs a person who is not there.
type follower struct {
	*Invocation
	client *client.Client
	view   view
	sub    core.SubmissionInfo
	// shown is the position of the last entry shown, and stopped that of the last [core.KindStop].
	shown, stopped int64
	asker
	interrupted    bool
	continuedAfter int64
}

// followed names a submission to follow.
type followed struct {
	id string
	// after is the last entry before a run that this command has continued, which has no message to start from.
	after int64
}

func (inv *Invocation) follow(ctx context.Context, c *client.Client, what followed, interrupt <-chan struct{}) (err error) {
	f := &follower{Invocation: inv, client: c, view: inv.newView(screen.Transcript{Screen: inv.progress}), asker: asker{screen: inv.progress}}
	if f.sub, err = c.Submission(ctx, what.id); err != nil {
		return err
	}
	f.continuedAfter = what.after
	if inv.json {
		if err := inv.report(event{Type: "accepted", Conversation: f.sub.Conversation, Submission: what.id}); err != nil {
			return err
		}
	}
	if f.sub.Status.Ended() {
		f.shown, _ = f.start()
		err = f.showRest(ctx)
	} else {
		err = f.watch(ctx, interrupt)
	}
	f.view.Clear()
	if err != nil {
		if ctx.Err() != nil && !f.interrupted && inv.url == "" {
			inv.progress.Note("The run is stored. Finish it with: %s", inv.hint("resume", f.sub.Conversation))
		}
		return err
	}
	return f.conclude()
}

// start returns the position after which the submission's entries lie, if that is known.
func (f *follower) start() (after int64, known bool) {
	if f.sub.Entry > 0 {
		return f.sub.Entry - 1, true
	}
	return f.continuedAfter, f.continuedAfter > 0
}

func (f *follower) watch(ctx context.Context, interrupt <-chan struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	info, err := f.client.Conversation(ctx, f.sub.Conversation)
	if err != nil {
		return err
	}
	if f.sub.Entry == 0 { // it may have started since, and then info counts some of its entries
		if f.sub, err = f.client.Submission(ctx, f.sub.ID); err != nil {
			return err
		}
	}
	f.shown = info.LastEntry
	if after, known := f.start(); known {
		f.shown = after
	} else if f.sub.Status == core.Queued && !f.json {
		f.progress.Note("Stored. It waits for the work that is under way to reach it.")
	}
	events := f.client.Watch(ctx, info.Name, core.WatchOptions{After: info.Cursor(f.shown)})
	var lines <-chan string
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-interrupt:
			interrupt, f.interrupted = nil, true
			if err := f.stop(ctx); err != nil {
				return err
			}
		case line, open := <-lines:
			if !open {
				f.sub.Questions = info.Questions
				return nil
			}
			if err := f.reply(ctx, f.client, line); err != nil {
				return err
			}
		case e := <-events:
			if e.Err != nil {
				return e.Err
			}
			f.show(e.Update)
			if e.Info == nil {
				continue
			}
			if info = *e.Info; info.Status != core.Running || info.Last == nil || info.Last.ID != f.sub.ID || info.Last.Status.Ended() {
				if err := f.refresh(ctx); err != nil || f.sub.Status.Ended() {
					return err
				}
			}
			switch {
			case f.interrupted:
			case isPaused(info) && len(info.Questions) == 0:
				return &exitError{exitNeedsPerson, fmt.Errorf("this space is a copy, whose unfinished work is paused; to go on: %s", f.hint("resume"))}
			case strings.HasPrefix(info.Reason, "blocked: "):
				return fmt.Errorf("the run is stored, but %s", info.Reason)
			case f.canAsk() && len(info.Questions) > 0:
				lines = typedLines()
				f.ask(info.Questions)
			case info.Status == core.Waiting && len(info.Questions) > 0:
				f.sub.Questions = info.Questions
				return nil
			default:
				lines = nil
				f.ask(nil)
			}
		}
	}
}

func (f *follower) canAsk() bool {
	return !f.json && screen.IsTerminal(os.Stdin) && screen.IsTerminal(os.Stderr)
}

func (f *follower) show(u core.Update) {
	for _, e := range u.Entries {
		if f.shown = e.Position; e.Kind == core.KindStop {
			f.stopped = e.Position
		}
	}
	f.view.Show(u)
}

// refresh reads the submission and, if it has ended, shows the entries that the watch has not reached.
func (f *follower) refresh(ctx context.Context) (err error) {
	if f.sub, err = f.client.Submission(ctx, f.sub.ID); err != nil || !f.sub.Status.Ended() {
		return err
	}
	return f.showRest(ctx)
}

// showRest shows what is left of a submission that has ended.
func (f *follower) showRest(ctx context.Context) error {
	if after, known := f.start(); !known || f.stopped > after || f.sub.AnswerEntry != 0 && f.shown >= f.sub.AnswerEntry {
		return nil
	}
	for e, err := range f.client.Entries(ctx, f.sub.Conversation, f.shown) {
		if err != nil {
			return err
		}
		if f.show(core.Update{Entries: []core.Entry{e}}); e.Position == f.sub.AnswerEntry || e.Kind == core.KindStop {
			break
		}
	}
	return nil
}

// stop withdraws a submission that has not started, so that the run before it goes on.
func (f *follower) stop(ctx context.Context) error {
	f.progress.Note("Stopping the run. Press Ctrl-C again to leave at once.")
	if err := f.client.Call(ctx, "DELETE", client.Path("submissions", f.sub.ID), nil, nil); !client.Is(err, "conflict") {
		return err
	}
	if sub, err := f.client.Submission(ctx, f.sub.ID); err != nil || sub.Status.Ended() {
		return err
	}
	return f.client.Abort(ctx, f.sub.Conversation)
}

func (f *follower) conclude() error {
	sub := f.sub
	if f.json {
		if err := f.report(resultOf(sub)); err != nil {
			return err
		}
	}
	switch {
	case sub.Status == core.Done && f.json:
		return nil
	case sub.Status == core.Done:
		_, err := fmt.Println(strings.Join(f.out.Markdown(sub.Answer), "\n"))
		return err
	case sub.Status == core.Cancelled && f.interrupted:
		return &exitError{exitInterrupted, fmt.Errorf("the run was aborted; to go on: %s", f.hint("resume", sub.Conversation))}
	case sub.Status.Ended():
		return fmt.Errorf("the run %s: %s", map[core.Status]string{core.Failed: "failed", core.Cancelled: "was cancelled"}[sub.Status], sub.Reason)
	}
	for _, q := range sub.Questions {
		f.progress.Print(f.progress.Question(q)...)
		f.progress.Note("  %s", f.howToAnswer(q))
	}
	return &exitError{exitNeedsPerson, errors.New("the run is stored, and waits for a person")}
}

func (inv *Invocation) howToAnswer(q core.Question) string {
	if q.Approval {
		return inv.hint("approve", q.ID) + "   or   " + inv.hint("deny", q.ID)
	}
	return inv.hint("answer", q.ID, "TEXT")
}
