package model_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/model"
)

func stream(t testing.TB, name string) string {
	body, err := os.ReadFile("testdata/" + name + ".sse")
	require.NoError(t, err)
	return string(body)
}

func answered(req *model.Request, m model.Message) *model.Request {
	req.History.Add(m)
	for _, c := range m.Calls {
		req.History.Add(result(c.ID, "sunny"))
	}
	return req
}

// restarted is req as a new process would have it: the stored messages and nothing cached.
func restarted(req *model.Request) *model.Request {
	again := *req
	again.History = req.History.Clone()
	return &again
}

func weatherRequest(messages ...model.Message) *model.Request {
	req := request(messages...)
	req.Instructions, req.Tools = "Be brief.", []model.ToolSpec{{Name: "weather", Schema: []byte(`{"type":"object"}`)}}
	return req
}

var signedFormats = map[string]struct{ list, signature, want string }{
	"anthropic": {"messages", "c2lnbmVk", `[
		{"role":"user","content":[{"type":"text","text":"go"}]},
		{"role":"assistant","content":[
			{"type":"thinking","thinking":"Ask about \"Tromsø\".","signature":"c2lnbmVk"},
			{"type":"text","text":"Så, "},
			{"type":"redacted_thinking","data":"aGlkZGVu"},
			{"type":"thinking","thinking":"","signature":"ZW1wdHk="},
			{"type":"text","text":"checking."},
			{"type":"tool_use","id":"toolu_1","name":"weather","input":{"city":"Tromsø"}}]},
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1","content":[{"type":"text","text":"sunny"}]}]}]`},
	"responses": {"input", "ZmluYWw=", `[
		{"role":"user","content":"go"},
		{"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"Ask about \"Tromsø\"."}],"encrypted_content":"ZmluYWw="},
		{"type":"message","id":"msg_1","role":"assistant","status":"completed","phase":"commentary","content":[{"type":"output_text","annotations":[],"text":"Så, checking."}]},
		{"type":"function_call","id":"fc_1","status":"completed","call_id":"call_1","name":"weather","arguments":"{\"city\":\"Tromsø\"}"},
		{"type":"function_call_output","call_id":"call_1","output":"sunny"}]`},
}

func TestSignedFormatsAreRead(t *testing.T) {
	for name := range signedFormats {
		eachFraming(t, stream(t, name), func(t *testing.T, s *server) {
			reply, err := s.ask(create(t, providers[name], model.Options{}), weatherRequest(user("go")))
			require.NoError(t, err)
			assert.Equal(t, "Så, checking.", reply.Message.Text)
			assert.Equal(t, `Ask about "Tromsø".`, strings.TrimSpace(reply.Message.Reasoning))
			assert.Equal(t, model.Delta{Text: reply.Message.Text, Reasoning: reply.Message.Reasoning}, s.deltas)
			assert.Equal(t, []string{`weather{"city":"Tromsø"}`}, describe(reply.Message.Calls))
			assert.Equal(t, model.Usage{Input: 130, Output: 42, CacheRead: 100, CacheWrite: 20}, reply.Usage)
			assert.Equal(t, model.StopEnd, reply.Stop)
		})
	}
}

// Signed reasoning is stored, the process dies, and another builds the next request. The provider
// must get its blocks back as it wrote them, after the very bytes it has already seen and cached.
func TestSignedReasoningSurvivesARestart(t *testing.T) {
	for name, f := range signedFormats {
		m, req, s := create(t, providers[name], model.Options{}), weatherRequest(user("go")), answering(stream(t, name))
		reply, err := s.ask(m, req)
		require.NoError(t, err)
		live := sent(t, m, answered(req, reply.Message))
		cold := sent(t, create(t, providers[name], model.Options{}), restarted(req))

		assert.Equal(t, live.Raw, cold.Raw)
		assert.JSONEq(t, f.want, cold.Get(f.list).Raw)
		before, _, _ := strings.Cut(s.sent, `"go"`)
		assert.True(t, strings.HasPrefix(cold.Raw, before+`"go"`))
	}
}

