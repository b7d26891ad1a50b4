// Package mcpwire is a small client of the Model Context Protocol's tools, over Streamable HTTP or
// a pair of streams. It speaks the revisions that open with "initialize" (legacy) and the one that
// has no opening (modern).
package mcpwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

const (
	// MaxMessage bounds one message from a server, in bytes. It fits in one of the runner's frames.
	MaxMessage = 7 << 20

	modernVersion = "2026-07-28"
	legacyVersion = "2025-11-25"

	codeNoMethod = -32601
	// Only a modern server gives these three.
	codeBadHeader    = -32020
	codeNoCapability = -32021
	codeBadVersion   = -32022
)

var legacyVersions = [...]string{legacyVersion, "2025-06-18", "2025-03-26", "2024-11-05"}

var (
	// ErrCutOff marks a request that may have reached the server, and whose answer will not come.
	ErrCutOff   = errors.New("no answer came")
	errTooLarge = errors.New("the server's answer is over the limit of 7 MiB")
)

// message is any JSON-RPC message.
type message struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string {
	return fmt.Sprintf("the server answered with error %d: %.4000s", e.Code, e.Message)
}

// parse returns nil for what is no message, such as a line that a server logs in the wrong place.
func parse(data []byte) *message {
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("\ufffd"))
	}
	var m message
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &m) != nil || m.Method == "" && m.Result == nil && m.Error == nil {
		return nil
	}
	if string(m.ID) == "null" {
		m.ID = nil
	}
	return &m
}

func (m *message) answers(request *message) bool {
	return m != nil && m.Method == "" && bytes.Equal(m.ID, request.ID)
}

type object = map[string]any

func newMessage(id json.RawMessage, method string, params object) *message {
	return &message{JSONRPC: "2.0", ID: id, Method: method, Params: encode(params)}
}

// encode is for values made of strings, numbers and JSON that has been parsed before.
func encode(value any) json.RawMessage {
	data, _ := json.Marshal(value)
	return data
}
