package model

import "encoding/json"

// Role says who a message is from.
type Role string

// The roles of a conversation. Instructions are part of the [Request], not a message.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	Tool      Role = "tool"
)

// Message is one message, in the form that is stored and that every provider is given.
type Message struct {
	Role Role `json:"role"`
	// CallID, Name and Failed belong to a tool's result.
	CallID string `json:"call_id,omitempty"`
	Name   string `json:"name,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Model is the PROVIDER/NAME that wrote an assistant message.
	Model string `json:"model,omitempty"`
	Calls []Call `json:"calls,omitempty"`
	// Reasoning is the readable part of the model's thinking.
	Reasoning string `json:"reasoning,omitempty"`
	// Opaque is what only that model understands, such as signed reasoning. It goes back to it
	// unchanged, and to no other.
	Opaque json.RawMessage `json:"opaque,omitempty"`
	// Details is data for the application, such as a diff. No model sees it.
	Details json.RawMessage `json:"details,omitempty"`
	Images  []Image         `json:"images,omitempty"`
	Text    string          `json:"text,omitempty"`
}

// Call is a model's request to run a tool.
type Call struct {
	// ID is not empty and is distinct within its message. It is no key: providers reuse ids.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is always a JSON object, so that the stored call cannot break a later request.
	Args json.RawMessage `json:"args"`
	// Invalid, if set, says why the call must not run: its arguments were cut off or were not a
	// JSON object. Args is then {}.
	Invalid string `json:"invalid,omitempty"`
}

// Image is a picture in a user's message or a tool's result.
type Image struct {
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// Tokens estimates the share of a context window that m takes.
func (m *Message) Tokens() int {
	const perMessage, perImage = 4, 1600
	n := len(m.Text) + max(len(m.Reasoning), len(m.Opaque)/4)
	for _, c := range m.Calls {
		n += len(c.Name) + len(c.Args)
	}
	return perMessage + n/4 + len(m.Images)*perImage
}