func TestReasoningIsDroppedWhenWhatPrecededItChanges(t *testing.T) {
	for name, f := range signedFormats {
		m, body := create(t, providers[name], model.Options{}), stream(t, name)
		old := replyTo(t, m, weatherRequest(user("go")), body).Message
		signatures := func(m model.Model, req *model.Request) int { return strings.Count(sent(t, m, req).Raw, f.signature) }

		for change, edit := range map[string]func(*model.Request){
			"instructions": func(r *model.Request) { r.Instructions = "Be brisk." },
			"tools":        func(r *model.Request) { r.Tools = append(r.Tools, model.ToolSpec{Name: "new"}) },
			"compaction":   func(r *model.Request) { r.History = answered(request(user("a summary")), old).History },
		} {
			req := answered(weatherRequest(user("go")), old)
			req.Thinking, req.MaxTokens, req.ForceTool = model.ThinkingHigh, 5000, "weather"
			require.Equal(t, 1, signatures(m, req), "other settings are not bound")
			edit(req)
			after := sent(t, m, req).Raw
			assert.NotRegexp(t, f.signature+`|redacted_thinking|"(rs|fc|msg)_1"`, after, change)
			assert.Contains(t, after, "checking.")
			assert.Equal(t, name == "responses", strings.Contains(after, `"phase":"commentary"`))

			answered(req, replyTo(t, m, req, body).Message)
			assert.Equal(t, 1, signatures(m, req), "reasoning from after the %s goes back", change)
			assert.Equal(t, sent(t, m, req).Raw, sent(t, m, restarted(req)).Raw)
		}
		other := create(t, providers[name], model.Options{Name: "other"})
		assert.Zero(t, signatures(other, answered(weatherRequest(user("go")), old)))
	}
}

func TestClaudeBehindAGatewayIsBoundToo(t *testing.T) {
	body := events(delta(`"content":"a","reasoning_details":[{"type":"reasoning.text","text":"hm","signature":"SIGNED"}]`), "[DONE]")
	for name, keptAfterEdit := range map[string]bool{"anthropic/claude-opus-5": false, "google/gemini": true} {
		m, req := create(t, model.NewOpenAICompatible, model.Options{Name: name}), request(user("go"))
		answered(req, replyTo(t, m, req, body).Message).History.Add(user("on"))
		assert.Contains(t, sent(t, m, req).Raw, "SIGNED")
		req.Instructions = "New."
		assert.Equal(t, keptAfterEdit, strings.Contains(sent(t, m, req).Raw, "SIGNED"))
	}
}

func TestARewrittenReplyIsSentAsRewritten(t *testing.T) {
	for name := range signedFormats {
		m := create(t, providers[name], model.Options{})
		message := replyTo(t, m, weatherRequest(user("go")), stream(t, name)).Message
		message.Text, message.Calls = "日本語", nil
		req := answered(weatherRequest(user("go")), message)
		req.History.Add(user("on"))
		body := sent(t, m, req).Raw
		assert.NotRegexp(t, `checking|tool_use|function_call|\x{FFFD}`, body)
		assert.Regexp(t, `日.*本.*語`, body)

		message.Text = ""
		req = answered(weatherRequest(user("go")), message)
		req.History.Add(user("on"))
		assert.NotRegexp(t, `assistant|"reasoning"`, sent(t, m, req).Raw, "reasoning may not come last")
	}
}

func TestChangeOfProvider(t *testing.T) {
	// The first model gave one id in both turns, in a shape that others refuse.
	turn := model.Message{
		Role: model.Assistant, Model: "openai-compatible/kimi", Reasoning: "PRIVATE", Opaque: []byte(`{"field":"PRIVATE"}`),
		Details: []byte(`"PRIVATE"`), Calls: []model.Call{{ID: "functions.f:0", Name: "f"}, {ID: "functions.f:1", Name: "f"}},
	}
	req := answered(answered(request(user("go")), turn), turn)
	for name, paths := range map[string][2]string{
		"chat":      {"messages.#.tool_calls.#.id|@flatten", "messages.#.tool_call_id"},
		"responses": {`input.#(type=="function_call")#.call_id`, `input.#(type=="function_call_output")#.call_id`},
		"anthropic": {"messages.#.content.#.id|@flatten", "messages.#.content.#.tool_use_id|@flatten"},
	} {
		body := sent(t, create(t, providers[name], model.Options{}), req)
		assert.NotContains(t, body.Raw, "PRIVATE")
		assert.Equal(t, `["c000000sg","c000000sh","c0000035s","c0000035t"]`, body.Get(paths[0]).Raw, name)
		assert.Equal(t, body.Get(paths[0]).Raw, body.Get(paths[1]).Raw)
	}
}

// Wherever a stream of these formats is cut before its stop reason, no reply comes of it.
func TestSignedFormatsCutShort(t *testing.T) {
	for name, end := range map[string]string{"anthropic": `"stop_reason":"tool_use"`, "responses": "event: response.completed"} {
		m, body := create(t, providers[name], model.Options{}), stream(t, name)
		for n := range strings.Index(body, end) {
			_, err := answering(body[:n]).ask(m, request(user("go")))
			require.Equal(t, model.Retry, failureOf(t, err).Kind, body[:n])
		}
	}
}

