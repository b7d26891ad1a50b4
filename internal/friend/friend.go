// Package friend lets Perdure's own packages reach the parts of the durable engine that are not
// public API. It holds the key to durable.Internals, and the types that only those parts use.
package friend

import "encoding/json"

// Key cannot be made outside this module.
type Key struct{ _ struct{} }

// LogSpan selects the records of a scope's log from First to Last.
type LogSpan struct {
	Scope       string
	First, Last int64
	Reverse     bool
}

// RawDocument is a document as it is stored, for code that does not know its type.
type RawDocument struct {
	// Version is zero, and Value nil, if there is no such document.
	Version int             `json:"version"`
	Value   json.RawMessage `json:"value"`
}
