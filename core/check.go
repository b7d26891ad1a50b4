package core

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage"
)

// Check verifies a space's store: all that [durable.Check] does, and that histories have no gaps,
// each call has one result in order, and queues, submissions, questions and forks agree. It returns
// a [*durable.Damage] that names what is wrong. It claims, writes and closes nothing, so nobody may
// be writing; for an open space there is [Space.Check].
func Check(ctx context.Context, store storage.Store) error {
	// The engine is never started and holds no goroutine, so there is nothing to close.
	c := &checker{engine: internals.New(ctx, store, durable.Options{Passive: true}), damage: &durable.Damage{}, ids: map[string]bool{}}
	c.queued = map[string]bool{}
	if err := durable.Check(ctx, store); err != nil && !errors.As(err, &c.damage) {
		return err
	}
	if m, err := internals.Move(ctx, c.engine); err != nil && !errors.Is(err, storage.ErrDamaged) {
		return err
	} else if m.State == movestate.Loading || m.State == movestate.Staged || m.State == movestate.Retired {
		return internals.DamageOrNil(c.damage) // no conversation can be read here
	}
	var err error
	for _, part := range []func() error{
		func() error { return checkEach(ctx, c, conversationDocs, c.conversation) },
		func() error { return checkEach(ctx, c, subagentDocs, c.conversation) },
		func() error { return checkEach(ctx, c, submissionDocs, c.submission) },
		func() error { return checkEach(ctx, c, questionDocs, c.question) },
		func() error { return checkEach(ctx, c, remainsDocs, c.remains) },
		func() error { return checkEach(ctx, c, holdDocs, c.hold) },
	} {
		if err = part(); err != nil {
			break
		}
	}
	if errors.Is(err, storage.ErrDamaged) || errors.Is(err, durable.ErrBlocked) {
		c.add("the check could not go on: %v", err)
	} else if err != nil {
		return err
	}
	return internals.DamageOrNil(c.damage)
}

// Check is the function [Check] for a space that is at work. Commits wait meanwhile.
func (s *Space) Check(ctx context.Context) error {
	return internals.HoldCommits(ctx, s.engine, func(store storage.Store) error { return Check(ctx, store) })
}

type checker struct {
	damage *durable.Damage
	engine *durable.Engine
	// ids are those of the conversations, and of the erased ones whose entries forks keep.
	ids map[string]bool
	// queued are the ids of the submissions that have a place in a queue.
	queued map[string]bool
}

func (c *checker) add(format string, args ...any) { internals.AddProblem(c.damage, format, args...) }

