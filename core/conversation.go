package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
)

// Conversation is a handle on the conversation of one name. Making one costs nothing; the first
// message, or any other change, creates it.
type Conversation struct {
	space *Space
	name  string
	guest bool
}

// Conversation returns the handle for a name: any text of up to [MaxNameBytes].
func (s *Space) Conversation(name string) *Conversation { return &Conversation{space: s, name: name} }

// Name is the conversation's name.
func (c *Conversation) Name() string { return c.name }

// Space is the space that holds it.
func (c *Conversation) Space() *Space { return c.space }

func (c *Conversation) read(tx *durable.Tx) (*conversationRecord, error) {
	rec, ok := conversationDoc(c.name).Get(tx)
	if !ok {
		return nil, notFound("conversation", c.name)
	}
	return &rec, nil
}

// edit returns the record of a conversation that exists, for changing.
func (c *Conversation) edit(tx *durable.Tx) (*conversationRecord, error) {
	if _, err := c.read(tx); err != nil {
		return nil, err
	}
	return c.ensure(tx)
}

// ensure returns the record for changing, and creates the conversation if need be.
func (c *Conversation) ensure(tx *durable.Tx) (*conversationRecord, error) {
	if err := checkName("conversation name", c.name); err != nil {
		return nil, err
	}
	rec := conversationDoc(c.name).Edit(tx)
	switch {
	case rec.Erasing:
		return nil, fmt.Errorf("%w: it is being erased", ErrBusy)
	case rec.ID != "":
	case strings.HasPrefix(c.name, subagentPrefix):
		return nil, fmt.Errorf("%w: names that start with %q are kept for subagents", ErrInvalid, subagentPrefix)
	default:
		*rec = c.space.newConversation(tx, c.name)
	}
	if c.guest {
		isolate(tx, rec)
	}
	return rec, nil
}

func (s *Space) newConversation(tx *durable.Tx, name string) conversationRecord {
	now := tx.Now().UnixMilli()
	return conversationRecord{ID: s.engine.NewID(), Name: name, Created: now, Updated: now, Settings: Settings{Folder: s.cfg.Folder}}
}

// Update stores entries, documents and tasks of this conversation in one commit. See
// [durable.Engine.Update]. Tasks created here end when the conversation is aborted, unless they are
// background tasks.
func (c *Conversation) Update(ctx context.Context, fn func(tx *durable.Tx) error) error {
	return c.space.engine.Update(ctx, func(tx *durable.Tx) error {
		rec, err := c.ensure(tx)
		if err != nil {
			return err
		}
		return fn(tx.In(rec.ID))
	})
}

// View reads in this conversation's scope, which is empty if the conversation does not exist.
func (c *Conversation) View(ctx context.Context, fn func(tx *durable.Tx) error) error {
	return c.space.engine.View(ctx, func(tx *durable.Tx) error {
		// A watcher that fn starts tracks only later reads, so the record is read on both sides.
		defer conversationDoc(c.name).Get(tx)
		if rec, err := c.read(tx); err == nil {
			return fn(tx.In(rec.ID))
		}
		return fn(tx.In("-"))
	})
}

// Configure replaces the conversation's settings.
func (c *Conversation) Configure(ctx context.Context, settings Settings) error {
	if err := c.space.checkSettings(&settings); err != nil {
		return err
	}
	return c.space.engine.Update(ctx, func(tx *durable.Tx) error {
		rec, err := c.ensure(tx)
		if err == nil {
			if rec.Settings.Model != settings.Model {
				rec.Gauge = gauge{}
			}
			settings.Folder = cmp.Or(settings.Folder, rec.Settings.Folder)
			rec.Settings = settings
		}
		return err
	})
}

func (s *Space) checkSettings(settings *Settings) error {
	const maxInstructions, maxNames = 1 << 20, 1000
	levels := []model.Thinking{"", model.ThinkingOff, model.ThinkingLow, model.ThinkingMedium, model.ThinkingHigh}
	if !slices.Contains(levels, settings.Thinking) {
		return fmt.Errorf("%w: thinking is off, low, medium or high, not %.40q", ErrInvalid, settings.Thinking)
	}
	if len(settings.Instructions) > maxInstructions || len(settings.Tools) > maxNames || len(settings.Extensions) > maxNames || len(settings.Approvals) > maxNames {
		return fmt.Errorf("%w: settings may have 1 MiB of instructions, and %d tools, extensions or rules", ErrLimit, maxNames)
	}
	if err := cmp.Or(checkRules(settings.Approvals), checkName("folder", cmp.Or(settings.Folder, "-"))); err != nil {
		return err
	}
	for _, name := range settings.Tools {
		if err := checkName("tool name", name); err != nil {
			return err
		}
	}
	extensions, _ := s.installed()
	for _, name := range settings.Extensions {
		if !slices.ContainsFunc(extensions[1:], func(x Extension) bool { return x.Name == name }) {
			return fmt.Errorf("%w: there is no extension %.80q", ErrInvalid, name)
		}
	}
	if settings.Model != "" {
		if _, err := s.Model(settings.Model); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
	}
	return nil
}

// Abort stops the run, its commands and foreground subagents, and cancels the queued submissions.
// It returns once that is stored; the submission ends when they have stopped.
func (c *Conversation) Abort(ctx context.Context) error {
	return c.space.perform(ctx, command{Op: opAbort, Conversation: c.name})
}

func (s *Space) abort(tx *durable.Tx, rec *conversationRecord, reason string, background bool) {
	for _, q := range rec.takeOut(tx, func(queued) bool { return true }) {
		s.settle(tx, q.ID, Cancelled, reason, 0)
	}
	s.abortSubagentsOf(tx, rec.Run)
	internals.AbortScope(tx.In(rec.ID), reason, background)
}

// AbortTask is [durable.Tx.Abort], which for a run also stops its foreground subagents in the same commit.
func (s *Space) AbortTask(ctx context.Context, id durable.ID, reason string) error {
	return s.engine.Update(ctx, func(tx *durable.Tx) error {
		s.abortSubagentsOf(tx, id)
		tx.Abort(id, reason)
		return nil
	})
}

// abortSubagentsOf does at once what a run's cleanup would do later: after a kill, they could go on before it does.
func (s *Space) abortSubagentsOf(tx *durable.Tx, run durable.ID) {
	if task, live := tx.Task(run); live && task.Ending == "" {
		if phase, ok := runTask.Checkpoint(tx, run).(*callsPhase); ok {
			s.abortSubagents(tx, subagentsOf(phase.Calls))
		}
	}
}

// Reset makes the model forget the conversation so far. Its history stays readable.
func (c *Conversation) Reset(ctx context.Context) error { return c.Handoff(ctx, "") }

// Handoff is a [Conversation.Reset] after which the context starts with a note. A tool hands off
// in the middle of a run with [Result.Handoff].
func (c *Conversation) Handoff(ctx context.Context, note string) error {
	if err := c.space.checkInput(&Input{Text: note + " "}); err != nil {
		return err
	}
	return c.space.update(ctx, func(tx *durable.Tx) error {
		rec, err := c.edit(tx)
		if err != nil {
			return err
		}
		if c.space.running(tx, rec) {
			return ErrBusy
		}
		appendBoundary(tx.In(rec.ID), rec, KindReset, Boundary{Summary: note})
		return nil
	})
}
