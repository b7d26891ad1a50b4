package core

import (
	"context"

	"github.com/perdure/perdure/model"
)

// window is the context of a conversation: the messages since its latest boundary, in the stored
// form. It takes only durable entries, so it is never ahead of the store.
type window struct {
	history  *model.History
	boundary int64
	next     int64 // the position to read next
	tokens   int   // an estimate
	// endsInReply is true if the last message is the assistant's.
	endsInReply bool
}

const summaryPreface = "The earlier part of this conversation was replaced by this summary.\n\n"

func (w *window) stale(rec *conversationRecord) bool {
	return w.history == nil || w.boundary != rec.Boundary
}

func (w *window) restart(position int64, b Boundary, kind string) {
	*w = window{history: &model.History{}, boundary: position, next: b.From}
	if b.Summary == "" {
		return
	}
	m := model.Message{Role: model.User, Text: b.Summary}
	if kind == KindCompaction {
		m.Text = summaryPreface + m.Text
	}
	w.history.Add(m)
	w.tokens = m.Tokens()
}

// take adds an entry if it is the next one. Otherwise catchUp finds it later.
func (w *window) take(raw []byte) error {
	head, err := skimEntry(raw)
	if err != nil || w.history == nil || head.position != w.next {
		return err
	}
	w.next++
	if head.message != nil {
		w.history.Append(head.message)
		w.tokens += head.tokens
		w.endsInReply = string(head.kind) == KindAssistant
	}
	return nil
}

func (w *window) catchUp(ctx context.Context, s *Space, rec *conversationRecord, last int64) error {
	if w.next > last {
		return nil
	}
	for raw, err := range s.rawEntries(ctx, rec, w.next, last, false) {
		if err == nil {
			err = w.take(raw)
		}
		if err != nil {
			return err
		}
	}
	if w.next <= last {
		return missingEntry(w.next)
	}
	return nil
}

// gauge is what providers have said about the size of a conversation's context.
type gauge struct {
	// Reported is the token count of the latest reply and its request, and Estimated ours for them.
	Reported  int `json:"reported,omitempty"`
	Estimated int `json:"estimated,omitempty"`
	// Window is the context window that an overflow named.
	Window int `json:"window,omitempty"`
}

// scale corrects an estimate for how this model counts this conversation.
func (g gauge) scale(estimate int) int {
	const mostTokensPerEstimate = 4
	if g.Reported <= g.Estimated || g.Estimated == 0 {
		return estimate
	}
	if estimate >= g.Estimated {
		// What was measured is known; only what came since is scaled.
		return g.Reported + int(float64(estimate-g.Estimated)*min(float64(g.Reported)/float64(g.Estimated), mostTokensPerEstimate))
	}
	return int(float64(estimate) * min(float64(g.Reported)/float64(g.Estimated), mostTokensPerEstimate))
}

func (g gauge) window(m model.Model) int {
	if size := m.Info().ContextWindow; g.Window == 0 || size < g.Window {
		return size
	}
	return g.Window
}
