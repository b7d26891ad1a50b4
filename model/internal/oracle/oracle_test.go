//go:build !wasip1

package oracle

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model"
)

const (
	name     = "gpt-5.4"
	question = "Weather in \"Tromsø\" <today>?\n"
	imageURL = "data:image/png;base64,cG5n"
)

var (
	schema  = map[string]any{"type": "object", "properties": map[string]any{"city": map[string]any{"type": "string"}}}
	picture = []model.Image{{MediaType: "image/png", Data: []byte("png")}}
)

// wire answers either client with a sample, in memory, and keeps the last request.
type wire struct {
	answer         []byte
	url, key, body string
}

func serving(t *testing.T, sample string) *wire {
	answer, err := os.ReadFile("../../testdata/" + sample + ".sse")
	require.NoError(t, err)
	return &wire{answer: answer}
}

func (w *wire) exchange(url, key string, body io.Reader) (io.ReadCloser, error) {
	sent, err := io.ReadAll(body)
	w.url, w.key, w.body = url, key, string(sent)
	return io.NopCloser(bytes.NewReader(w.answer)), err
}

func (w *wire) Do(req *http.Request) (*http.Response, error) {
	body, err := w.exchange(req.URL.String(), req.Header.Get("authorization"), req.Body)
	return &http.Response{StatusCode: 200, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body, Request: req}, err
}

func (w *wire) official() *openai.Client {
	client := openai.NewClient(option.WithHTTPClient(w), option.WithAPIKey("key"), option.WithEnvironmentProduction())
	return &client
}

func (w *wire) ours(t *testing.T, create func(model.Options) (model.Model, error), req *model.Request) (*model.Reply, error) {
	m, err := create(model.Options{Name: name, APIKey: "key", BaseURL: "https://api.openai.com/v1"})
	require.NoError(t, err)
	return m.Stream(fetch.WithClient(t.Context(), fetch.ClientFunc(func(_ context.Context, req *fetch.Request) (*fetch.Response, error) {
		body, err := w.exchange(req.URL, req.Header.Get("authorization"), req.Body)
		return &fetch.Response{Status: 200, Body: body}, err
	})), req, nil)
}

func assertSameRequest(t *testing.T, theirs, ours *wire) {
	t.Helper()
	assert.Equal(t, theirs.url, ours.url)
	assert.Equal(t, theirs.key, ours.key)
	assert.JSONEq(t, theirs.body, ours.body)
}

func fullRequest(t *testing.T) *model.Request {
	encoded, err := json.Marshal(schema)
	require.NoError(t, err)
	req := &model.Request{
		Instructions: "Be brief.", Tools: []model.ToolSpec{{Name: "weather", Description: "Forecast.", Schema: encoded}},
		History: &model.History{}, Thinking: model.ThinkingHigh, MaxTokens: 99, ForceTool: "weather", AnswerSchema: encoded, CacheKey: "c",
	}
	req.History.Add(model.Message{Role: model.User, Text: question, Images: picture})
	return req
}

func readChat(t *testing.T, w *wire, params openai.ChatCompletionNewParams) (openai.ChatCompletion, error) {
	var all openai.ChatCompletionAccumulator
	stream := w.official().Chat.Completions.NewStreaming(t.Context(), params)
	for stream.Next() {
		require.True(t, all.AddChunk(stream.Current()))
	}
	return all.ChatCompletion, stream.Err()
}

// The samples are those that keep to OpenAI's own format closely enough for its client.
func TestChatRepliesAgree(t *testing.T) {
	for _, sample := range []string{
		"text-plain", "tools-interleaved", "id-blank-continuation", "id-duplicated", "id-missing", "no-done",
		"no-finish-reason", "reasoning-content", "comments-and-reasoning-details", "error-mid-stream", "overflow-status-200",
	} {
		t.Run(sample, func(t *testing.T) {
			w := serving(t, "wire/"+sample)
			theirs, theirErr := readChat(t, w, openai.ChatCompletionNewParams{})
			req := fullRequest(t)
			ours, err := w.ours(t, model.NewOpenAICompatible, req)
			if theirErr != nil {
				require.ErrorContains(t, theirErr, "error while streaming")
				require.Error(t, err)
				return
			}
			require.NoError(t, err)
			message := theirs.Choices[0].Message
			assert.Equal(t, message.Content, ours.Message.Text)
			assert.Equal(t, model.Usage{Input: theirs.Usage.PromptTokens, Output: theirs.Usage.CompletionTokens}, ours.Usage)
			require.Len(t, ours.Message.Calls, len(message.ToolCalls))
			for i, call := range message.ToolCalls {
				assert.Equal(t, call.Function.Name, ours.Message.Calls[i].Name)
				assert.JSONEq(t, call.Function.Arguments, string(ours.Message.Calls[i].Args))
			}
		})
	}
}

