package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/perdure/perdure/core"
)

// event is a [core.Update] on the wire: it holds only what the watcher has not been sent.
type event struct {
	Cursor  string       `json:"cursor,omitempty"`
	Reset   bool         `json:"reset,omitempty"`
	Entries []core.Entry `json:"entries,omitempty"`
	More    bool         `json:"more,omitempty"`
	// Info is a [core.ConversationInfo].
	Info json.RawMessage `json:"info,omitempty"`
	Live *liveDelta      `json:"live,omitempty"`
}

// liveDelta is what to add to the provisional output that is shown.
type liveDelta struct {
	// Reset says to drop that output first.
	Reset     bool   `json:"reset,omitempty"`
	Attempt   string `json:"attempt,omitempty"`
	Text      string `json:"text,omitempty"`
	Reasoning string `json:"reasoning,omitempty"`
	// Calls are the new ones and those with more output. An offset beyond what was sent before
	// means that output was skipped.
	Calls []core.LiveCall `json:"calls,omitempty"`
}

func (c *call) watchConversation() error {
	opts := core.WatchOptions{After: cmp.Or(c.req.Header["last-event-id"], c.query.Get("after"))}
	if err := number(c, "last", &opts.Last); err != nil {
		return err
	}
	events := c.events()
	var sent sentState
	for u, err := range c.conversation().Watch(c.ctx, opts) {
		if err != nil {
			return err
		}
		e, changed, err := sent.next(u)
		if err == nil && changed {
			err = events.send(e.Cursor, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sentState is what one connection has been sent.
type sentState struct {
	cursor string
	info   []byte
	live   core.Live
}

func (s *sentState) next(u core.Update) (e event, changed bool, err error) {
	e = event{Reset: u.Reset, Entries: u.Entries, More: u.More}
	// What an earlier connection left on the screen is not known.
	if e.Live = liveSince(s.live, u.Live); s.cursor == "" || u.Reset {
		e.Live, s.info = wholeLive(u.Live), nil
	}
	if u.Cursor != s.cursor || u.Reset {
		e.Cursor = u.Cursor
	}
	s.cursor, s.live = u.Cursor, u.Live
	if u.Info != nil {
		info, err := json.Marshal(u.Info)
		if err != nil {
			return e, false, err
		}
		if !bytes.Equal(info, s.info) {
			e.Info, s.info = info, info
		}
	}
	return e, e.Cursor != "" || e.Info != nil || e.Live != nil, nil
}

func wholeLive(l core.Live) *liveDelta {
	return &liveDelta{Reset: true, Attempt: l.Attempt, Text: l.Text, Reasoning: l.Reasoning, Calls: l.Calls}
}

// liveSince returns nil if nothing has changed.
func liveSince(old, now core.Live) *liveDelta {
	sameCall := func(a, b core.LiveCall) bool { return a.Key == b.Key && printed(a) <= printed(b) }
	// Text that has only grown shares its bytes with the old, so these comparisons are quick.
	text, textGrew := strings.CutPrefix(now.Text, old.Text)
	reasoning, reasoningGrew := strings.CutPrefix(now.Reasoning, old.Reasoning)
	if now.Attempt != old.Attempt || !textGrew || !reasoningGrew ||
		len(now.Calls) < len(old.Calls) || !slices.EqualFunc(old.Calls, now.Calls[:len(old.Calls)], sameCall) {
		return wholeLive(now)
	}
	var calls []core.LiveCall
	for i, call := range now.Calls {
		if i < len(old.Calls) {
			known := max(printed(old.Calls[i])-call.Offset, 0)
			if call.Output, call.Offset = call.Output[known:], call.Offset+known; call.Output == "" {
				continue
			}
		}
		calls = append(calls, call)
	}
	if text == "" && reasoning == "" && calls == nil {
		return nil
	}
	return &liveDelta{Text: text, Reasoning: reasoning, Calls: calls}
}

func printed(call core.LiveCall) int64 { return call.Offset + int64(len(call.Output)) }
