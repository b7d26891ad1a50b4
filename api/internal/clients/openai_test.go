//go:build !wasip1

package clients

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
)

type message = openai.ChatCompletionMessageParamUnion

func ask(messages ...message) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: "perdure", Messages: messages, Temperature: openai.Float(0.2)}
}

func play(steps ...scripted.Step) message { return openai.UserMessage(scripted.Script(steps...)) }

func testOpenAI(t *testing.T, url string) {
	ctx := t.Context()
	connect := func(base, key string) openai.Client {
		return openai.NewClient(option.WithBaseURL(url+base), option.WithAPIKey(key), option.WithRequestTimeout(2*time.Minute))
	}
	client := connect("/v1", token)
	entries := func(conversation string) []core.Entry {
		var page struct{ Entries []core.Entry }
		require.NoError(t, client.Get(ctx, "spaces/default/conversations/"+conversation+"/entries", nil, &page))
		return page.Entries
	}
	work := play(scripted.Parallel(scripted.Say("Let me look."), scripted.Call("ls", nil)), scripted.Step{Text: "It is all in order.", Delay: 5 * time.Millisecond})

	t.Run("models", func(t *testing.T) {
		for _, base := range []string{"/v1", "/v1/spaces/other"} {
			inSpace := connect(base, token)
			models, err := inSpace.Models.List(ctx)
			require.NoError(t, err)
			require.Equal(t, "perdure", models.Data[0].ID)
		}
	})

	t.Run("a repeated key joins the same run, streamed or not", func(t *testing.T) {
		var res *http.Response
		key := option.WithHeader("Idempotency-Key", "order 1")
		params := ask(work)
		params.StreamOptions.IncludeUsage = openai.Bool(true)
		left := client.Chat.Completions.NewStreaming(ctx, params, key, option.WithResponseInto(&res))
		require.True(t, left.Next())
		require.NoError(t, left.Close())

		var all openai.ChatCompletionAccumulator
		stream := client.Chat.Completions.NewStreaming(ctx, params, key)
		for stream.Next() {
			require.True(t, all.AddChunk(stream.Current()))
		}
		require.NoError(t, stream.Err())
		require.Equal(t, "Let me look.\n\nIt is all in order.", all.Choices[0].Message.Content)
		require.Equal(t, "stop", all.Choices[0].FinishReason)

		whole, err := client.Chat.Completions.New(ctx, ask(work), key)
		require.NoError(t, err)
		require.Equal(t, "It is all in order.", whole.Choices[0].Message.Content)
		require.Equal(t, all.ID, whole.ID)
		require.Positive(t, whole.Usage.CompletionTokens)
		require.Equal(t, whole.Usage.TotalTokens, all.Usage.TotalTokens)
		require.Len(t, entries(res.Header.Get("Perdure-Conversation")), 4)
	})

	t.Run("a request without a name brings its history and images", func(t *testing.T) {
		var res *http.Response
		last := openai.UserMessage([]openai.ChatCompletionContentPartUnionParam{
			openai.TextContentPart("And this?"),
			openai.ImageContentPart(openai.ChatCompletionContentPartImageImageURLParam{URL: "data:image/png;base64,AQID"}),
		})
		params := ask(openai.SystemMessage("Be brief."), openai.UserMessage("I am Kim."), openai.AssistantMessage("Hello."), last)
		_, err := client.Chat.Completions.New(ctx, params, option.WithResponseInto(&res))
		require.NoError(t, err)
		sent := entries(res.Header.Get("Perdure-Conversation"))[0].Message
		require.Contains(t, sent.Text, `{"system":"Be brief."}`+"\n"+`{"user":"I am Kim."}`+"\n"+`{"assistant":"Hello."}`)
		require.True(t, strings.HasSuffix(sent.Text, "\nAnd this?"))
		require.Equal(t, []byte{1, 2, 3}, sent.Images[0].Data)
	})

	t.Run("a named conversation keeps its own history, and a replay tells one run of it", func(t *testing.T) {
		stream := func(key string, messages ...message) (text string) {
			params := ask(messages...)
			params.Metadata = map[string]string{"conversation": "kept"}
			chunks := client.Chat.Completions.NewStreaming(ctx, params, option.WithHeader("Idempotency-Key", key))
			for chunks.Next() {
				text += chunks.Current().Choices[0].Delta.Content
			}
			require.NoError(t, chunks.Err())
			return text
		}
		one := play(scripted.Say("one"))
		require.Equal(t, "one", stream("1", one))
		require.Equal(t, "two", stream("2", one, openai.AssistantMessage("one"), play(scripted.Say("two"))))
		require.Equal(t, "one", stream("1", one))
		require.Len(t, entries("kept"), 4)
	})

	t.Run("a stream waits for an approval given elsewhere", func(t *testing.T) {
		guarded := play(scripted.Call("write", `{"path":"guarded/a","content":"x"}`), scripted.Say("written"))
		chunks, text := client.Chat.Completions.NewStreaming(ctx, ask(guarded)), ""
		for chunks.Next() {
			delta := chunks.Current().Choices[0].Delta
			if text += delta.Content; strings.Contains(delta.JSON.ExtraFields["reasoning_content"].Raw(), "Allow write") {
				var waiting struct{ Questions []core.Question }
				require.NoError(t, client.Get(ctx, "spaces/default/questions", nil, &waiting))
				require.NoError(t, client.Post(ctx, "spaces/default/questions/"+waiting.Questions[0].ID+"/answer", core.Answer{Approve: true}, nil))
			}
		}
		require.NoError(t, chunks.Err())
		require.Equal(t, "written", text)
	})

	t.Run("a failed run is an error, and is not run again", func(t *testing.T) {
		var refusal *openai.Error
		broken := ask(openai.UserMessage("script [broken"))
		_, err := client.Chat.Completions.New(ctx, broken, option.WithHeader("Perdure-Conversation", "failing"))
		require.ErrorAs(t, err, &refusal)
		require.Equal(t, "run_failed", refusal.Code)
		require.Contains(t, refusal.Message, "bad script")
		require.Len(t, entries("failing"), 2)

		chunks := client.Chat.Completions.NewStreaming(ctx, broken)
		for chunks.Next() {
			require.Empty(t, chunks.Current().Choices[0].FinishReason)
		}
		require.ErrorContains(t, chunks.Err(), "bad script")

		stranger := connect("/v1", "wrong")
		_, err = stranger.Chat.Completions.New(ctx, broken)
		require.ErrorAs(t, err, &refusal)
		require.Equal(t, 401, refusal.StatusCode)
	})
}
