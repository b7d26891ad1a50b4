package model

import (
	"bytes"
	"slices"
	"strings"
	"unicode"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// chat is the Chat Completions format.
type chat struct {
	name    string
	dialect Dialect
}

// binds is true of Claude behind a gateway, whose signed reasoning comes in reasoning_details.
func (c *chat) binds() bool { return strings.Contains(c.name, "claude") }

func (c *chat) adapt(req *Request) *Request {
	switch {
	case req.ForceTool != "" && c.dialect == DialectGeneric:
		// llama.cpp ignores a tool_choice that names a tool, but obeys "required" with one on offer.
		narrowed := *req
		narrowed.Tools = slices.DeleteFunc(slices.Clone(req.Tools), func(t ToolSpec) bool { return t.Name != req.ForceTool })
		return &narrowed
	case len(req.AnswerSchema) > 0 && c.dialect == DialectDeepSeek:
		// DeepSeek promises JSON but takes no schema.
		told := *req
		told.Instructions += "\n\nGive your final answer as JSON that follows this schema: " + string(req.AnswerSchema)
		return &told
	}
	return req
}

func (c *chat) head(req *Request) []byte {
	b := append(appendField(nil, `{"model":`, c.name), `,"stream":true`...)
	if c.dialect != DialectMistral { // which refuses unknown fields, and reports usage unasked
		b = append(b, `,"stream_options":{"include_usage":true}`...)
	}
	if len(req.Tools) > 0 {
		b = append(b, `,"tools":[`...)
		for _, t := range req.Tools {
			b = appendField(appendComma(b), `{"type":"function","function":{"name":`, t.Name)
			b = appendOptional(b, `,"description":`, t.Description)
			b = append(appendSchema(b, `,"parameters":`, t.Schema), "}}"...)
		}
		b = append(b, ']')
	}
	b = append(b, `,"messages":[`...)
	if req.Instructions != "" {
		b = append(appendField(b, `{"role":"system","content":`, req.Instructions), "},"...)
	}
	return b
}

func (c *chat) message(e *encoder, v view) {
	switch v.role {
	case Tool:
		e.buf = appendRaw(e.buf, `,{"role":"tool","tool_call_id":`, e.resultID(&v))
		e.buf = append(appendRaw(e.buf, `,"content":`, v.text), '}')
		if v.images != nil {
			e.images = append(e.images, v.images)
		}
	case Assistant:
		if !v.hasText() && v.calls == nil {
			return
		}
		var opaque []byte
		bound := true
		if e.wrote(&v) {
			opaque = v.opaque
			bound = !c.binds() || e.stillBound(opaque)
		}
		e.buf, e.images = c.appendResultImages(e.buf, e), nil
		c.assistant(e, &v, opaque, bound)
	default:
		if e.images != nil {
			e.buf, e.images, e.last = c.appendResultImages(e.buf, e), nil, User
		}
		e.buf = c.appendUser(e.buf, e.last, v.text, v.images)
	}
	e.last = v.role
}

// appendResultImages sends the images of tool results, which may hold only text, as the user's.
func (c *chat) appendResultImages(b []byte, e *encoder) []byte {
	if e.images == nil {
		return b
	}
	return c.appendUser(b, Tool, []byte(`"The images from the tool results above:"`), e.images...)
}

func (c *chat) appendUser(b []byte, after Role, text []byte, imageLists ...[]byte) []byte {
	if after == Tool && c.dialect == DialectMistral { // which refuses a user's message after a result
		b = append(b, `,{"role":"assistant","content":"I have the results."}`...)
	}
	b = append(b, `,{"role":"user","content":`...)
	if imageLists[0] == nil {
		return append(append(b, orPlaceholder(text)...), '}')
	}
	b = append(b, '[')
	if !isBlank(text) {
		b = append(appendRaw(b, `{"type":"text","text":`, text), '}')
	}
	for _, list := range imageLists {
		for images := rawjson.Scan(list); images.More(); {
			b = append(appendComma(b), `{"type":"image_url","image_url":{"url":`...)
			b = append(appendDataURL(b, images.Value()), "}}"...)
		}
	}
	return append(b, "]}"...)
}

func (c *chat) assistant(e *encoder, v *view, opaque []byte, bound bool) {
	b := append(e.buf, `,{"role":"assistant","content":`...)
	if v.hasText() {
		b = append(b, v.text...)
	} else {
		b = append(b, "null"...)
	}
	switch details, field := member(opaque, "details"), member(opaque, "field"); {
	case c.dialect == DialectDeepSeek && field == nil: // demanded even where there was none
		b = append(b, `,"reasoning_content":""`...)
	case !bound, c.dialect.in(DialectGroq, DialectMistral, DialectOpenAI, DialectAzure, DialectGemini):
	case details != nil:
		b = appendRaw(b, `,"reasoning_details":`, details)
	case field != nil:
		b = appendRaw(appendRaw(b, ",", field), ":", v.reasoning)
	}
	e.readCalls(v, c.acceptsID)
	if len(e.calls) > 0 {
		b = append(b, `,"tool_calls":[`...)
		extras := rawjson.Scan(member(opaque, "extras"))
		for i, call := range e.calls {
			b = appendRaw(appendComma(b), `{"id":`, call.id)
			b = appendRaw(b, `,"type":"function","function":{"name":`, call.name)
			b = append(rawjson.AppendString(append(b, `,"arguments":`...), call.args), '}')
			if extra := extras.Value(); bytes.HasPrefix(extra, []byte("{")) {
				b = appendRaw(b, `,"extra_content":`, extra)
			} else if i == 0 && c.dialect == DialectGemini && !e.wrote(v) {
				// Gemini demands a signature on a turn's first call. This is its value for other models' calls.
				b = append(b, `,"extra_content":{"google":{"thought_signature":"skip_thought_signature_validator"}}`...)
			}
			b = append(b, '}')
		}
		b = append(b, ']')
	}
	e.buf = append(b, '}')
}

func (c *chat) acceptsID(id []byte) bool {
	if c.dialect == DialectMistral {
		return len(id) == 9 && isName(id) && !bytes.ContainsAny(id, "_-")
	}
	return len(id) > 0
}

func (c *chat) tail(e *encoder, req *Request) []byte {
	b := append(c.appendResultImages(nil, e), ']')
	switch {
	case req.MaxTokens <= 0:
	case c.dialect.in(DialectOpenAI, DialectAzure):
		b = appendCount(b, `,"max_completion_tokens":`, req.MaxTokens)
	default:
		b = appendCount(b, `,"max_tokens":`, req.MaxTokens)
	}
	switch {
	case req.Thinking == "":
	case c.dialect == DialectOpenRouter:
		b = append(appendField(b, `,"reasoning":{"effort":`, effort(req.Thinking)), '}')
	case c.dialect == DialectDeepSeek && req.Thinking == ThinkingOff:
		b = append(b, `,"thinking":{"type":"disabled"}`...)
	case c.dialect == DialectDeepSeek:
		b = append(b, `,"thinking":{"type":"enabled"}`...)
	default:
		b = appendField(b, `,"reasoning_effort":`, effort(req.Thinking))
	}
	switch {
	case req.ForceTool == "":
	case c.dialect == DialectGeneric:
		b = append(b, `,"tool_choice":"required"`...)
	default:
		b = append(appendField(b, `,"tool_choice":{"type":"function","function":{"name":`, req.ForceTool), "}}"...)
	}
	switch {
	case len(req.AnswerSchema) == 0:
	case c.dialect == DialectDeepSeek:
		b = append(b, `,"response_format":{"type":"json_object"}`...)
	default:
		b = append(b, `,"response_format":{"type":"json_schema","json_schema":{"name":"answer"`...)
		b = append(appendSchema(b, `,"schema":`, req.AnswerSchema), "}}"...)
	}
	if c.dialect == DialectOpenAI {
		b = appendCacheKey(b, req.CacheKey)
	}
	return append(b, '}')
}

// effort is OpenAI's name for a level of thinking.
func effort(t Thinking) string {
	if t == ThinkingOff {
		return "none"
	}
	return string(t)
}

// appendCacheKey keeps the end of a key that is longer than OpenAI allows, where keys differ most.
func appendCacheKey(b []byte, key string) []byte {
	return appendOptional(b, `,"prompt_cache_key":`, key[max(0, len(key)-64):])
}

// isBlank reports whether an encoded string holds only white space, which providers refuse as content.
func isBlank(quoted []byte) bool {
	for s := rawjson.Inside(quoted); ; s = s[2:] {
		if s = bytes.TrimLeftFunc(s, unicode.IsSpace); len(s) < 2 || s[0] != '\\' || strings.IndexByte("nrt", s[1]) < 0 {
			return len(s) == 0
		}
	}
}

func orPlaceholder(quoted []byte) []byte {
	if isBlank(quoted) {
		return []byte(`"(empty)"`)
	}
	return quoted
}
