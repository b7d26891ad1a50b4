// Package model holds messages and the wire formats of model providers.
package model

import (
	"context"
	"encoding/json"
	"time"
)

// Model answers requests. Applications may implement it.
type Model interface {
	Info() Info
	// Stream sends one request with the context's HTTP client, and passes text to onDelta, which
	// may be nil, as it arrives. Retrying is left to the caller. Unless ctx ended, a failure is
	// an [*Error].
	Stream(ctx context.Context, req *Request, onDelta func(Delta)) (*Reply, error)
}

// Info describes a model.
type Info struct {
	// ID is PROVIDER/NAME.
	ID string
	// ContextWindow is in tokens, and is positive.
	ContextWindow int
	// Price is nil if unknown.
	Price *Price
}

// Price is in US dollars per million tokens.
type Price struct {
	Input, Output, CacheRead, CacheWrite float64
	// Long, if set, applies instead to a request of more than LongAbove input tokens.
	Long      *Price
	LongAbove int64
}

// Cost is the price in US dollars of one request that used u.
func (p *Price) Cost(u Usage) float64 {
	if p.Long != nil && u.Input > p.LongAbove {
		return p.Long.Cost(u)
	}
	fresh := max(0, u.Input-u.CacheRead-u.CacheWrite)
	return (float64(fresh)*p.Input + float64(u.Output)*p.Output +
		float64(u.CacheRead)*p.CacheRead + float64(u.CacheWrite)*p.CacheWrite) / 1e6
}

// Thinking is how hard a model should reason. The empty level leaves it to the provider.
type Thinking string

// The levels of thinking.
const (
	ThinkingOff    Thinking = "off"
	ThinkingLow    Thinking = "low"
	ThinkingMedium Thinking = "medium"
	ThinkingHigh   Thinking = "high"
)

// ToolSpec tells a model about a tool.
type ToolSpec struct {
	Name        string
	Description string
	Schema      json.RawMessage
}

// Request asks for one reply.
type Request struct {
	Instructions string
	Tools        []ToolSpec
	History      *History
	Thinking     Thinking
	// MaxTokens bounds the reply; zero leaves it to the provider.
	MaxTokens int
	// ForceTool names a tool that the model must call.
	ForceTool string
	// AnswerSchema, if set, is the JSON Schema that a final answer must follow.
	AnswerSchema json.RawMessage
	// CacheKey is the same for requests that share a prefix.
	CacheKey string
}

// Delta is a piece of a reply in progress.
type Delta struct{ Text, Reasoning string }

// Reply is a complete reply.
type Reply struct {
	Message Message
	// Usage is zero if the server reported none.
	Usage Usage
	Stop  Stop
}

// Stop says why a reply ended.
type Stop string

// The ways a reply ends. Calls run because they are present, whatever the provider calls the end.
const (
	StopEnd     Stop = "end"
	StopLength  Stop = "length"  // cut off by the token limit; every call is marked invalid
	StopRefusal Stop = "refusal" // refused or filtered; every call is marked invalid
	StopPause   Stop = "pause"   // the provider wants to be asked to go on
)

// Usage counts tokens. Input includes those read from and written to the cache.
type Usage struct {
	Input      int64 `json:"input,omitempty"`
	Output     int64 `json:"output,omitempty"`
	CacheRead  int64 `json:"cache_read,omitempty"`
	CacheWrite int64 `json:"cache_write,omitempty"`
}

// ErrorKind says what to do about a failed request.
type ErrorKind string

// The kinds of failure.
const (
	Retry    ErrorKind = "retry"    // send it again later
	Overflow ErrorKind = "overflow" // shrink the context first
	Fatal    ErrorKind = "fatal"    // stop and report
)

// Error is a failed request. It never holds a key.
type Error struct {
	Kind ErrorKind
	// Status is the HTTP status, or zero if there was no response.
	Status  int
	Message string
	// RetryAfter is the wait that the provider asked for, if any.
	RetryAfter time.Duration
	// Window is the context window that an overflow named, if any.
	Window int
	// Usage is what the failed request is known to have used.
	Usage Usage
}

// Error returns the message.
func (e *Error) Error() string { return e.Message }
