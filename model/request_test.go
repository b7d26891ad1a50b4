package model_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/model"
)

var picture = []model.Image{{MediaType: "image/png", Data: []byte("png")}}

// awkward has images in a message and in results, empty texts, and consecutive user messages.
func awkward() *model.Request {
	return request(
		user(" \n"), model.Message{Role: model.Assistant}, model.Message{Role: model.User, Images: picture},
		model.Message{Role: model.Assistant, Calls: []model.Call{{ID: "a", Name: "f"}, {ID: "b", Name: "f"}, {ID: "c", Name: "f"}}},
		model.Message{Role: model.Tool, CallID: "a", Text: "seen", Images: picture}, result("b", ""),
		model.Message{Role: model.Tool, CallID: "c", Failed: true}, user("and?"),
	)
}

func TestImagesAndEmptyTexts(t *testing.T) {
	const url = `"data:image/png;base64,cG5n"`
	short := strings.NewReplacer("c000002dc", "a", "c000002dd", "b", "c000002de", "c")
	for name, want := range map[string]string{
		"chat": `[{"role":"user","content":"(empty)"},
			{"role":"user","content":[{"type":"image_url","image_url":{"url":` + url + `}}]},
			{"role":"assistant","content":null,"tool_calls":[{"id":"a","type":"function","function":{"name":"f","arguments":"{}"}},
				{"id":"b","type":"function","function":{"name":"f","arguments":"{}"}},{"id":"c","type":"function","function":{"name":"f","arguments":"{}"}}]},
			{"role":"tool","tool_call_id":"a","content":"seen"},{"role":"tool","tool_call_id":"b","content":""},{"role":"tool","tool_call_id":"c","content":""},
			{"role":"user","content":[{"type":"text","text":"The images from the tool results above:"},{"type":"image_url","image_url":{"url":` + url + `}}]},
			{"role":"user","content":"and?"}]`,
		"responses": `[{"role":"user","content":"(empty)"},
			{"role":"user","content":[{"type":"input_image","detail":"auto","image_url":` + url + `}]},
			{"type":"function_call","call_id":"a","name":"f","arguments":"{}"},{"type":"function_call","call_id":"b","name":"f","arguments":"{}"},
			{"type":"function_call","call_id":"c","name":"f","arguments":"{}"},
			{"type":"function_call_output","call_id":"a","output":[{"type":"input_text","text":"seen"},{"type":"input_image","detail":"auto","image_url":` + url + `}]},
			{"type":"function_call_output","call_id":"b","output":""},{"type":"function_call_output","call_id":"c","output":""},
			{"role":"user","content":"and?"}]`,
		"anthropic": `[{"role":"user","content":[{"type":"text","text":"(empty)"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cG5n"}}]},
			{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}},{"type":"tool_use","id":"b","name":"f","input":{}},{"type":"tool_use","id":"c","name":"f","input":{}}]},
			{"role":"user","content":[
				{"type":"tool_result","tool_use_id":"a","content":[{"type":"image","source":{"type":"base64","media_type":"image/png","data":"cG5n"}},{"type":"text","text":"seen"}]},
				{"type":"tool_result","tool_use_id":"b"},{"type":"tool_result","tool_use_id":"c","is_error":true,"content":"(empty)"},
				{"type":"text","text":"and?"}]}]`,
	} {
		body := sent(t, create(t, providers[name], model.Options{}), awkward())
		assert.JSONEq(t, want, short.Replace(body.Get("messages").Raw+body.Get("input").Raw), name)
	}
}

func TestAnthropicRequest(t *testing.T) {
	req := weatherRequest(user("go"))
	req.Tools[0].Schema = []byte(`{"required":["a"],"properties":{"a":{"type":"string"}},"oneOf":[{"properties":{"b":{"type":"number"}}}]}`)
	req.Thinking, req.AnswerSchema = model.ThinkingHigh, []byte(`{"type":"object"}`)
	assert.JSONEq(t, `{"model":"claude-opus-5","stream":true,"max_tokens":128000,"cache_control":{"type":"ephemeral"},
		"tools":[{"name":"weather","cache_control":{"type":"ephemeral"},
			"input_schema":{"type":"object","required":["a"],"properties":{"a":{"type":"string"},"b":{"type":"number"}}}}],
		"system":[{"type":"text","text":"Be brief.","cache_control":{"type":"ephemeral"}}],
		"messages":[{"role":"user","content":[{"type":"text","text":"go"}]}],
		"thinking":{"type":"adaptive","display":"summarized"},
		"output_config":{"effort":"high","format":{"type":"json_schema","schema":{"type":"object"}}}}`,
		sent(t, create(t, model.NewAnthropic, model.Options{Name: "claude-opus-5"}), req).Raw)
}

