// Package telemetry reports a space's runs, model requests and tool calls to OpenTelemetry, in the
// GenAI semantic conventions. It records no message text, arguments or conversation names.
//
// A Wasm module contains it only if the application imports it.
package telemetry

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/perdure/perdure/core"
)

const scope = "github.com/perdure/perdure"

type observer struct {
	tracer   trace.Tracer
	duration metric.Float64Histogram
	tokens   metric.Int64Histogram
}

// New returns an observer that makes spans and the two GenAI client metrics.
func New(traces trace.TracerProvider, metrics metric.MeterProvider) (core.Observer, error) {
	meter := metrics.Meter(scope)
	duration, durationErr := meter.Float64Histogram("gen_ai.client.operation.duration", metric.WithUnit("s"),
		metric.WithExplicitBucketBoundaries(powers(0.01, 2)...))
	tokens, tokensErr := meter.Int64Histogram("gen_ai.client.token.usage", metric.WithUnit("{token}"),
		metric.WithExplicitBucketBoundaries(powers(1, 4)...))
	return &observer{traces.Tracer(scope), duration, tokens}, errors.Join(durationErr, tokensErr)
}

func powers(first, factor float64) (bounds []float64) {
	for ; len(bounds) < 14; first *= factor {
		bounds = append(bounds, first)
	}
	return bounds
}

// describe returns the attributes that are few enough in value to label a metric.
func describe(span core.Span) (name string, kind trace.SpanKind, labels []attribute.KeyValue) {
	operation, subject, kind := "invoke_agent", "", trace.SpanKindInternal
	switch span.Kind {
	case core.SpanRequest:
		provider, model, _ := strings.Cut(span.Model, "/")
		operation, subject, kind = "chat", model, trace.SpanKindClient
		labels = append(labels, attribute.String("gen_ai.provider.name", provider), attribute.String("gen_ai.request.model", model))
	case core.SpanTool:
		operation, subject = "execute_tool", span.Tool
		labels = append(labels, attribute.String("gen_ai.tool.name", span.Tool))
	}
	return strings.TrimSpace(operation + " " + subject), kind, append(labels, attribute.String("gen_ai.operation.name", operation))
}

func (o *observer) Begin(ctx context.Context, work core.Span) (context.Context, func(core.SpanEnd)) {
	name, kind, labels := describe(work)
	ctx, span := o.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithTimestamp(work.Start), trace.WithAttributes(labels...))
	span.SetAttributes(attribute.String("gen_ai.conversation.id", work.Conversation), attribute.String("perdure.run.id", string(work.Run)))
	if work.Call != "" {
		span.SetAttributes(attribute.String("gen_ai.tool.call.id", work.Call))
	}
	return ctx, func(end core.SpanEnd) {
		defer span.End()
		if end.Failure != "" {
			labels = append(labels, attribute.String("error.type", end.Failure))
			span.SetAttributes(labels...)
			span.SetStatus(codes.Error, end.Failure)
		}
		if end.Parked {
			span.SetAttributes(attribute.Bool("perdure.tool.parked", true))
		}
		if end.Stop != "" {
			span.SetAttributes(attribute.StringSlice("gen_ai.response.finish_reasons", []string{string(end.Stop)}))
		}
		if end.Spend.Turns > 0 {
			span.SetAttributes(
				attribute.Int64("gen_ai.usage.input_tokens", end.Spend.Input),
				attribute.Int64("gen_ai.usage.output_tokens", end.Spend.Output),
				attribute.Int64("gen_ai.usage.cache_read.input_tokens", end.Spend.CacheRead),
				attribute.Int64("gen_ai.usage.cache_creation.input_tokens", end.Spend.CacheWrite),
			)
		}
		if work.Kind == core.SpanRequest {
			o.measure(ctx, time.Since(work.Start), end, metric.WithAttributes(labels...))
		}
	}
}

func (o *observer) measure(ctx context.Context, took time.Duration, end core.SpanEnd, labels metric.RecordOption) {
	o.duration.Record(ctx, took.Seconds(), labels)
	if end.Failure == "" {
		o.tokens.Record(ctx, end.Spend.Input, labels, metric.WithAttributes(attribute.String("gen_ai.token.type", "input")))
		o.tokens.Record(ctx, end.Spend.Output, labels, metric.WithAttributes(attribute.String("gen_ai.token.type", "output")))
	}
}
