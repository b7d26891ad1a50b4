package core

import (
	"context"
	"errors"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
)

// Observer is told of runs, model requests and tool calls, for traces and metrics. It is given no
// message text, arguments or names that a user chose. It must be quick and safe for concurrent use.
type Observer interface {
	// Begin returns the context for the work, and a function to call when it has ended. A run can
	// outlive many processes, so it is reported whole when it ends, with its start in the past.
	Begin(ctx context.Context, span Span) (context.Context, func(SpanEnd))
}

// SpanKind says what a [Span] covers.
type SpanKind string

// The kinds of span.
const (
	SpanRun     SpanKind = "run"
	SpanRequest SpanKind = "request"
	SpanTool    SpanKind = "tool"
)

// Span is a piece of work.
type Span struct {
	Kind  SpanKind
	Start time.Time
	// Conversation is the conversation's id.
	Conversation string
	Run          durable.ID
	// Model is set for a request, and Tool and Call for a tool.
	Model, Tool, Call string
}

// SpanEnd is how a piece of work ended.
type SpanEnd struct {
	// Failure is empty, or a class of error such as "retry", "tool_error" or "cancelled".
	Failure string
	Spend   Spend
	Stop    model.Stop
	// Parked is true for a tool that will run again when its wait is over.
	Parked bool
}

func (s *Space) observe(ctx context.Context, span Span) (context.Context, func(SpanEnd)) {
	if s.cfg.Observer == nil {
		return ctx, func(SpanEnd) {}
	}
	if span.Start.IsZero() {
		span.Start = s.engine.Now()
	}
	return s.cfg.Observer.Begin(ctx, span)
}

func (s *Space) observeRun(span Span, status Status, total Spend) {
	_, end := s.observe(context.Background(), span)
	if status == Done {
		status = ""
	}
	end(SpanEnd{Failure: string(status), Spend: total})
}

func failureClass(err error) string {
	var failure *model.Error
	switch {
	case err == nil:
		return ""
	case errors.As(err, &failure):
		return string(failure.Kind)
	case errors.Is(err, context.Canceled):
		return string(Cancelled)
	default:
		return "error"
	}
}
