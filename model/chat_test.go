package model_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/model"
)

func describe(calls []model.Call) []string {
	var list []string
	for _, c := range calls {
		if list = append(list, c.Name+string(c.Args)); c.Invalid != "" {
			list[len(list)-1] += " invalid"
		}
	}
	return list
}

func callWith(name, args string) string {
	return fragment(`{"index":0,"id":"a","function":{"name":` + quote(name) + `,"arguments":` + quote(args) + `}}`)
}

func TestFragmentsBecomeCalls(t *testing.T) {
	for name, c := range map[string]struct{ entries, want []string }{
		"no index on split arguments": {
			[]string{`{"id":"a","function":{"name":"f","arguments":"{\"n\""}}`, `{"function":{"arguments":":1}"}}`},
			[]string{`f{"n":1}`}},
		"no index, interleaved by id": {
			[]string{`{"id":"a","function":{"name":"f","arguments":"{\"n\":"}}`, `{"id":"b","function":{"name":"g","arguments":"{\"n\":"}}`,
				`{"id":"a","function":{"arguments":"1}"}}`, `{"id":"b","function":{"arguments":"2}"}}`},
			[]string{`f{"n":1}`, `g{"n":2}`}},
		"one index and no id": {
			[]string{`{"index":0,"function":{"name":"f","arguments":"{\"n\":1}"}}`, `{"index":0,"function":{"name":"f","arguments":"{\"n\":2}"}}`},
			[]string{`f{"n":1}`, `f{"n":2}`}},
		"one index, no id and no arguments": {
			[]string{`{"index":0,"function":{"name":"f"}}`, `{"index":0,"function":{"name":"g"}}`},
			[]string{`f{}`, `g{}`}},
		"the id null and an empty name continue": {
			[]string{`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"n\""}}`, `{"index":0,"id":"null","function":{"name":"","arguments":":1}"}}`},
			[]string{`f{"n":1}`}},
		"index from one": {
			[]string{`{"index":1,"id":"a","function":{"name":"f"}}`, `{"index":1,"function":{"arguments":"{}"}}`},
			[]string{`f{}`}},
		"name on every fragment, and a brace in a string": {
			[]string{`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"s\":\"}"}}`, `{"index":0,"id":"a","function":{"name":"f","arguments":"\"}"}}`},
			[]string{`f{"s":"}"}`}},
		"a closing repeat is no second call": {
			[]string{`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"n\":1}"}}`, `{"index":0,"id":"a","function":{"name":"f","arguments":""}}`},
			[]string{`f{"n":1}`}},
		"a repeat with arguments is one": {
			[]string{`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"n\":1}"}}`, `{"index":0,"id":"a","function":{"name":"f"}}`, `{"index":0,"function":{"arguments":"{\"n\":2}"}}`},
			[]string{`f{"n":1}`, `f{"n":2}`}},
		"name after id": {
			[]string{`{"index":0,"id":"a"}`, `{"index":0,"function":{"name":"f","arguments":"{}"}}`},
			[]string{`f{}`}},
	} {
		t.Run(name, func(t *testing.T) {
			var data []string
			for _, entry := range c.entries {
				data = append(data, fragment(entry))
			}
			reply := replyTo(t, chat(t), request(user("go")), events(append(data, finish("stop"))...))
			assert.Equal(t, c.want, describe(reply.Message.Calls))
		})
	}
}

// Arguments that stop half way must never be completed by guessing, whatever the finish reason.
// Under the token limit or a filter, even a call that looks whole may not be what was meant.
func TestCutOffCallsAreInvalid(t *testing.T) {
	for _, c := range []struct {
		args, finish string
		stop         model.Stop
	}{
		{`{"command":"rm -rf /tmp/x`, "tool_calls", model.StopEnd},
		{`{"command":"ls"`, "stop", model.StopEnd},
		{`{"command":"ls"}`, "length", model.StopLength},
		{``, "model_length", model.StopLength},
		{`{"command":"ls"}`, "content_filter", model.StopRefusal},
	} {
		reply := replyTo(t, chat(t), request(user("go")), events(callWith("bash", c.args), finish(c.finish), "[DONE]"))
		assert.Equal(t, []string{"bash{} invalid"}, describe(reply.Message.Calls), c)
		assert.Equal(t, c.stop, reply.Stop)
	}
}

