package core

import (
	"context"

	"github.com/perdure/perdure/durable"
)

// snapshotDocs are in the scope of a conversation, and a fork keeps them.
var snapshotDocs = durable.NewDocument[snapshotRecord]("core.snapshot", 1)

type snapshotRecord struct {
	Text string `json:"text,omitempty"`
	// Boundary is where the context that it was taken for starts.
	Boundary int64 `json:"boundary,omitempty"`
	// Partial is set while a source could not be read.
	Partial bool `json:"partial,omitempty"`
	// Isolated is the conversation's state when it was taken.
	Isolated bool `json:"isolated,omitempty"`
}

// Snapshot keeps a section of the prompt the same for as long as the conversation's context lasts,
// across runs and restarts. It calls take when the conversation starts and after a compaction or
// reset, where a prompt cache is lost anyway. If take could not read all its sources, it is called
// again at the next run. A text from before the conversation was isolated is dropped. An empty text
// is not stored, and neither is one that did not change.
func (c *Conversation) Snapshot(ctx context.Context, name string, take func() (text string, complete bool, err error)) (string, error) {
	doc := snapshotDocs.At(name)
	var rec *conversationRecord
	var kept snapshotRecord
	var due, void bool
	err := c.space.engine.View(ctx, func(tx *durable.Tx) (err error) {
		if rec, err = c.read(tx); err == nil {
			var stored bool
			kept, stored = doc.Get(tx.In(rec.ID))
			if void = stored && kept.Isolated != rec.Isolated; void {
				kept.Text = ""
			}
			due = void || kept.Partial || (!stored || kept.Boundary != rec.Boundary) && !rec.replied(tx)
		}
		return err
	})
	if err != nil || !due {
		return kept.Text, err
	}
	text, complete, err := take()
	if !complete && kept.Text != "" {
		text = kept.Text
	}
	if err != nil || !void && text == kept.Text && complete != kept.Partial {
		return text, err
	}
	return text, c.space.engine.Update(ctx, func(tx *durable.Tx) error {
		if now, _ := conversationDoc(c.name).Get(tx); now.ID == rec.ID {
			doc.Set(tx.In(rec.ID), snapshotRecord{text, rec.Boundary, !complete, rec.Isolated})
		}
		return nil
	})
}

// replied reports whether the model has replied since the context started.
func (c *conversationRecord) replied(tx *durable.Tx) bool {
	const lookBack = 256 // so many entries without a reply are a context under way, too
	last := internals.LogEnd(tx.In(c.ID))
	for position := last; position > max(c.Boundary, c.Pruned); position-- {
		head, _ := skimEntry(c.rawEntry(tx, position)) // a damaged entry is the run's to report
		if string(head.kind) == KindAssistant || last-position == lookBack {
			return true
		}
	}
	return false
}
