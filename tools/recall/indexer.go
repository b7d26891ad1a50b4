package recall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/internal/order"
)

const (
	// clockSlack allows for hosts whose clocks differ.
	clockSlack = time.Minute
	// Less new material than this is searched in memory and not stored: reading it again is cheaper.
	fewEntries       = 256
	fewConversations = 16
	// firstSave is how many conversations are read before the work is first stored. The number then
	// doubles, so that a host that can do little at a time still gets on.
	firstSave = 64
	// callBytes is how much of a call's arguments is indexed: its path or command, not a file's content.
	callBytes = 1024
)

var (
	errChanged = errors.New("the index has changed")
	// errEnough stops indexing, so that what there is can be searched.
	errEnough = errors.New("indexing is not finished")
)

// indexer brings the index up to date. What it has not stored is in its draft.
type indexer struct {
	space *core.Space
	index index
	draft draft
	// budget is how many more entries it may read.
	budget, saveAt int
}

// searchable is what is indexed of an entry. Results of tools are left out: they are most of a
// history's bytes, and can be had again from where they came.
func searchable(e core.Entry) string {
	if e.Message == nil || e.Kind != core.KindUser && e.Kind != core.KindAssistant {
		return ""
	}
	text := e.Message.Text
	for _, call := range e.Message.Calls {
		if call.Name != toolName {
			text += "\n[" + call.Name + "] " + strings.NewReplacer(`\\`, `\`, `\n`, " ", `\t`, " ").Replace(excerpt.Cut(string(call.Args), callBytes))
		}
	}
	return excerpt.Cut(text, maxTextBytes)
}

// stampOf changes whenever a conversation gains messages, and is zero while it may. The count of
// turns tells apart two runs within one millisecond.
func stampOf(conv *core.ConversationInfo) int64 {
	if conv.Status != core.Idle {
		return 0
	}
	stamp := conv.Updated.UnixMilli()
	for _, spend := range conv.Spend {
		stamp += spend.Turns
	}
	return stamp
}

func (x *indexer) catchUp(ctx context.Context) (err error) {
	engine := x.space.Engine()
	through := engine.Now().Add(-clockSlack).UnixMilli()
	if x.index, err = indexDoc.Read(ctx, engine); err != nil {
		return err
	}
	settled := 0 // the conversations that a later Through would save looking at
	for opts := (core.ConversationPage{Limit: core.MaxPage}); ; {
		page, err := x.space.Conversations(ctx, opts)
		if err != nil {
			return err
		}
		last := len(page) < opts.Limit
		if !last {
			opts.After = page[len(page)-1].Name
		}
		page = slices.DeleteFunc(page, func(c core.ConversationInfo) bool {
			return c.Status == core.Idle && c.Updated.UnixMilli() < x.index.Through
		})
		covered, err := x.coverage(ctx, page)
		for i := 0; i < len(page) && err == nil; i++ {
			if page[i].Status == core.Idle && page[i].Updated.UnixMilli() < through {
				settled++
			}
			err = x.complete(ctx, &page[i], covered[page[i].ID])
		}
		if err != nil {
			return err
		} else if last {
			break
		}
	}
	if d := &x.draft; len(d.postings) < shardPostings && d.Slots < fewEntries && len(d.spans) < fewConversations && settled < firstSave {
		return nil
	}
	if err := x.save(ctx, through); !errors.Is(err, errEnough) {
		return err
	}
	return nil // the draft holds the rest
}

// coverage returns the stored spans of each conversation.
func (x *indexer) coverage(ctx context.Context, convs []core.ConversationInfo) (map[string][]span, error) {
	members, covered := map[uint32]bool{}, map[string][]span{}
	for i := range convs {
		members[hash(convs[i].ID)] = true
	}
	for _, s := range x.index.Segments {
		if !s.hasMember(func(m uint32) bool { return members[m] }) {
			continue
		}
		spans, err := spanDocs.At(s.key()).Read(ctx, x.space.Engine())
		if err != nil {
			return nil, err
		} else if spans == nil {
			return nil, errChanged
		}
		for _, span := range spans {
			if members[hash(span.ID)] {
				covered[span.ID] = append(covered[span.ID], span)
			}
		}
	}
	return covered, nil
}

// complete reads what the spans leave out. What a fork inherited belongs to its source.
func (x *indexer) complete(ctx context.Context, conv *core.ConversationInfo, spans []span) error {
	order.By(spans, func(s *span) int64 { return s.From })
	next, stamp, current := conv.ForkedAt+1, stampOf(conv), false
	for _, s := range spans {
		if s.From > next {
			reached, err := x.read(ctx, conv, next, s.From)
			if err != nil {
				return err
			}
			x.draft.cover(conv, reached, s.From)
		}
		next, current = max(next, s.Last+1), current || stamp != 0 && s.Stamp == stamp
	}
	if !current {
		reached, err := x.read(ctx, conv, next, 0)
		if err != nil {
			return err
		} else if stamp != 0 {
			x.draft.cover(conv, reached, reached).Stamp = stamp
		}
	}
	if len(x.draft.spans) < x.saveAt && !x.draft.full() {
		return nil
	}
	x.saveAt = min(2*x.saveAt, segmentSpans)
	return x.save(ctx, x.index.Through)
}

// read adds the entries from next up to before, or all for zero, and returns where it got to.
func (x *indexer) read(ctx context.Context, conv *core.ConversationInfo, next, before int64) (int64, error) {
	const pageSize = 256
	for {
		if x.budget <= 0 {
			return next, cmp.Or(x.save(ctx, x.index.Through), errEnough)
		}
		entries, err := x.space.Conversation(conv.Name).Entries(ctx, core.EntryPage{After: next - 1, Before: before, Limit: pageSize})
		if errors.Is(err, core.ErrNotFound) {
			return next, errChanged
		} else if err != nil || len(entries) == 0 {
			return next, err
		}
		for _, e := range entries {
			if x.draft.full() {
				if err := x.save(ctx, x.index.Through); err != nil {
					return next, err
				}
			}
			x.draft.cover(conv, next, e.Position).Last++
			x.draft.add(searchable(e))
			next, x.budget = e.Position+1, x.budget-1
		}
	}
}

// save stores the draft in one commit, with the small segments that it replaces.
func (x *indexer) save(ctx context.Context, through int64) error {
	engine, d := x.space.Engine(), &x.draft
	var replaced []segment
	for n := len(x.index.Segments); n > 0 && len(d.spans) > 0 && d.absorbs(x.index.Segments[n-1]); n-- {
		if err := d.absorb(ctx, engine, x.index.Segments[n-1]); err != nil {
			return err
		}
		replaced, x.index.Segments = append(replaced, x.index.Segments[n-1]), x.index.Segments[:n-1]
	}
	next := index{x.index.Revision + 1, through, x.index.Segments}
	s, shards := d.encode(next.Revision)
	err := engine.Update(ctx, func(tx *durable.Tx) error {
		if stored, _ := indexDoc.Get(tx); stored.Revision != x.index.Revision {
			return errChanged
		}
		for _, old := range replaced {
			old.drop(tx)
		}
		if len(d.spans) > 0 {
			next.Segments = append(next.Segments, s)
			spanDocs.At(s.key()).Set(tx, d.spans)
		}
		for n, shard := range shards {
			if shard != nil {
				s.shard(n).Set(tx, shard)
			}
		}
		indexDoc.Set(tx, next)
		return nil
	})
	if err != nil && !errors.Is(err, errChanged) && ctx.Err() == nil {
		// A space that another process owns, or whose disk is full, can still be searched.
		return fmt.Errorf("%w: %w", errEnough, err)
	} else if err == nil {
		x.index, x.draft = next, draft{postings: d.postings[:0]}
	}
	return err
}