// A model may send no arguments, the wrong kind, or no usable name. None counts as no arguments; the
// rest are marked. Once stored, no such call may make a provider refuse the conversation.
func TestOddCallsDoNotBreakLaterRequests(t *testing.T) {
	for _, c := range []struct{ name, args, want string }{
		{"f", ``, "f{}"},
		{"f", `null`, "f{}"},
		{"f", "{ \"a\" :\n1 }", `f{"a":1}`},
		{"f", `{"a":"\ud83d \ud83d\ude42"}`, `f{"a":"\ufffd \ud83d\ude42"}`},
		{"f", `[1]`, "f{} invalid"},
		{"f", `"{}"`, "f{} invalid"},
		{"f", `{}{}`, "f{} invalid"},
		{"f", `please`, "f{} invalid"},
		{"f", `{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + "}", "f{} invalid"},
		{"", `{"a":1}`, "{} invalid"},
		{`my "tool"!`, `{}`, `my "tool"!{}`},
		{strings.Repeat("n", 99), `{}`, strings.Repeat("n", 99) + "{}"},
	} {
		reply := replyTo(t, chat(t), request(user("go")), events(callWith(c.name, c.args), finish("tool_calls")))
		require.Equal(t, []string{c.want}, describe(reply.Message.Calls))
		next := request(user("go"), reply.Message, result(reply.Message.Calls[0].ID, "no such tool"))
		for name, path := range map[string]string{
			"chat": "messages.1.tool_calls.0.function", "responses": "input.1", "anthropic": "messages.1.content.0",
		} {
			call := sent(t, create(t, providers[name], model.Options{}), next).Get(path)
			assert.Regexp(t, `^[a-zA-Z0-9_-]{1,64}$`, call.Get("name").Str)
			assert.Equal(t, string(reply.Message.Calls[0].Args), call.Get("arguments").Str+call.Get("input").Raw)
		}
	}
}

func TestChatReplies(t *testing.T) {
	type want struct {
		text, reasoning string
		calls           []string
		stop            model.Stop
		usage           model.Usage
	}
	for name, c := range map[string]struct {
		body string
		want want
	}{
		"plain JSON": {"\n" + `{"choices":[{"message":{"content":"Hi","reasoning":"hm","tool_calls":[{"function":{"name":"f"}},{"function":{"name":"f","arguments":"{\"n\":2}"}}]},
			"finish_reason":"tool_calls"}],"usage":{"prompt_tokens":3,"completion_tokens":2}}`,
			want{"Hi", "hm", []string{"f{}", `f{"n":2}`}, model.StopEnd, model.Usage{Input: 3, Output: 2}}},
		"Workers AI stream": {events(`{"response":"He"}`, `{"response":"llo","tool_calls":[{"name":"f","arguments":{"n":1}}]}`, "[DONE]"),
			want{text: "Hello", calls: []string{`f{"n":1}`}, stop: model.StopEnd}},
		"Workers AI envelope": {`{"result":{"response":"Hi"},"success":true,"errors":[]}`, want{text: "Hi", stop: model.StopEnd}},
		"function_call": {events(delta(`"function_call":{"name":"f","arguments":"{"}`), delta(`"function_call":{"arguments":"}"}`), finish("function_call")),
			want{calls: []string{"f{}"}, stop: model.StopEnd}},
		"reasoning in two fields": {events(delta(`"reasoning_content":"","reasoning":"a","reasoning_text":"a"`), delta(`"reasoning_text":"b","content":"c"`), "[DONE]"),
			want{text: "c", reasoning: "ab", stop: model.StopEnd}},
		"usage in the choice": {events(`{"choices":[{"delta":{"content":"a"},"finish_reason":"stop","usage":{"prompt_tokens":9,"completion_tokens":1,"cached_tokens":4}}]}`),
			want{text: "a", stop: model.StopEnd, usage: model.Usage{Input: 9, Output: 1, CacheRead: 4}}},
		"the last usage, with reasoning only in its total": {events(delta(`"content":"a"`), `{"usage":{"prompt_tokens":1}}`, `{"usage":{"prompt_tokens":9,"completion_tokens":1,"total_tokens":30,"prompt_cache_hit_tokens":8}}`, "[DONE]"),
			want{text: "a", stop: model.StopEnd, usage: model.Usage{Input: 9, Output: 21, CacheRead: 8}}},
		"refusal":            {events(delta(`"refusal":"No."`), finish("stop")), want{text: "No.", stop: model.StopRefusal}},
		"nothing to say":     {events(finish("stop"), "[DONE]"), want{stop: model.StopEnd}},
		"several data lines": {"data: {\"choices\":[{\"delta\":\ndata: {\"content\":\"a\"}}]}\n\ndata: [DONE]\n\n", want{text: "a", stop: model.StopEnd}},
		"limit spent on hidden reasoning": {events(finish("length"), `{"usage":{"completion_tokens":500}}`),
			want{stop: model.StopLength, usage: model.Usage{Output: 500}}},
		"chunks that only look alike": {events(delta(`"content":"a"`), delta(`"content":"\"b\u00e9"`), delta(`"content":"c","reasoning":"d"`),
			delta(`"content":"e","reasoning":"d"`), delta(`"content":""`), "[DONE]"),
			want{text: `a"béce`, reasoning: "dd", stop: model.StopEnd}},
	} {
		t.Run(name, func(t *testing.T) {
			eachFraming(t, c.body, func(t *testing.T, s *server) {
				reply, err := s.ask(chat(t), request(user("go")))
				require.NoError(t, err)
				m := reply.Message
				assert.Equal(t, c.want, want{m.Text, m.Reasoning, describe(m.Calls), reply.Stop, reply.Usage})
			})
		})
	}
}

func TestForcedCallMayArriveAsText(t *testing.T) {
	body := events(delta(`"content":`+quote(`{"name":"f","parameters":{"n":1}}`)), "[DONE]")
	req := request(user("go"))
	assert.Empty(t, replyTo(t, chat(t), req, body).Message.Calls)
	req.ForceTool = "f"
	reply := replyTo(t, chat(t), req, body)
	assert.Equal(t, []string{`f{"n":1}`}, describe(reply.Message.Calls))
	assert.Empty(t, reply.Message.Text)
}

func chatAt(t *testing.T, host string) model.Model {
	return create(t, model.NewOpenAICompatible, model.Options{BaseURL: "https://" + host + "/v1"})
}

// echoed returns the assistant message as m sends it back after replying with the events.
func echoed(t *testing.T, m model.Model, data ...string) string {
	reply := replyTo(t, m, request(user("go")), events(append(data, finish("stop"))...))
	return sent(t, m, request(user("go"), reply.Message, user("on"))).Get("messages.1").Raw
}

func TestReasoningIsEchoedAsEachServerDemands(t *testing.T) {
	for _, c := range []struct{ host, delta, want string }{
		{"api.deepseek.com", `"reasoning_content":"hm"`, `,"reasoning_content":"hm"`},
		{"api.deepseek.com", `"role":"assistant"`, `,"reasoning_content":""`},
		{"api.groq.com", `"reasoning_content":"hm"`, ``},
		{"api.mistral.ai", `"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]`, ``},
		{"vllm.test", `"reasoning":"hm"`, `,"reasoning":"hm"`},
		{"proxy.test", `"reasoning_content":""`, `,"reasoning_content":""`},
		{"notgroq.com", `"reasoning_content":"hm"`, `,"reasoning_content":"hm"`},
	} {
		assert.JSONEq(t, `{"role":"assistant","content":"a"`+c.want+`}`, echoed(t, chatAt(t, c.host), delta(c.delta), delta(`"content":"a"`)), c)
	}
}

func TestReasoningDetailsGoBackWholeAndInOrder(t *testing.T) {
	detail := func(members string) string { return delta(`"reasoning_details":[{` + members + `}]`) }
	assert.JSONEq(t, `{"role":"assistant","content":"a","reasoning_details":[
		{"type":"reasoning.text","index":0,"text":"one two","signature":"s1"},
		{"type":"reasoning.text","index":0,"text":"three"},{"type":"reasoning.encrypted","data":"x"}]}`,
		echoed(t, chatAt(t, "openrouter.ai"),
			detail(`"type":"reasoning.text","index":0,"text":"one ","signature":""`), detail(`"type":"reasoning.text","index":0,"text":"two"`),
			detail(`"type":"reasoning.text","index":0,"signature":"s1"`), detail(`"type":"reasoning.text","index":0,"text":"three"`),
			detail(`"type":"reasoning.encrypted","data":"x"`), delta(`"content":"a"`)))
}

func TestGeminiSignaturesStayOnTheirCalls(t *testing.T) {
	const signed = `"extra_content":{"google":{"thought_signature":"sig"}}`
	one, two := fragment(`{"id":"a","function":{"name":"f","arguments":"{}"}}`), fragment(`{"id":"b","function":{"name":"f","arguments":"{}"}}`)
	gemini := chatAt(t, "generativelanguage.googleapis.com")
	for _, data := range [][]string{
		{fragment(`{"id":"a","function":{"name":"f","arguments":"{}"},` + signed + `}`), two},
		{one, fragment("{" + signed + "}"), two},
		{one, delta(signed), two},
		{delta(signed), one, two},
	} {
		assert.JSONEq(t, `{"role":"assistant","content":null,"tool_calls":[
			{"id":"a","type":"function","function":{"name":"f","arguments":"{}"},`+signed+`},
			{"id":"b","type":"function","function":{"name":"f","arguments":"{}"}}]}`, echoed(t, gemini, data...))
	}
	foreign := model.Message{Role: model.Assistant, Model: "anthropic/x", Calls: []model.Call{{ID: "a", Name: "f"}}}
	assert.Contains(t, sent(t, gemini, request(user("go"), foreign, result("a", ""))).Raw, "skip_thought_signature_validator")
}

func TestMistralGetsNineCharacterIDsAndNoUserAfterAResult(t *testing.T) {
	own := model.Message{Role: model.Assistant, Model: "openai-compatible/m", Calls: []model.Call{{ID: "abcDEF123", Name: "f"}, {ID: "call_1", Name: "f"}}}
	body := sent(t, chatAt(t, "api.mistral.ai"), request(user("go"), own, result("abcDEF123", ""), result("call_1", ""), user("and")))
	assert.Regexp(t, `^\["abcDEF123","[a-z0-9]{9}"\]$`, body.Get("messages.1.tool_calls.#.id").Raw)
	assert.Equal(t, body.Get("messages.1.tool_calls.#.id").Raw, body.Get("messages.#.tool_call_id").Raw)
	assert.Equal(t, `["user","assistant","tool","tool","assistant","user"]`, body.Get("messages.#.role").Raw)
	assert.False(t, body.Get("stream_options").Exists())
}

func TestChatSettingsByDialect(t *testing.T) {
	const named, schema = `"tool_choice":{"type":"function","function":{"name":"g"}}`, `"response_format":{"type":"json_schema","json_schema":{"name":"answer","schema":{"type":"object"}}}`
	for host, want := range map[string]string{
		"api.openai.com":     `"max_completion_tokens":50,"reasoning_effort":"none",` + named + `,` + schema + `,"prompt_cache_key":"k"`,
		"x.openai.azure.com": `"max_completion_tokens":50,"reasoning_effort":"none",` + named + `,` + schema,
		"openrouter.ai":      `"max_tokens":50,"reasoning":{"effort":"none"},` + named + `,` + schema,
		"api.deepseek.com":   `"max_tokens":50,"thinking":{"type":"disabled"},` + named + `,"response_format":{"type":"json_object"}`,
		"localhost:11434":    `"max_tokens":50,"reasoning_effort":"none","tool_choice":"required",` + schema,
	} {
		req := request(user("go"))
		req.Tools, req.ForceTool = []model.ToolSpec{{Name: "f"}, {Name: "g"}}, "g"
		req.MaxTokens, req.Thinking, req.AnswerSchema, req.CacheKey = 50, model.ThinkingOff, []byte(`{"type": "object"}`), "k"
		body := sent(t, chatAt(t, host), req)
		assert.True(t, strings.HasSuffix(body.Raw, `"go"}],`+want+"}"), "%s: %s", host, body.Raw)
		assert.Equal(t, host == "localhost:11434", body.Get("tools.#.function.name").Raw == `["g"]`, host)
		assert.Equal(t, host == "api.deepseek.com", strings.Contains(body.Get("messages.0.content").Str, "schema"), host)
		assert.Len(t, req.Tools, 2)
	}
}

func TestReplyLimits(t *testing.T) {
	var calls []string
	for i := range 1025 {
		calls = append(calls, fragment(fmt.Sprintf(`{"index":%d,"function":{"name":"f"}}`, i)))
	}
	reply := replyTo(t, chat(t), request(user("go")), events(calls[:1024]...)+events("[DONE]"))
	assert.Len(t, reply.Message.Calls, 1024)

	megabyte := strings.Repeat("x", 1<<20)
	for want, body := range map[string]string{
		"more than 1024 tool calls": events(calls...),
		"larger than 16 MiB":        strings.Repeat(events(delta(`"content":"`+megabyte+`"`)), 17),
		"larger than the limit":     "data: " + strings.Repeat(megabyte, 17),
	} {
		_, err := answering(body).ask(chat(t), request(user("go")))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, model.Fatal, failureOf(t, err).Kind)
	}
}
