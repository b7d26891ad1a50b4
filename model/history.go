package model

// History is the messages of a request. It only grows, so each is encoded for a provider once. The
// zero value is empty. It is not safe for concurrent use.
type History struct {
	stored [][]byte
}

// Append adds a message in the form that [Message.AppendJSON] gives, and keeps the bytes.
func (h *History) Append(stored []byte) { h.stored = append(h.stored, stored) }

// Add adds a message.
func (h *History) Add(m Message) { h.Append(m.AppendJSON(nil)) }

// Len is the number of messages.
func (h *History) Len() int { return len(h.stored) }

// Stored returns the stored form of message i.
func (h *History) Stored(i int) []byte { return h.stored[i] }
