//go:build !wasip1

package api

import (
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/sse"
	"github.com/perdure/perdure/model/scripted"
)

func TestARetriedReplyIsNotJoinedToTheTextThatWasGivenUp(t *testing.T) {
	s := newSite(t)
	words := s.dictate()
	body := strings.NewReader(`{"stream":true,"messages":[{"role":"user","content":"hi"}]}`)
	chunks := sse.NewReader(s.begin("POST", "/v1/chat/completions", body).Body, 1<<20)
	var text string
	for _, step := range []struct{ words, shown string }{
		{"The sky", "The sky"},
		{giveUp + "|The| sky| is", "The sky is"},
		{giveUp + "|It| is blue|", "The sky is\n\nIt is blue"},
	} {
		for word := range strings.SplitSeq(step.words, "|") {
			words <- word
		}
		for len(text) < len(step.shown) {
			chunk, err := chunks.Next()
			require.NoError(t, err)
			text += gjson.GetBytes(chunk.Data, "choices.0.delta.content").String()
		}
		require.Equal(t, step.shown, text)
	}
	chunk, err := chunks.Next()
	require.NoError(t, err)
	require.Equal(t, "stop", gjson.GetBytes(chunk.Data, "choices.0.finish_reason").String())
}

// streamChat returns once the message is stored in the conversation chat.
func (s *site) streamChat() io.Reader {
	body := strings.NewReader(`{"stream":true,"messages":[{"role":"user","content":"hi"}]}`)
	return s.begin("POST", space+"/chat/completions", body, "Perdure-Conversation", "chat").Body
}

func TestQueuedStreamsAddLittleToTheRunsAheadOfThem(t *testing.T) {
	const runs = 30
	allocations := func(behind int) uint64 {
		s := newSite(t)
		words := s.dictate()
		streams := make([]io.Reader, runs+1+behind)
		for i := range streams {
			streams[i] = s.streamChat()
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for _, stream := range streams[:runs] {
			words <- "word"
			words <- ""
			told, err := io.ReadAll(stream)
			require.NoError(t, err)
			require.Contains(t, string(told), "word")
		}
		runtime.ReadMemStats(&after)
		return after.Mallocs - before.Mallocs
	}
	require.Less(t, allocations(60), 4*allocations(0))
}

func TestAQueuedStreamHearsOfALaterQuestionAhead(t *testing.T) {
	s := newSite(t)
	ask := scripted.Call("ask_user", object{"question": "Which?"})
	s.model = scripted.New(scripted.Call("await_payment", "{}"), ask, scripted.Say("first"), scripted.Say("second"))
	s.streamChat()
	stream := s.streamChat()
	conversation := s.held().Conversation("chat")
	var calls []string
	require.NoError(t, durable.Until(t.Context(), conversation, func(tx *durable.Tx) bool {
		calls, _ = cart.Get(tx)
		return calls != nil
	}))
	require.NoError(t, paid.Send(t.Context(), s.held().Engine(), durable.ID(calls[0]), "paid"))
	var told string
	for chunks := sse.NewReader(stream, 1<<20); !strings.Contains(told, "second"); {
		chunk, err := chunks.Next()
		require.NoError(t, err)
		if told += string(chunk.Data); strings.Contains(string(chunk.Data), "Which?") {
			questions, err := s.held().Questions(t.Context())
			require.NoError(t, err)
			require.NoError(t, conversation.Answer(t.Context(), questions[0].ID, core.Answer{Text: "That."}))
		}
	}
	require.NotContains(t, told, "first")
}

func TestWhatTheOtherProtocolsCannotDoIsRefusedByName(t *testing.T) {
	s := newSite(t)
	user := func(content string) string { return `"messages":[{"id":"m","role":"user","content":` + content + `}]` }
	for body, cause := range map[string]string{
		`"messages":[{"role":"tool","content":"x"}]`: "must end with",
		`"n":2,` + user(`"hi"`):                      "n must be 1",
		user(`7`):                                    "text or a list of parts",
		user(`[{"type":"input_audio"}]`):             "input_audio",
		user(`[{"type":"image_url","image_url":{"url":"https://pictures.example/a.png"}}]`): "fetches no URL",
		user(`[{"type":"image_url","image_url":{"url":"data:image/png;base64,!"}}]`):        "not base64",
	} {
		s.do("POST", "/v1/chat/completions", "{"+body+"}").refuses(400, "invalid", cause)
	}
	s.do("POST", space+"/ag-ui", "{"+user(`"hi"`)+"}").refuses(400, "invalid", "threadId")
	s.do("POST", space+"/ag-ui", `{"threadId":"t","runId":"r","messages":[{"role":"user"}]}`).refuses(400, "invalid", "messages[0]")
	require.Empty(t, as[conversationList](s.do("GET", space+"/conversations", "")).Conversations)
}