func checkEach[T any](ctx context.Context, c *checker, docs durable.Document[T], check func(context.Context, *durable.Tx, string, *T)) error {
	page := durable.Page{Limit: 64}
	for more := true; more; {
		if err := c.engine.View(ctx, func(tx *durable.Tx) error {
			items := docs.List(tx, page)
			more = len(items) == page.Limit
			for _, item := range items {
				if page.After = item.Key; tx.Err() == nil {
					check(ctx, tx, item.Key, &item.Value)
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) conversation(ctx context.Context, tx *durable.Tx, name string, rec *conversationRecord) {
	if rec.Name != name || rec.ID == "" || c.ids[rec.ID] {
		c.add("conversation %q has another's name or id", name)
		return
	}
	c.ids[rec.ID] = true
	queue := rec.queuedIDs(tx)
	for _, id := range queue {
		if sub, _ := submissionDocs.At(id).Get(tx); sub.Status != Queued || sub.Conversation != name {
			c.add("conversation %q queues the submission %s, which is not waiting for it", name, id)
		}
		c.queued[id] = true
	}
	if len(queue) != len(rec.Queue)+rec.Backlog.Length || len(queue) > 0 && len(rec.Queue) == 0 {
		c.add("conversation %q has lost count of its queue", name)
	}
	if len(rec.Queue) > 0 && rec.Run == "" {
		if holder, _ := ticketDocs.At(ticketKey(rec.Ticket)).Get(tx); holder != name {
			c.add("conversation %q has a queue, no run and no place in line", name)
		}
	}
	for _, task := range tx.In(rec.ID).Tasks(durable.TaskPage{}) {
		if task.Name == "core.run" && task.ID != rec.Run {
			c.add("conversation %q does not know of its run %s", name, task.ID)
		}
	}
	if sub, _ := submissionDocs.At(rec.Last).Get(tx); rec.Run != "" && sub.Run != rec.Run {
		c.add("the run of conversation %q answers no submission", name)
	}
	fork := rec.ID
	for above, a := range slices.Backward(rec.Ancestors) {
		if h, _ := holdDoc(a.ID, fork).Get(tx); h.Last != a.Last || h.Above < above || fork != rec.ID && !h.Forked {
			c.add("the fork %q has no hold on the entries that it inherited from %s", name, a.ID)
		}
		fork = a.ID
	}
	c.history(ctx, tx, rec)
}

// history reads the inherited entries too, since their first owner may be erased or pruned.
func (c *checker) history(ctx context.Context, tx *durable.Tx, rec *conversationRecord) {
	var open []model.Call
	next, boundary := rec.Pruned+1, rec.Boundary == 0
	for _, span := range rec.spans(1, math.MaxInt64) {
		for raw, err := range internals.ReadLog(ctx, c.engine, span) {
			if err != nil {
				tx.Fail(err)
				return
			}
			e, err := decodeEntry(raw)
			if head, malformed := skimEntry(raw); err != nil || malformed != nil || (head.message == nil) != (e.Message == nil) {
				c.add("conversation %q: entry %d cannot be read", rec.Name, next)
				return
			} else if e.Position != next {
				c.add("conversation %q: entry %d is missing", rec.Name, next)
				return
			}
			next++
			boundary = boundary || e.Position == rec.Boundary && (e.Kind == KindCompaction || e.Kind == KindReset)
			switch m := e.Message; {
			case m == nil:
			case e.Kind == KindTool && len(open) > 0 && open[0].ID == m.CallID:
				open = open[1:]
			case e.Kind == KindTool && (rec.Pruned == 0 || open != nil):
				c.add("conversation %q: entry %d is not the result of the call that is next", rec.Name, e.Position)
			case len(open) > 0:
				c.add("conversation %q: %d calls have no result before entry %d", rec.Name, len(open), e.Position)
				fallthrough
			case e.Kind != KindTool:
				open = append([]model.Call{}, m.Calls...)
			}
		}
	}
	if !boundary {
		c.add("conversation %q: entry %d should start its context", rec.Name, rec.Boundary)
	}
	if len(open) > 0 && rec.Run == "" {
		c.add("conversation %q: %d calls have no result, and no run will give them one", rec.Name, len(open))
	}
}

func (c *checker) submission(_ context.Context, tx *durable.Tx, id string, sub *submissionRecord) {
	rec, exists := conversationDoc(sub.Conversation).Get(tx)
	has := func(position int64, kind string) bool {
		head, _ := skimEntry(rec.rawEntry(tx, position)) // a missing entry has no kind
		return position <= rec.Pruned || string(head.kind) == kind
	}
	switch {
	case !strings.HasPrefix(id, submissionPrefix(sub.Conversation)):
		c.add("submission %s is not of the conversation that it names", id)
	case !exists && sub.Status != Failed: // one that the inbox refused may have none
		c.add("submission %s has no conversation", id)
	case sub.Status == Queued && (sub.Input == nil || !c.queued[id]):
		c.add("submission %s is queued, but its input or its place in the queue is gone", id)
	case sub.Status == Running && (sub.Run == "" || sub.Run != rec.Run):
		c.add("submission %s is running, but not in its conversation's run", id)
	case sub.Status != Queued && sub.Status != Running && !sub.Status.Ended():
		c.add("submission %s has the status %.20q", id, sub.Status)
	case !has(sub.Entry, KindUser) || !has(sub.Answer, KindAssistant) || sub.Status == Done && sub.Answer == 0:
		c.add("the message or the answer of submission %s is missing", id)
	}
}

func (c *checker) question(_ context.Context, tx *durable.Tx, id string, q *Question) {
	name := q.Conversation
	if q.Subagent != "" {
		name = q.Subagent
	}
	run, _, _ := strings.Cut(string(q.Call), "@")
	if rec, _ := conversationDoc(name).Get(tx); q.ID != id || rec.Run == "" || string(rec.Run) != run {
		c.add("no run waits for the answer to the question %s", id)
	}
}

func (c *checker) remains(_ context.Context, tx *durable.Tx, id string, _ *remains) {
	if last := lastInherited(tx, id); c.ids[id] || last == 0 || internals.LogEnd(tx.In(id)) > last {
		c.add("the erased conversation %s keeps entries that no fork needs", id)
	}
	c.ids[id] = true
}

func (c *checker) hold(_ context.Context, tx *durable.Tx, key string, h *hold) {
	from, id, _ := strings.Cut(key, "/")
	var needed bool
	if h.Name != "" {
		rec, _ := conversationDoc(h.Name).Get(tx)
		needed = rec.ID == id
	} else if left, _ := remainsDocs.At(id).Get(tx); left.Source == from {
		needed = furthestHold(tx, id, hold{Above: h.Above + 1}).Above > h.Above
	}
	if !needed || !c.ids[from] {
		c.add("the fork %s %q, or the conversation %s that it came from, is gone", id, h.Name, from)
	}
}
