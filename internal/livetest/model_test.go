//go:build live && !wasip1

package livetest

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/model"
)

// maxTokens leaves a reasoning model some room, and stops a small one that rambles.
const maxTokens = 1024

func connect(t *testing.T) (context.Context, model.Model) {
	m, err := model.Open("", os.Getenv)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	return fetch.WithClient(ctx, nethttp.NewClient(nethttp.Options{})), m
}

func asking(text string) *model.Request {
	req := &model.Request{History: &model.History{}, MaxTokens: maxTokens}
	req.History.Add(model.Message{Role: model.User, Text: text})
	return req
}

func TestStreamsAnAnswer(t *testing.T) {
	ctx, m := connect(t)
	var deltas []string
	reply, err := m.Stream(ctx, asking("What is the capital of France?"), func(d model.Delta) { deltas = append(deltas, d.Text) })
	require.NoError(t, err)
	t.Logf("%d deltas, usage %+v: %q", len(deltas), reply.Usage, reply.Message.Text)
	assert.Contains(t, reply.Message.Text, "Paris")
	assert.Equal(t, reply.Message.Text, strings.Join(deltas, ""))
	assert.Equal(t, model.StopEnd, reply.Stop)
	assert.Positive(t, reply.Usage.Input)
	assert.Positive(t, reply.Usage.Output)
}

func TestCompletesAForcedCall(t *testing.T) {
	ctx, m := connect(t)
	req := asking("Weather in Oslo?")
	req.ForceTool, req.Tools = "weather", []model.ToolSpec{{
		Name: "weather", Description: "Get the weather",
		Schema: []byte(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`),
	}}
	reply, err := m.Stream(ctx, req, nil)
	require.NoError(t, err)
	require.NotEmpty(t, reply.Message.Calls, "the reply was %q", reply.Message.Text)
	req.History.Add(reply.Message)
	for _, call := range reply.Message.Calls {
		t.Logf("call %s: %s%s", call.ID, call.Name, call.Args)
		require.Empty(t, call.Invalid)
		assert.Equal(t, "weather", call.Name)
		var args struct{ City string }
		require.NoError(t, json.Unmarshal(call.Args, &args))
		assert.NotEmpty(t, args.City)
		req.History.Add(model.Message{Role: model.Tool, CallID: call.ID, Text: "It is sunny in Oslo."})
	}

	req.ForceTool = ""
	next, err := m.Stream(ctx, req, nil)
	require.NoError(t, err)
	t.Logf("after the result, usage %+v: %q", next.Usage, next.Message.Text)
	assert.Greater(t, next.Usage.Input, reply.Usage.Input)
}

func TestFollowsAnAnswerSchema(t *testing.T) {
	ctx, m := connect(t)
	req := asking("Which city is the capital of France? Answer in JSON.")
	req.AnswerSchema = []byte(`{"type":"object","properties":{"city":{"enum":["Paris","Oslo"]}},"required":["city"],"additionalProperties":false}`)
	reply, err := m.Stream(ctx, req, nil)
	require.NoError(t, err)
	var answer struct{ City string }
	require.NoError(t, json.Unmarshal([]byte(reply.Message.Text), &answer), reply.Message.Text)
	assert.Contains(t, []string{"Paris", "Oslo"}, answer.City)
}
