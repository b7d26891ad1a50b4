package model

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model/internal/rawjson"
)

// NewAnthropic returns a model that speaks Anthropic's Messages API, with prompt caching on.
func NewAnthropic(o Options) (Model, error) {
	base, err := parseBaseURL(cmp.Or(o.BaseURL, "https://api.anthropic.com"))
	if err != nil {
		return nil, err
	}
	base.Path = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/v1")
	known := lookUp(anthropicModels[:], o.Name)
	header := fetch.Header{
		"anthropic-version": "2026-10-21",
		// Without this a page's requests are refused. It means nothing on other hosts.
		"anthropic-dangerous-direct-browser-access": "true",
	}
	if key := strings.TrimSpace(o.APIKey); key != "" && o.BaseURL != "" {
		header["x-api-key"] = key // where gateways written for older clients look
	}
	const unknownMaxOutput = 32_000
	format := &anthropic{o.Name, known.thinking, cmp.Or(known.maxOutput, unknownMaxOutput)}
	return newProvider("anthropic", o, known, format, base, "/v1/messages", header)
}

// anthropic is the Messages format.
type anthropic struct {
	name      string
	thinking  thinkingStyle
	maxOutput int
}

const cacheMark = `,"cache_control":{"type":"ephemeral"}`

func (*anthropic) binds() bool { return true }

func (*anthropic) adapt(req *Request) *Request { return req }

// head marks the ends of the tools and of the instructions, which other conversations share. The
// mark at the top level follows the last message, so no message is ever encoded with one.
func (a *anthropic) head(req *Request) []byte {
	b := append(appendField(nil, `{"model":`, a.name), `,"stream":true`+cacheMark...)
	if len(req.Tools) > 0 {
		b = append(b, `,"tools":[`...)
		for i, t := range req.Tools {
			b = appendField(appendComma(b), `{"name":`, t.Name)
			b = appendOptional(b, `,"description":`, t.Description)
			b = appendSchema(b, `,"input_schema":`, plainRoot(t.Schema))
			if i == len(req.Tools)-1 {
				b = append(b, cacheMark...)
			}
			b = append(b, '}')
		}
		b = append(b, ']')
	}
	if strings.TrimSpace(req.Instructions) != "" {
		b = append(appendField(b, `,"system":[{"type":"text","text":`, req.Instructions), cacheMark+"}]"...)
	}
	return append(b, `,"messages":[`...)
}

// plainRoot makes a schema's root an object without anyOf, oneOf or allOf, which Anthropic refuses
// there. It offers the properties of every branch; arguments are still checked against the original.
func plainRoot(schema []byte) []byte {
	root := gjson.ParseBytes(schema)
	if !root.IsObject() || (root.Get("type").Str == "object" && !first(root, "anyOf", "oneOf", "allOf").Exists()) {
		return schema
	}
	members, properties := map[string]any{}, map[string]json.RawMessage{}
	offer := func(branch gjson.Result) {
		for name, property := range branch.Get("properties").Map() {
			if properties[name] == nil {
				properties[name] = json.RawMessage(property.Raw)
			}
		}
	}
	offer(root)
	root.ForEach(func(key, value gjson.Result) bool {
		if key.Str != "anyOf" && key.Str != "oneOf" && key.Str != "allOf" {
			members[key.Str] = json.RawMessage(value.Raw)
			return true
		}
		for _, branch := range value.Array() {
			offer(branch)
		}
		return true
	})
	members["type"], members["properties"] = "object", properties
	plain, err := json.Marshal(members) // in the order of the names, so the same every time
	if err != nil {
		return schema
	}
	return plain
}

// openTurn continues the last message if it has this role. It is left open for the tail to close,
// so results and the user's messages that follow them make one message, with the results first.
func openTurn(e *encoder, role Role) []byte {
	if e.last == role {
		return e.buf
	}
	if e.last != "" {
		e.buf = append(e.buf, "]}"...)
	}
	e.last = role
	return append(appendField(e.buf, `,{"role":`, string(role)), `,"content":[`...)
}

func (a *anthropic) message(e *encoder, v view) {
	switch v.role {
	case Tool:
		e.buf = appendResult(appendComma(openTurn(e, User)), e.resultID(&v), &v)
	case Assistant:
		parts, _ := e.parts(&v)
		for _, p := range parts {
			switch b := openTurn(e, Assistant); p.kind {
			case reasoningPart:
				e.buf = append(appendComma(b), p.raw...)
			case textPart:
				e.buf = appendBlocks(b, p.text, nil)
			case callPart:
				b = appendRaw(appendComma(b), `{"type":"tool_use","id":`, p.call.id)
				e.buf = append(appendRaw(appendRaw(b, `,"name":`, p.call.name), `,"input":`, p.call.args), '}')
			}
		}
	default:
		if v.images == nil {
			v.text = orPlaceholder(v.text)
		}
		e.buf = appendBlocks(openTurn(e, User), v.text, v.images)
	}
}

func appendResult(b, id []byte, v *view) []byte {
	b = appendRaw(b, `{"type":"tool_result","tool_use_id":`, id)
	switch {
	case v.failed: // which must have text, and only text
		b = appendRaw(b, `,"is_error":true,"content":`, orPlaceholder(v.text))
	case v.images != nil || !isBlank(v.text):
		b = append(appendBlocks(append(b, `,"content":[`...), v.text, v.images), ']')
	}
	return append(b, '}')
}

func appendBlocks(b, text, images []byte) []byte {
	for s := rawjson.Scan(images); s.More(); {
		// A stored image has the members of Anthropic's source.
		b = appendRaw(appendComma(b), `{"type":"image","source":{"type":"base64",`, rawjson.Inside(s.Value()))
		b = append(b, "}}"...)
	}
	if !isBlank(text) {
		b = append(appendRaw(appendComma(b), `{"type":"text","text":`, text), '}')
	}
	return b
}

func (a *anthropic) tail(_ *encoder, req *Request) []byte {
	limit := a.maxOutput
	if req.MaxTokens > 0 {
		limit = req.MaxTokens
	}
	b := appendCount([]byte("]}]"), `,"max_tokens":`, limit)
	thinking := req.Thinking
	if req.ForceTool != "" {
		b = append(appendField(b, `,"tool_choice":{"type":"tool","name":`, req.ForceTool), '}')
		thinking = ThinkingOff // a forced call cannot follow thinking
	}
	var output []byte
	switch {
	case thinking == "":
	case thinking == ThinkingOff && a.thinking == alwaysThinks:
		output = append(output, `,"effort":"low"`...)
	case thinking == ThinkingOff:
		b = append(b, `,"thinking":{"type":"disabled"}`...)
	case a.thinking == thinksByBudget:
		const smallestBudget = 1024
		if budget := min(thinkingBudget(thinking), limit/2); budget >= smallestBudget {
			b = append(appendCount(b, `,"thinking":{"type":"enabled","budget_tokens":`, budget), '}')
		}
	default:
		b = append(b, `,"thinking":{"type":"adaptive","display":"summarized"}`...)
		output = appendField(output, `,"effort":`, string(thinking))
	}
	if len(req.AnswerSchema) > 0 {
		output = append(appendSchema(output, `,"format":{"type":"json_schema","schema":`, req.AnswerSchema), '}')
	}
	if output != nil {
		b = append(appendRaw(b, `,"output_config":{`, output[1:]), '}')
	}
	return append(b, '}')
}

func thinkingBudget(t Thinking) int {
	switch t {
	case ThinkingLow:
		return 2048
	case ThinkingMedium:
		return 8192
	default:
		return 16384
	}
}