func TestSignedFormatsEndings(t *testing.T) {
	type outcome struct {
		stop    model.Stop
		invalid bool
		kind    model.ErrorKind
	}
	const stop, completed = `"stop_reason":"tool_use"`, `{"type":"response.completed","response":{`
	for _, c := range []struct {
		format, old, new string
		want             outcome
	}{
		{"anthropic", stop, `"stop_reason":"max_tokens"`, outcome{stop: model.StopLength, invalid: true}},
		{"anthropic", stop, `"stop_reason":"model_context_window_exceeded"`, outcome{stop: model.StopLength, invalid: true}},
		{"anthropic", stop, `"stop_reason":"refusal"`, outcome{stop: model.StopRefusal, invalid: true}},
		{"anthropic", stop, `"stop_reason":"pause_turn"`, outcome{stop: model.StopPause}},
		{"anthropic", stop, `"stop_reason":"something_new"`, outcome{stop: model.StopEnd}},
		{"anthropic", stop, `"stop_reason":"schema_enforcement_failed"`, outcome{kind: model.Retry}},
		{"anthropic", `{"type":"content_block_stop","index":5}`, `{"type":"ping"}`, outcome{stop: model.StopEnd, invalid: true}},
		{"anthropic", `{"type":"ping"}`, `{"type":"error","error":{"type":"overloaded_error"}}`, outcome{kind: model.Retry}},
		{"anthropic", `{"type":"ping"}`, `{"type":"error","error":{"type":"invalid_request_error"}}`, outcome{kind: model.Fatal}},
		{"responses", completed, `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"},`, outcome{stop: model.StopLength, invalid: true}},
		{"responses", completed, `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"},`, outcome{stop: model.StopRefusal, invalid: true}},
		{"responses", completed, `{"type":"response.failed","response":{"error":{"code":"server_error"},`, outcome{kind: model.Retry}},
		{"responses", completed, `{"type":"response.failed","response":{"error":{"code":"context_length_exceeded"},`, outcome{kind: model.Overflow}},
		{"responses", completed, `{"type":"error","code":"insufficient_quota","x":{`, outcome{kind: model.Fatal}},
		{"responses", `"output_index"`, `"ignored"`, outcome{stop: model.StopEnd}},
	} {
		body := stream(t, c.format)
		require.Contains(t, body, c.old)
		reply, err := answering(strings.ReplaceAll(body, c.old, c.new)).ask(create(t, providers[c.format], model.Options{}), request(user("go")))
		if err != nil {
			assert.Equal(t, c.want, outcome{kind: failureOf(t, err).Kind}, c.new)
			continue
		}
		require.Len(t, reply.Message.Calls, 1)
		assert.Equal(t, "Så, checking.", reply.Message.Text)
		assert.Equal(t, c.want, outcome{stop: reply.Stop, invalid: reply.Message.Calls[0].Invalid != ""}, c.new)
	}
}

func TestEncryptedReasoningThatComesLateOrNever(t *testing.T) {
	m, body := create(t, model.NewOpenAI, model.Options{}), stream(t, "responses")
	next := func(omissions int) string {
		reply := replyTo(t, m, request(user("go")), strings.Replace(body, `"ZmluYWw="`, "null", omissions))
		return sent(t, m, answered(request(user("go")), reply.Message)).Get("input").Raw
	}
	assert.JSONEq(t, signedFormats["responses"].want, next(1))
	assert.NotRegexp(t, `reasoning|fc_1|msg_1`, next(2))
}

func TestSignedFormatsAsPlainJSON(t *testing.T) {
	_, final, _ := strings.Cut(stream(t, "responses"), `{"type":"response.completed","response":`)
	for name, body := range map[string]string{
		"responses": strings.TrimSuffix(strings.TrimSpace(final), "}"),
		"anthropic": `{"content":[{"type":"thinking","thinking":"Ask about \"Tromsø\".","signature":"c2lnbmVk"},{"type":"text","text":"Så, "},
			{"type":"redacted_thinking","data":"aGlkZGVu"},{"type":"thinking","thinking":"","signature":"ZW1wdHk="},{"type":"text","text":"checking."},
			{"type":"tool_use","id":"toolu_1","name":"weather","input":{"city":"Tromsø"}}],"stop_reason":"tool_use",
			"usage":{"input_tokens":10,"output_tokens":42,"cache_read_input_tokens":100,"cache_creation_input_tokens":20}}`,
	} {
		m := create(t, providers[name], model.Options{})
		assert.Equal(t, replyTo(t, m, request(user("go")), stream(t, name)), replyTo(t, m, request(user("go")), body))
	}
}
