package durable

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"
)

// marshal encodes v for the store, which takes only UTF-8. Raw JSON can bring other bytes with it.
func marshal(v any) ([]byte, error) {
	b, err := json.Marshal(v)
	if err == nil && !utf8.Valid(b) {
		b = bytes.ToValidUTF8(b, []byte("\uFFFD"))
	}
	return b, err
}

// encode is marshal for values of the application, whose failure marks the transaction.
func (tx *Tx) encode(v any) json.RawMessage {
	b, err := marshal(v)
	if err != nil {
		tx.Fail(err)
	}
	return b
}
