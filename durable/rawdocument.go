package durable

import "encoding/json"

// RawDocument is a document as it is stored, for code that does not know its type.
type RawDocument struct {
	// Version is zero, and Value nil, if there is no such document.
	Version int             `json:"version"`
	Value   json.RawMessage `json:"value"`
}

// RawDocument returns the member at key of the scope's document of that name, without migrating
// it. Shared documents are in the space's own scope.
func (tx *Tx) RawDocument(name, key string) RawDocument {
	stored := document{&documentKind{name: name}, key}.storageKey(tx)
	if !plain(name, ".") {
		return RawDocument{}
	}
	tx.saveEdits()
	raw := tx.rawDocument(stored)
	if raw == nil {
		return RawDocument{}
	}
	version, _, value, err := splitDocument(raw)
	if err != nil {
		tx.Fail(err)
	}
	return RawDocument{version, append(json.RawMessage(nil), value...)}
}
