package telemetry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/telemetry"
)

func TestARunIsTracedAcrossARestartWithoutItsText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans, reader := tracetest.NewSpanRecorder(), metric.NewManualReader()
		observer, err := telemetry.New(trace.NewTracerProvider(trace.WithSpanProcessor(spans)), metric.NewMeterProvider(metric.WithReader(reader)))
		require.NoError(t, err)
		lookup := core.NewTool("lookup", "", func(ctx context.Context, call *core.Call, _ map[string]string) (string, error) {
			if err := call.Sleep(ctx, time.Hour); err != nil {
				return "", err
			}
			return "", errors.New("PRIVATE failure")
		}).Safe()
		answer := scripted.Step{Text: "PRIVATE answer", Usage: model.Usage{Input: 70, Output: 7}}
		m := scripted.New(scripted.Call("lookup", `{"who":"PRIVATE"}`), answer.AfterFailing(1, &model.Error{Kind: model.Retry, Message: "PRIVATE echo"}))
		var logs bytes.Buffer
		data := checktest.Memory(t)
		open := func() *core.Space {
			space, err := core.Open(t.Context(), core.Config{
				Agent: core.Agent{Tools: []core.Tool{lookup}}, Store: data.Reopen(), Models: core.OneModel(m), Observer: observer,
				Logger: slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug})),
			})
			require.NoError(t, err)
			return space
		}
		space := open()
		sub, err := space.Conversation("PRIVATE name").Send(t.Context(), core.Input{Text: "PRIVATE question"})
		require.NoError(t, err)
		synctest.Wait()
		require.NoError(t, space.Close())
		space = open()
		_, err = space.Submission(sub.ID).Wait(t.Context())
		require.NoError(t, err)
		require.NoError(t, space.Close())

		var got []string
		ended := spans.Ended()
		for _, span := range ended {
			got = append(got, span.Name()+":"+span.Status().Description)
			assert.NotContains(t, fmt.Sprint(span.Attributes()), "PRIVATE")
		}
		require.Equal(t, []string{"chat model:", "execute_tool lookup:", "execute_tool lookup:tool_error", "chat model:retry", "chat model:", "invoke_agent:"}, got)
		assert.Contains(t, ended[4].Attributes(), attribute.Int64("gen_ai.usage.input_tokens", 70))
		assert.Equal(t, time.Hour+time.Second, ended[5].EndTime().Sub(ended[5].StartTime()))
		assert.Contains(t, logs.String(), "run ended")
		assert.NotContains(t, logs.String(), "PRIVATE")

		var metrics metricdata.ResourceMetrics
		require.NoError(t, reader.Collect(t.Context(), &metrics))
		tokens := metrics.ScopeMetrics[0].Metrics[1]
		assert.Equal(t, "gen_ai.client.token.usage", tokens.Name)
		assert.Len(t, tokens.Data.(metricdata.Histogram[int64]).DataPoints, 2)
	})
}
