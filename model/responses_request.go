package model

import (
	"cmp"
	"strings"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model/internal/rawjson"
)

// NewOpenAI returns a model that speaks OpenAI's Responses API. Nothing is stored at OpenAI:
// reasoning comes back encrypted, and is sent again with the history.
func NewOpenAI(o Options) (Model, error) {
	base, err := parseBaseURL(cmp.Or(o.BaseURL, "https://api.openai.com/v1"))
	if err != nil {
		return nil, err
	}
	known := lookUp(openAIModels[:], o.Name)
	if known.name == "" && strings.HasPrefix(o.Name, "gpt-4") {
		known.thinking = neverThinks
	}
	return newProvider("openai", o, known, &responses{o.Name, known.thinking}, base, "/responses", fetch.Header{})
}

// responses is the Responses format.
type responses struct {
	name     string
	thinking thinkingStyle
}

func (*responses) binds() bool { return true }

func (*responses) adapt(req *Request) *Request { return req }

func (r *responses) head(req *Request) []byte {
	b := append(appendField(nil, `{"model":`, r.name), `,"stream":true,"store":false`...)
	if r.thinking != neverThinks {
		b = append(b, `,"include":["reasoning.encrypted_content"]`...)
	}
	b = appendOptional(b, `,"instructions":`, req.Instructions)
	if len(req.Tools) > 0 {
		b = append(b, `,"tools":[`...)
		for _, t := range req.Tools {
			b = appendField(appendComma(b), `{"type":"function","name":`, t.Name)
			b = appendOptional(b, `,"description":`, t.Description)
			// Strict mode, the default here, would make every optional argument a required one.
			b = append(appendSchema(b, `,"parameters":`, t.Schema), `,"strict":false}`...)
		}
		b = append(b, ']')
	}
	return append(b, `,"input":[`...)
}

func (r *responses) message(e *encoder, v view) {
	switch v.role {
	case Tool:
		e.buf = appendRaw(e.buf, `,{"type":"function_call_output","call_id":`, e.resultID(&v))
		e.buf = appendInput(append(e.buf, `,"output":`...), v.text, v.images)
	case Assistant:
		parts, intact := e.parts(&v)
		for _, p := range parts {
			e.buf = appendOutputItem(e.buf, p, intact)
		}
	default:
		if v.images == nil {
			v.text = orPlaceholder(v.text)
		}
		e.buf = appendInput(append(e.buf, `,{"role":"user","content":`...), v.text, v.images)
	}
}

// appendInput appends text and images as the last member of an item.
func appendInput(b, text, images []byte) []byte {
	if images == nil {
		return append(append(b, text...), '}')
	}
	b = append(b, '[')
	if !isBlank(text) {
		b = append(appendRaw(b, `{"type":"input_text","text":`, text), '}')
	}
	for s := rawjson.Scan(images); s.More(); {
		b = append(appendComma(b), `{"type":"input_image","detail":"auto","image_url":`...)
		b = append(appendDataURL(b, s.Value()), '}')
	}
	return append(b, "]}"...)
}

// appendOutputItem sends an item's id only beside its reasoning, which the server would ask for.
func appendOutputItem(b []byte, p part, intact bool) []byte {
	id := member(p.raw, "id")
	switch {
	case p.kind == reasoningPart:
		return appendRaw(b, ",", p.raw)
	case p.kind == callPart:
		b = appendRaw(b, `,{"type":"function_call","call_id":`, p.call.id)
		b = rawjson.AppendString(append(appendRaw(b, `,"name":`, p.call.name), `,"arguments":`...), p.call.args)
	case intact && id != nil:
		b = appendRaw(b, `,{"type":"message","role":"assistant","content":[{"type":"output_text","annotations":[],"text":`, p.text)
		b = append(b, "}]"...)
	default:
		b = appendRaw(b, `,{"role":"assistant","content":`, p.text)
	}
	if intact && id != nil {
		b = appendRaw(b, `,"id":`, id)
	}
	if status := member(p.raw, "status"); status != nil && (p.kind == callPart || (intact && id != nil)) {
		b = appendRaw(b, `,"status":`, status)
	}
	if phase := member(p.raw, "phase"); phase != nil {
		b = appendRaw(b, `,"phase":`, phase)
	}
	return append(b, '}')
}

func (r *responses) tail(_ *encoder, req *Request) []byte {
	const fewestOutputTokens = 16
	b := []byte("]")
	if req.MaxTokens > 0 {
		b = appendCount(b, `,"max_output_tokens":`, max(req.MaxTokens, fewestOutputTokens))
	}
	switch {
	case req.Thinking == "" || r.thinking == neverThinks:
	case req.Thinking != ThinkingOff:
		b = append(appendField(b, `,"reasoning":{"summary":"auto","effort":`, effort(req.Thinking)), '}')
	case r.thinking == alwaysThinks:
		b = append(b, `,"reasoning":{"effort":"low"}`...)
	default:
		b = append(b, `,"reasoning":{"effort":"none"}`...)
	}
	if req.ForceTool != "" {
		b = append(appendField(b, `,"tool_choice":{"type":"function","name":`, req.ForceTool), '}')
	}
	if len(req.AnswerSchema) > 0 {
		b = append(b, `,"text":{"format":{"type":"json_schema","name":"answer","strict":false`...)
		b = append(appendSchema(b, `,"schema":`, req.AnswerSchema), "}}"...)
	}
	return append(appendCacheKey(b, req.CacheKey), '}')
}
