// Package envwire holds what environments must agree on: the runner's HTTP protocol, the form of
// ids, and when two sets of arguments are the same.
package envwire

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
)

// FolderHeader carries [env.Folder], for a host that puts several runners behind one address.
const FolderHeader = "perdure-folder"

// The runner's routes. Each answers with lines of JSON, one [Frame] a line.
const (
	PathInfo    = "/v1/info"
	PathDo      = "/v1/do"
	PathCancel  = "/v1/cancel"
	PathRelease = "/v1/release"
)

const (
	// Heartbeat is the longest that a runner stays silent while it works on a request.
	Heartbeat = 10 * time.Second
	// MaxRequest bounds the body of a request, in bytes.
	MaxRequest = 32 << 20
	// MaxFrame bounds a line of a response, in bytes.
	MaxFrame = 8 << 20
)

// Request is the body of [PathDo] and [PathCancel].
type Request struct {
	Op env.Op `json:"op"`
	// Offset is the [Frame.Offset] of the last output that the client has.
	Offset     int64 `json:"offset,omitempty"`
	PatienceMS int64 `json:"patience_ms,omitempty"`
}

// Frame is one line of a response. An empty one is a heartbeat.
type Frame struct {
	Output string `json:"output,omitempty"`
	// Offset is where to resume after Output.
	Offset int64 `json:"offset,omitempty"`
	// Done marks the last frame, which holds at most one of the fields below.
	Done   bool        `json:"done,omitempty"`
	Result *env.Result `json:"result,omitempty"`
	Info   *env.Info   `json:"info,omitempty"`
	Error  *Error      `json:"error,omitempty"`
}

// Error is an error on the wire.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

var codes = [...]struct {
	code string
	kind *error
}{
	{"unknown", &env.ErrUnknown},
	{"replaced", &env.ErrReplaced},
	{"busy", &env.ErrUnreachable},
	{"running", &env.ErrRunning},
	{"conflict", &env.ErrConflict},
	{"invalid", &ErrInvalid},
}

// Encode prepares err for the wire.
func Encode(err error) *Error {
	for _, c := range codes {
		if errors.Is(err, *c.kind) {
			return &Error{Code: c.code, Message: err.Error()}
		}
	}
	return &Error{Code: "failed", Message: err.Error()}
}

// Decode returns an error that matches the same sentinel as the one encoded.
func (e *Error) Decode() error {
	for _, c := range codes {
		if c.code == e.Code {
			return &codedError{*c.kind, e.Message}
		}
	}
	return errors.New(e.Message)
}

type codedError struct {
	kind    error
	message string
}

func (e *codedError) Error() string { return e.message }
func (e *codedError) Unwrap() error { return e.kind }

// Loopback reports whether a host name or address, without a port, means this machine.
func Loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
