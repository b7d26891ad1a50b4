package model_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model"
)

var toolOutput = strings.Repeat(`3c6ef35f "47502932" café d1ccf6e9\aaf95334 日本 6252e503🙂`+"\n", 32)

// replying is a context whose client does not read the request, so that only this package is measured.
func replying(body string) context.Context {
	return fetch.WithClient(context.Background(), fetch.ClientFunc(func(context.Context, *fetch.Request) (*fetch.Response, error) {
		return &fetch.Response{Status: 200, Body: io.NopCloser(strings.NewReader(body))}, nil
	}))
}

// deltas is a stream of n deltas. If padded, no chunk has the same surroundings as the one before.
func deltas(n int, padded bool) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"m","choices":[{"index":0,"delta":{"content":"%03d;"},"finish_reason":null}]`, i%1000)
		if padded {
			fmt.Fprintf(&b, `,"obfuscation":"%x"`, i)
		}
		b.WriteString("}\n\n")
	}
	return b.String()
}

func BenchmarkRead20000Deltas(b *testing.B) {
	for name, padded := range map[string]bool{"plain": false, "padded": true} {
		b.Run(name, func(b *testing.B) {
			m, ctx := chat(b), replying(deltas(20_000, padded)+events("[DONE]"))
			b.ReportAllocs()
			for b.Loop() {
				_, err := m.Stream(ctx, request(user("go")), func(model.Delta) {})
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkEncode5000Messages(b *testing.B) {
	req := request(user("go"))
	for i := range 2500 {
		call := model.Call{ID: fmt.Sprint("call_", i), Name: "echo", Args: []byte(`{"n":1,"size":2048}`)}
		req.History.Add(model.Message{Role: model.Assistant, Model: "openai-compatible/m", Text: strings.Repeat("000;", 20), Calls: []model.Call{call}})
		req.History.Add(result(call.ID, toolOutput))
	}
	for name, newModel := range providers {
		b.Run(name, func(b *testing.B) {
			m, ctx := create(b, newModel, model.Options{}), replying(events(`{"choices":[{"finish_reason":"stop"}],"type":"response.completed"}`, `{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`))
			b.ReportAllocs()
			for b.Loop() {
				_, err := m.Stream(ctx, restarted(req), nil)
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkToolTurn(b *testing.B) {
	m := chat(b)
	ctx := replying(deltas(20, false) + events(callWith("echo", `{"n":1,"size":2048}`), finish("tool_calls"), `{"usage":{"prompt_tokens":1}}`, "[DONE]"))
	req := request(user("go"))
	b.ReportAllocs()
	for b.Loop() {
		if req.History.Len() > 1000 {
			req = request(user("go"))
		}
		reply, err := m.Stream(ctx, req, func(model.Delta) {})
		require.NoError(b, err)
		req.History.Add(reply.Message)
		req.History.Add(result("a", toolOutput))
	}
}

func BenchmarkAppendJSON(b *testing.B) {
	m, buf := result("call_1", toolOutput), []byte(nil)
	b.SetBytes(int64(len(toolOutput)))
	for b.Loop() {
		buf = m.AppendJSON(buf[:0])
	}
}
