package core_test

import (
	"bytes"
	"context"
	"io"
	"os"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model"
)

// A run starts on Anthropic, goes on with OpenAI and comes back, with a kill at each change. The
// providers' own code runs, on recorded streams that each hold signed reasoning and a call.
func TestTheProviderChangesInMidRunAcrossRestarts(t *testing.T) {
	var sent journal
	cfg := core.Config{
		Agent: core.Agent{Model: "anthropic/m", Approvals: []core.Rule{{Tool: "*", Action: core.Ask}}, Tools: []core.Tool{
			core.NewRawTool("weather", "", []byte(`{"type":"object"}`), func(context.Context, *core.Call) (core.Result, error) {
				return core.Result{Text: "sunny"}, nil
			}),
		}},
		Models: func(id string) (model.Model, error) {
			return model.Open(id, func(name string) string {
				return map[string]string{"OPENAI_API_KEY": "sk-openai", "ANTHROPIC_API_KEY": "sk-anthropic"}[name]
			})
		},
		HTTP: fetch.ClientFunc(func(_ context.Context, req *fetch.Request) (*fetch.Response, error) {
			body, err := io.ReadAll(req.Body)
			assert.NoError(t, err)
			sent.add(string(body))
			stream, err := os.ReadFile("../model/testdata/" + map[string]string{"messages": "anthropic", "responses": "responses"}[path.Base(req.URL)] + ".sse")
			return &fetch.Response{Status: 200, Body: io.NopCloser(bytes.NewReader(stream))}, err
		}),
	}
	withConfig(t, cfg, nil, func(r *rig) {
		id := r.send("go")
		for _, next := range []string{"openai/m", "anthropic/m"} {
			questions := r.state(id).Questions
			require.Len(t, questions, 1)
			require.NoError(t, r.conv.Configure(r.ctx, core.Settings{Model: next}))
			r.restart()
			require.NoError(t, r.space.Answer(r.ctx, questions[0].ID, core.Answer{Approve: true}))
		}
		require.Equal(t, core.Waiting, r.state(id).Status)
		requests := sent.all()
		require.Len(t, requests, 3)
		paired := func(request string, n int, calls, results string) {
			assert.Len(t, gjson.Get(request, calls).Array(), n, request)
			assert.Equal(t, gjson.Get(request, calls).Raw, gjson.Get(request, results).Raw)
		}
		paired(requests[1], 1, `input.#(type=="function_call")#.call_id`, `input.#(type=="function_call_output")#.call_id`)
		paired(requests[2], 2, "messages.#.content.#.id|@flatten", "messages.#.content.#.tool_use_id|@flatten")
		const signature = "c2lnbmVk"
		assert.NotContains(t, requests[1], signature, "one provider's reasoning goes to no other")
		assert.NotContains(t, requests[2], "encrypted_content")
		assert.Contains(t, requests[2], signature, "it goes back to its own")
		assert.NotContains(t, r.dump(), "sk-")
	})
}
