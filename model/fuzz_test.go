package model_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/model"
)

// fuzzReplies checks that any body gives a classified error, or a reply that can be stored and sent
// to every provider, and that it makes no difference how the body is split.
func fuzzReplies(f *testing.F, format string) {
	models := map[string]model.Model{}
	for name, newModel := range providers {
		models[name] = create(f, newModel, model.Options{})
	}
	f.Fuzz(func(t *testing.T, body string) {
		reply, err := answering(body).ask(models[format], request(user("go")))
		split := &server{status: 200, body: iotest.OneByteReader(strings.NewReader(body))}
		again, errAgain := split.ask(models[format], request(user("go")))
		require.Equal(t, reply, again)
		if err != nil {
			require.Equal(t, failureOf(t, err).Kind, failureOf(t, errAgain).Kind)
			return
		}
		ids := map[string]bool{"": true}
		for _, c := range reply.Message.Calls {
			require.False(t, ids[c.ID])
			require.Equal(t, byte('{'), c.Args[0])
			ids[c.ID] = true
		}
		var stored model.Message
		require.NoError(t, json.Unmarshal(reply.Message.AppendJSON(nil), &stored))
		require.Equal(t, reply.Message.Text, stored.Text)
		require.Equal(t, reply.Message.Calls, stored.Calls)
		for _, m := range models {
			require.True(t, utf8.ValidString(sent(t, m, answered(request(user("go")), reply.Message)).Raw))
		}
	})
}

func FuzzChat(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.body)
	}
	fuzzReplies(f, "chat")
}

func FuzzResponses(f *testing.F) {
	f.Add(stream(f, "responses"))
	fuzzReplies(f, "responses")
}

func FuzzAnthropic(f *testing.F) {
	f.Add(stream(f, "anthropic"))
	fuzzReplies(f, "anthropic")
}

// FuzzChatShortcut checks that a chunk reads the same whether or not it resembles the one before.
func FuzzChatShortcut(f *testing.F) {
	f.Add(`"content":"a"`, `"content":"b\n"`)
	f.Add(`"content":"a"`, `"content":"b","content":"c"`)
	f.Add(`"content":"a","refusal":"r"`, `"content":"b","refusal":"r"`)
	m := chat(f)
	f.Fuzz(func(t *testing.T, one, two string) {
		if !json.Valid([]byte("{"+one+"}")) || strings.ContainsAny(one+two, "\r\n") {
			return
		}
		read := func(ids ...int) *model.Reply {
			chunk := func(id int, members string) string { return fmt.Sprintf(`{"id":%d,%s`, id, delta(members)[1:]) }
			reply, _ := answering(events(chunk(ids[0], one), chunk(ids[1], two), chunk(ids[2], one), "[DONE]")).ask(m, request(user("go")))
			return reply
		}
		require.Equal(t, read(1, 2, 3), read(1, 1, 1))
	})
}

// FuzzStored checks that text is stored as encoding/json would, and that damage causes no panic.
func FuzzStored(f *testing.F) {
	f.Add("a\"\\\x00\xff🙂", []byte(`{"a":"\ud83d"}`))
	f.Add("", []byte(`{"role":"assistant","model":"anthropic/m","calls":[{"id":"a"}],"opaque":{"parts":[{"text":9},{"text":-1}]},"text":"é"}`))
	f.Fuzz(func(t *testing.T, text string, raw []byte) {
		m := model.Message{Role: model.User, Text: text, Details: raw, Calls: []model.Call{{Args: raw}}}
		stored := m.AppendJSON(nil)
		var decoded model.Message
		require.NoError(t, json.Unmarshal(stored, &decoded))
		require.True(t, utf8.Valid(stored))
		require.Equal(t, string([]rune(text)), decoded.Text)

		req := request(user("go"))
		req.History.Append(raw)
		for _, newModel := range providers {
			_, err := answering("").ask(create(t, newModel, model.Options{}), req)
			require.Error(t, err)
		}
	})
}
