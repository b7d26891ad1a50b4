package model

import "slices"

// History is the messages of a request. It only grows, so each is encoded for a provider once. The
// zero value is empty. It is not safe for concurrent use; copy it with [History.Clone].
type History struct {
	stored  [][]byte
	encoded *encoder // for the model that was asked last
}

// Append adds a message in the form that [Message.AppendJSON] gives, and keeps the bytes.
func (h *History) Append(stored []byte) { h.stored = append(h.stored, stored) }

// Add adds a message.
func (h *History) Add(m Message) { h.Append(m.AppendJSON(nil)) }

// Len is the number of messages.
func (h *History) Len() int { return len(h.stored) }

// Stored returns the stored form of message i.
func (h *History) Stored(i int) []byte { return h.stored[i] }

// Clone returns a history with the same messages that grows on its own. It copies nothing.
func (h *History) Clone() *History { return &History{stored: slices.Clip(h.stored)} }