func TestThinkingFitsTheModel(t *testing.T) {
	for _, c := range []struct {
		format, name string
		req          model.Request
		want         string
	}{
		{"anthropic", "claude-haiku-4-5", model.Request{Thinking: model.ThinkingMedium}, `"max_tokens":64000,"thinking":{"type":"enabled","budget_tokens":8192}`},
		{"anthropic", "claude-haiku-4-5", model.Request{Thinking: model.ThinkingLow, MaxTokens: 500}, `"max_tokens":500`},
		{"anthropic", "claude-opus-5-5", model.Request{Thinking: model.ThinkingOff}, `"max_tokens":128000,"output_config":{"effort":"low"}`},
		{"anthropic", "new", model.Request{Thinking: model.ThinkingHigh, ForceTool: "f"}, `"max_tokens":32000,"tool_choice":{"type":"tool","name":"f"},"thinking":{"type":"disabled"}`},
		{"responses", "gpt-4.1", model.Request{Thinking: model.ThinkingHigh, MaxTokens: 1}, `"max_output_tokens":16`},
		{"responses", "gpt-5", model.Request{Thinking: model.ThinkingOff}, `"reasoning":{"effort":"low"}`},
		{"responses", "gpt-5.4", model.Request{Thinking: model.ThinkingOff}, `"reasoning":{"effort":"none"}`},
	} {
		c.req.History = request(user("go")).History
		body := sent(t, create(t, providers[c.format], model.Options{Name: c.name}), &c.req).Raw
		assert.True(t, strings.HasSuffix(body, "],"+c.want+"}"), body)
	}
}

func anyText(t *rapid.T, label string) string {
	pieces := rapid.SampledFrom([]string{`"`, `\`, `\"`, ",", ":", "}", "]", "{", `,"text":"`, "\n", "\x00", " ", "<é>", "\u2028", "🙂", "a"})
	return strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, label), "")
}

func anyTurn(t *rapid.T) []model.Message {
	var images []model.Image
	if rapid.Bool().Draw(t, "images") {
		images = picture
	}
	if rapid.Bool().Draw(t, "user") {
		return []model.Message{{Role: model.User, Text: anyText(t, "text"), Images: images}}
	}
	turn := []model.Message{{
		Role: model.Assistant, Text: anyText(t, "text"), Reasoning: anyText(t, "reasoning"),
		Model: rapid.SampledFrom([]string{"", "openai/m", "anthropic/m", "openai-compatible/m"}).Draw(t, "model"),
	}}
	for i := range rapid.IntRange(0, 2).Draw(t, "calls") {
		call := model.Call{ID: anyText(t, "id") + "xy"[i:], Name: anyText(t, "name"), Args: []byte(`{"a":[` + quote(anyText(t, "arg")) + `]}`)}
		turn[0].Calls = append(turn[0].Calls, call)
		turn = append(turn, model.Message{
			Role: model.Tool, CallID: call.ID, Name: call.Name, Failed: rapid.Bool().Draw(t, "failed"),
			Details: call.Args, Images: images, Text: anyText(t, "result"),
		})
	}
	return turn
}

func TestAGrowingHistoryRendersAsAFreshOneDoes(t *testing.T) {
	models := []model.Model{chat(t), chatAt(t, "api.mistral.ai"), create(t, model.NewOpenAI, model.Options{}), create(t, model.NewAnthropic, model.Options{})}
	rapid.Check(t, func(rt *rapid.T) {
		req, m := request(user("go")), models[0]
		for range 12 {
			switch rapid.IntRange(0, 5).Draw(rt, "change") {
			case 0:
				m = models[rapid.IntRange(0, len(models)-1).Draw(rt, "model")]
			case 1:
				req.Instructions = anyText(rt, "instructions")
			}
			for _, message := range anyTurn(rt) {
				req.History.Add(message)
				var decoded model.Message
				require.NoError(rt, json.Unmarshal(req.History.Stored(req.History.Len()-1), &decoded))
				require.Equal(rt, message, decoded)
			}
			require.Equal(rt, sent(t, m, restarted(req)).Raw, sent(t, m, req).Raw)
		}
	})
}

func TestTheStoredFormIsAlwaysOneLineOfJSON(t *testing.T) {
	m := model.Message{
		Role: model.Assistant, Text: "<a\xff>", Details: []byte("{\n\"a\": \"\xfe\"}"), Opaque: []byte("not JSON"),
		Calls: []model.Call{{ID: "1", Name: "f"}, {ID: "2", Name: "f", Args: []byte("[1]")}},
	}
	stored := m.AppendJSON([]byte("kept"))
	assert.True(t, utf8.Valid(stored))
	assert.Equal(t, `kept{"role":"assistant","calls":[{"id":"1","name":"f","args":{}},`+
		`{"id":"2","name":"f","args":{},"invalid":"the arguments must be a JSON object, not [1]"}],`+
		`"opaque":"not JSON","details":{"a":"`+"\uFFFD"+`"},"text":"<a`+"\uFFFD"+`>"}`, string(stored))
}

func TestAClonedHistoryGrowsApart(t *testing.T) {
	original := request(user("1"), user("2"), user("3")).History
	clone := original.Clone()
	clone.Add(user("clone"))
	original.Add(user("original"))
	assert.Contains(t, string(clone.Stored(3)), "clone")
}
