package durable

import (
	"encoding/json"

	"github.com/perdure/perdure/internal/friend"
)

// untypedDocument returns the member at key of the scope's document of that name, without migrating
// it. Shared documents are in the space's own scope.
func (tx *Tx) untypedDocument(name, key string) friend.RawDocument {
	stored := document{&documentKind{name: name}, key}.storageKey(tx)
	if !plain(name, ".") {
		return friend.RawDocument{}
	}
	tx.saveEdits()
	raw := tx.rawDocument(stored)
	if raw == nil {
		return friend.RawDocument{}
	}
	version, _, value, err := splitDocument(raw)
	if err != nil {
		tx.Fail(err)
	}
	return friend.RawDocument{Version: version, Value: append(json.RawMessage(nil), value...)}
}