func TestChatRequestsAgree(t *testing.T) {
	params := openai.ChatCompletionNewParams{
		Model: name, ReasoningEffort: shared.ReasoningEffortHigh, MaxCompletionTokens: openai.Int(99), PromptCacheKey: openai.String("c"),
		StreamOptions: openai.ChatCompletionStreamOptionsParam{IncludeUsage: openai.Bool(true)},
		Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(
			shared.FunctionDefinitionParam{Name: "weather", Description: openai.String("Forecast."), Parameters: schema})},
		ToolChoice: openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "weather"}),
		ResponseFormat: openai.ChatCompletionNewParamsResponseFormatUnion{OfJSONSchema: &shared.ResponseFormatJSONSchemaParam{
			JSONSchema: shared.ResponseFormatJSONSchemaJSONSchemaParam{Name: "answer", Schema: schema}}},
		Messages: []openai.ChatCompletionMessageParamUnion{
			openai.SystemMessage("Be brief."),
			openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
				openai.TextContentPart(question), openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: imageURL})}),
		},
	}
	req, theirs, ours := fullRequest(t), serving(t, "wire/tools-interleaved"), serving(t, "wire/tools-interleaved")
	for range 3 { // each client sends back the reply that it read itself
		completion, err := readChat(t, theirs, params)
		require.NoError(t, err)
		reply, err := ours.ours(t, model.NewOpenAICompatible, req)
		require.NoError(t, err)
		assertSameRequest(t, theirs, ours)

		params.Messages = append(params.Messages, completion.Choices[0].Message.ToParam())
		for _, call := range completion.Choices[0].Message.ToolCalls {
			params.Messages = append(params.Messages, openai.ToolMessage("sunny", call.ID))
		}
		req.History.Add(reply.Message)
		for _, call := range reply.Message.Calls {
			req.History.Add(model.Message{Role: model.Tool, CallID: call.ID, Text: "sunny"})
		}
	}
}

func readResponse(t *testing.T, w *wire, params responses.ResponseNewParams) (final responses.Response, streamed string) {
	stream := w.official().Responses.NewStreaming(t.Context(), params)
	for stream.Next() {
		switch event := stream.Current().AsAny().(type) {
		case responses.ResponseTextDeltaEvent:
			streamed += event.Delta
		case responses.ResponseCompletedEvent:
			final = event.Response
		case nil:
			t.Fatalf("the official client knows no event %q", stream.Current().Type)
		}
	}
	require.NoError(t, stream.Err())
	return final, streamed
}

func TestResponsesAgree(t *testing.T) {
	image := &responses.ResponseInputImageParam{ImageURL: openai.String(imageURL), Detail: "auto"}
	params := responses.ResponseNewParams{
		Model: name, Instructions: openai.String("Be brief."), Store: openai.Bool(false), MaxOutputTokens: openai.Int(99), PromptCacheKey: openai.String("c"),
		Include:   []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent},
		Reasoning: shared.ReasoningParam{Effort: shared.ReasoningEffortHigh, Summary: shared.ReasoningSummaryAuto},
		Tools: []responses.ToolUnionParam{{OfFunction: &responses.FunctionToolParam{
			Name: "weather", Description: openai.String("Forecast."), Parameters: schema, Strict: openai.Bool(false)}}},
		ToolChoice: responses.ResponseNewParamsToolChoiceUnion{OfFunctionTool: &responses.ToolChoiceFunctionParam{Name: "weather"}},
		Text: responses.ResponseTextConfigParam{Format: responses.ResponseFormatTextConfigUnionParam{
			OfJSONSchema: &responses.ResponseFormatTextJSONSchemaConfigParam{Name: "answer", Schema: schema, Strict: openai.Bool(false)}}},
	}
	input := responses.ResponseInputParam{responses.ResponseInputItemParamOfMessage(responses.ResponseInputMessageContentListParam{
		{OfInputText: &responses.ResponseInputTextParam{Text: question}}, {OfInputImage: image},
	}, responses.EasyInputMessageRoleUser)}

	req, theirs, ours := fullRequest(t), serving(t, "responses"), serving(t, "responses")
	for range 3 {
		params.Input.OfInputItemList = input
		final, streamed := readResponse(t, theirs, params)
		reply, err := ours.ours(t, model.NewOpenAI, req)
		require.NoError(t, err)
		assertSameRequest(t, theirs, ours)
		assert.Equal(t, streamed, reply.Message.Text)
		assert.Equal(t, final.OutputText(), reply.Message.Text)
		u := final.Usage
		assert.Equal(t, model.Usage{
			Input: u.InputTokens, Output: u.OutputTokens,
			CacheRead: u.InputTokensDetails.CachedTokens, CacheWrite: u.InputTokensDetails.CacheWriteTokens,
		}, reply.Usage)

		require.Len(t, final.Output, 3)
		reasoning, message, call := final.Output[0].AsReasoning().ToParam(), final.Output[1].AsMessage().ToParam(), final.Output[2].AsFunctionCall().ToParam()
		result := responses.ResponseInputItemParamOfFunctionCallOutput(responses.ResponseFunctionCallOutputItemListParam{
			{OfInputText: &responses.ResponseInputTextContentParam{Text: "sunny"}},
			{OfInputImage: &responses.ResponseInputImageContentParam{ImageURL: image.ImageURL, Detail: "auto"}},
		})
		result.OfFunctionCallOutput.CallID = openai.String(final.Output[2].CallID)
		input = append(input, responses.ResponseInputParam{{OfReasoning: &reasoning}, {OfOutputMessage: &message}, {OfFunctionCall: &call}, result}...)
		req.History.Add(reply.Message)
		req.History.Add(model.Message{Role: model.Tool, CallID: reply.Message.Calls[0].ID, Text: "sunny", Images: picture})
	}
}
