package core

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"slices"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage"
)

// pageBytes ends a page of entries early, so that its memory is bounded.
const pageBytes = 4 << 20

// spans says whose logs hold the entries from first to last.
func (c *conversationRecord) spans(first, last int64) []friend.LogSpan {
	first = max(first, c.Pruned+1)
	var spans []friend.LogSpan
	for _, a := range append(slices.Clip(c.Ancestors), ancestor{c.ID, last}) {
		if end := min(a.Last, last); first <= end {
			spans = append(spans, friend.LogSpan{Scope: a.ID, First: first, Last: end})
			first = end + 1
		}
	}
	return spans
}

// rawEntry returns the stored entry at a position, or nil.
func (c *conversationRecord) rawEntry(tx *durable.Tx, position int64) []byte {
	if position <= c.Pruned {
		return nil
	}
	for _, a := range c.Ancestors {
		if position <= a.Last {
			return internals.LogRecord(tx.In(a.ID), position)
		}
	}
	return internals.LogRecord(tx.In(c.ID), position)
}

// entry returns the zero entry if there is none at that position.
func (c *conversationRecord) entry(tx *durable.Tx, position int64) Entry {
	raw := c.rawEntry(tx, position)
	if raw == nil {
		return Entry{}
	}
	e, err := decodeEntry(raw)
	if err != nil {
		tx.Fail(err)
	}
	return e
}

func (c *conversationRecord) boundary(tx *durable.Tx, position int64) (b Boundary, kind string) {
	if position == 0 {
		return Boundary{From: 1}, ""
	}
	e := c.entry(tx, position)
	if err := json.Unmarshal(e.Data, &b); err != nil {
		tx.Fail(fmt.Errorf("%w: entry %d should start the context: %w", storage.ErrDamaged, position, err))
	}
	return b, e.Kind
}

func (s *Space) rawEntries(ctx context.Context, rec *conversationRecord, first, last int64, reverse bool) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		spans := rec.spans(first, last)
		if reverse {
			slices.Reverse(spans)
		}
		for _, span := range spans {
			span.Reverse = reverse
			for raw, err := range internals.ReadLog(ctx, s.engine, span) {
				if !yield(raw, err) || err != nil {
					return
				}
			}
		}
	}
}

// page reads up to limit entries from one end of a range, and returns them oldest first.
func (s *Space) page(ctx context.Context, rec *conversationRecord, first, last int64, limit int, fromEnd bool) ([]Entry, error) {
	// Positions have no gaps, so the range can be cut to size before it is read.
	if first = max(first, rec.Pruned+1); fromEnd {
		first = max(first, last-int64(limit)+1)
	} else {
		last = min(last, first+int64(limit)-1)
	}
	var entries []Entry
	size := 0
	for raw, err := range s.rawEntries(ctx, rec, first, last, fromEnd) {
		if err != nil {
			return nil, err
		}
		e, err := decodeEntry(raw)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
		if size += len(raw); size > pageBytes {
			break
		}
	}
	if fromEnd {
		slices.Reverse(entries)
	}
	return entries, nil
}

// EntryPage selects entries by position.
type EntryPage struct {
	// After and Before, if not zero, are positions just outside the page.
	After, Before int64
	// Limit defaults to 100, and is at most [MaxPage]. A page of large entries may be shorter.
	Limit int
	// Latest takes the page from the end of the range.
	Latest bool
}

// Entries returns a page of the history, oldest first. Compaction and resets hide nothing here.
func (c *Conversation) Entries(ctx context.Context, page EntryPage) ([]Entry, error) {
	var rec *conversationRecord
	var last int64
	err := c.space.engine.View(ctx, func(tx *durable.Tx) (err error) {
		if rec, err = c.read(tx); err == nil {
			last = internals.LogEnd(tx.In(rec.ID))
		}
		return err
	})
	if err != nil || page.After >= last {
		return nil, err
	}
	if page.Before > 0 {
		last = min(last, page.Before-1)
	}
	return c.space.page(ctx, rec, page.After+1, last, pageLimit(page.Limit), page.Latest)
}

// All yields every entry after a position, oldest first, holding one page at a time.
func (c *Conversation) All(ctx context.Context, after int64) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for after := after; ; {
			entries, err := c.Entries(ctx, EntryPage{After: after, Limit: MaxPage})
			if err != nil {
				yield(Entry{}, err)
			}
			if len(entries) == 0 {
				return
			}
			for _, e := range entries {
				if after = e.Position; !yield(e, nil) {
					return
				}
			}
		}
	}
}

// openCalls returns the calls of the latest reply that have no result yet, and where they start.
func (c *conversationRecord) openCalls(tx *durable.Tx) (open []model.Call, index int) {
	for position := internals.LogEnd(tx.In(c.ID)); position > c.Pruned; position-- {
		raw := c.rawEntry(tx, position)
		head, err := skimEntry(raw)
		switch {
		case err != nil:
			tx.Fail(err)
			return nil, 0
		case string(head.kind) == KindTool:
			index++
		case string(head.kind) == KindAssistant:
			if m := c.entry(tx, position).Message; m != nil && index < len(m.Calls) {
				return m.Calls[index:], index
			}
			return nil, 0
		case head.message != nil:
			return nil, 0
		}
	}
	return nil, 0
}

// closeCalls gives each open call a result, so that every later request is well formed.
func (c *conversationRecord) closeCalls(tx *durable.Tx, result func(index int) Result) {
	open, first := c.openCalls(tx)
	for i, call := range open {
		appendMessage(tx.In(c.ID), KindTool, result(first+i).message(call), "")
	}
}

func missingEntry(position int64) error {
	return fmt.Errorf("%w: entry %d is missing", storage.ErrDamaged, position)
}
