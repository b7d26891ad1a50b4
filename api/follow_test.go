//go:build !wasip1

package api

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/internal/sse"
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
