package core

import (
	"context"
	"fmt"
	"time"

	"github.com/perdure/perdure/durable"
)

// PruneOptions say what [Space.Prune] drops.
type PruneOptions struct {
	// OlderThan is how long ago work must have ended.
	OlderThan time.Duration
	// History also drops what users wrote: conversations that have been idle that long, and older
	// entries that a compaction or reset has replaced.
	History bool
	// DryRun only counts.
	DryRun bool
}

// Pruned counts what was dropped, or would be.
type Pruned struct {
	Tasks         int   `json:"tasks"`
	Submissions   int   `json:"submissions"`
	Conversations int   `json:"conversations"`
	Entries       int64 `json:"entries"`
}

// Prune drops finished work by age: ended tasks, ended submissions, whose request ids can then be
// used again, and finished subagents. Nothing expires unless this is called.
func (s *Space) Prune(ctx context.Context, opts PruneOptions) (total Pruned, err error) {
	if opts.OlderThan < 0 {
		return total, fmt.Errorf("%w: the age must not be negative", ErrInvalid)
	}
	p := &pruning{Space: s, opts: opts, before: s.engine.Now().Add(-opts.OlderThan).UnixMilli() + 1}
	if total.Tasks, err = s.engine.PruneTasks(ctx, fromMillis(p.before), opts.DryRun); err != nil {
		return total, err
	}
	err = sweep(ctx, p, submissionDocs, &total, p.submission)
	if err == nil {
		err = sweep(ctx, p, subagentDocs, &total, p.conversation)
	}
	if err == nil && opts.History {
		err = sweep(ctx, p, conversationDocs, &total, p.conversation)
	}
	if err != nil || opts.DryRun {
		return total, err
	}
	// Once, since it rewrites a file; and even if nothing was dropped, to finish a prune that was cut short.
	return total, p.engine.Update(ctx, func(tx *durable.Tx) error {
		tx.Scrub()
		return nil
	})
}

type pruning struct {
	*Space
	opts   PruneOptions
	before int64
}

// sweep visits a collection a page to a commit, so that runs go on meanwhile.
func sweep[T any](ctx context.Context, p *pruning, docs durable.Document[T], total *Pruned, visit func(*durable.Tx, string, *T, *Pruned)) error {
	run := p.engine.Update
	if p.opts.DryRun {
		run = p.engine.View
	}
	page := durable.Page{Limit: 200}
	for more := true; more; {
		counted := *total
		if err := run(ctx, func(tx *durable.Tx) error {
			items := docs.List(tx, page)
			for _, item := range items {
				page.After = item.Key
				visit(tx, item.Key, &item.Value, &counted)
			}
			more = len(items) == page.Limit
			return nil
		}); err != nil {
			return err
		}
		*total = counted
	}
	return nil
}

// awaited is true for a subagent whose answer its parent's run may still read.
func awaited(tx *durable.Tx, name string) bool {
	rec, _ := conversationDoc(name).Get(tx)
	if rec.Parent == nil {
		return false
	}
	parent, _ := conversationDoc(rec.Parent.Name).Get(tx)
	return parent.Run != ""
}

func (p *pruning) submission(tx *durable.Tx, id string, sub *submissionRecord, n *Pruned) {
	if sub.Status.Ended() && sub.Ended < p.before && !awaited(tx, sub.Conversation) {
		if n.Submissions++; !p.opts.DryRun {
			submissionDocs.At(id).Delete(tx)
		}
	}
}

func (p *pruning) conversation(tx *durable.Tx, _ string, rec *conversationRecord, n *Pruned) {
	finished := !awaited(tx, rec.Name)
	for _, member := range family(tx, rec) {
		own := tx.In(member.ID)
		finished = finished && member.Updated < p.before && !member.Erasing && len(member.Queue) == 0 &&
			len(own.Tasks(durable.TaskPage{Limit: 1})) == 0 && member.entry(tx, internals.LogEnd(own)).Time.UnixMilli() < p.before
	}
	if finished {
		// Subagents are swept first, so each conversation is erased and counted on its own.
		if n.Conversations++; !p.opts.DryRun {
			p.erase(tx, rec)
		}
	} else if p.opts.History && !rec.Erasing {
		n.Entries += p.trim(tx, rec)
	}
}

// trim drops the old entries before the context, except those that a fork inherits.
func (p *pruning) trim(tx *durable.Tx, rec *conversationRecord) int64 {
	b, _ := rec.boundary(tx, rec.Boundary)
	// Entries are in order of time, so the last old one can be found by halving.
	low, high := rec.Pruned, min(b.From, rec.Boundary)-1
	for low < high {
		if middle := (low + high + 1) / 2; rec.entry(tx, middle).Time.UnixMilli() < p.before {
			low = middle
		} else {
			high = middle - 1
		}
	}
	if low > rec.Pruned && !p.opts.DryRun {
		dropPruned(tx.In(rec.ID), low)
		edited := conversationDoc(rec.Name).Edit(tx)
		edited.Pruned, edited.Title = low, ""
		extensions, _ := p.installed()
		for _, x := range extensions {
			if x.Hooks.OnPrune != nil {
				x.Hooks.OnPrune(tx.In(rec.ID), p.describe(tx, edited))
			}
		}
	}
	return low - rec.Pruned
}
