package model

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// chatParser reads Chat Completions as servers really send it.
type chatParser struct {
	*draft
	calls   chatCalls
	details reasoningDetails
	// field is the name under which the reasoning came.
	field string

	// before and after are what surrounded the text in the last chunk that added nothing else. The
	// next usually differs only in its text, and then needs no parsing.
	before, after string
	// content is the current chunk's text, and adds counts everything that the chunk added.
	content gjson.Result
	adds    int
}

func (c *chat) parser(d *draft) parser { return &chatParser{draft: d, calls: chatCalls{draft: d}} }

func (p *chatParser) shortcut(data []byte) bool {
	end := len(data) - len(p.after)
	if p.before == "" || end < len(p.before) || string(data[:len(p.before)]) != p.before || string(data[end:]) != p.after {
		return false
	}
	text := data[len(p.before):end]
	for _, c := range text {
		if c == '"' || c == '\\' || c < ' ' {
			quoted := data[len(p.before)-1 : end+1]
			if !json.Valid(quoted) {
				return false
			}
			p.addText(gjson.ParseBytes(quoted).Str)
			return true
		}
	}
	p.grow(len(text))
	p.text.Write(text)
	return true
}

func (p *chatParser) whole(body string) {
	if result := gjson.Get(body, "result"); result.IsObject() { // Workers AI's envelope
		body = result.Raw
	}
	if !first(gjson.Parse(body), "choices", "response", "tool_calls").Exists() {
		p.fail(classify(0, nil, body))
		return
	}
	p.event(body)
}

func (p *chatParser) event(data string) {
	p.before, p.content, p.adds = "", gjson.Result{}, 0
	finish := ""
	gjson.Parse(data).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "choices":
			value.ForEach(func(_, choice gjson.Result) bool {
				finish = p.choice(choice)
				return false
			})
		case "usage":
			p.readUsage(value)
		case "x_groq":
			p.readUsage(value.Get("usage"))
			p.readError(value.Get("error"))
		case "error":
			p.readError(value)
		case "object":
			if value.Str == "error" {
				p.fail(classify(0, nil, data))
			}
		case "response": // this and the next are Workers AI's own format
			p.adds++
			p.addText(argsText(value))
		case "tool_calls":
			p.adds++
			p.calls.addAll(value, true)
		}
		return true
	})
	p.readFinish(finish) // last, so that an error object decides what kind of failure it is
	if c := p.content; p.adds == 0 && c.Type == gjson.String && strings.HasPrefix(data[c.Index:], c.Raw) {
		p.before, p.after = data[:c.Index+1], data[c.Index+len(c.Raw)-1:]
	}
}

func (p *chatParser) choice(choice gjson.Result) (finish string) {
	var delta, message gjson.Result
	choice.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "delta":
			delta = value
		case "message":
			message = value
		case "finish_reason":
			finish = value.Str
		case "usage":
			p.readUsage(value)
		case "error":
			p.readError(value)
		}
		return true
	})
	if delta.IsObject() {
		p.delta(delta, false)
	} else if p.size == 0 { // a whole message after deltas only repeats them
		p.delta(message, true)
		p.adds++
	}
	return finish
}

func (p *chatParser) delta(delta gjson.Result, whole bool) {
	reasoned := false
	var details, extra gjson.Result
	delta.ForEach(func(key, value gjson.Result) bool {
		if value.Type == gjson.Null || value.Raw == "[]" {
			return true
		}
		switch key.Str {
		case "content":
			if p.content.Exists() {
				p.adds++
			}
			p.content = value
			p.readContent(value)
		case "reasoning_content", "reasoning", "reasoning_text":
			if p.field == "" || (value.Str != "" && p.reasoning.Len() == 0) {
				p.field = strings.Clone(key.Str)
			}
			if value.Str != "" && !reasoned {
				reasoned = true
				p.adds++
				p.addReasoning(value.Str)
			}
		case "reasoning_details":
			p.adds++
			details = value
		case "refusal":
			if value.Str != "" {
				p.adds++
				p.refused = true
				p.addText(value.Str)
			}
		case "tool_calls":
			p.adds++
			p.calls.addAll(value, whole)
		case "function_call":
			p.adds++
			p.calls.add(value, whole)
		case "extra_content":
			p.adds++
			extra = value
		}
		return true
	})
	p.calls.attach(p.calls.latest(), extra)
	if details.IsArray() {
		details.ForEach(func(_, detail gjson.Result) bool {
			if text := p.details.add(p.draft, detail); !reasoned {
				p.addReasoning(text)
			}
			return true
		})
	}
}

// readContent takes a string, or Mistral's list of text and thinking parts.
func (p *chatParser) readContent(content gjson.Result) {
	if !content.IsArray() {
		p.addText(content.String())
		return
	}
	content.ForEach(func(_, part gjson.Result) bool {
		p.addText(part.Get("text").Str)
		part.Get("thinking").ForEach(func(_, thought gjson.Result) bool {
			if thought.IsObject() {
				thought = thought.Get("text")
			}
			p.addReasoning(thought.Str)
			return true
		})
		return true
	})
}

func (p *chatParser) readError(e gjson.Result) {
	if e.Str != "" || (e.IsObject() && len(bytes.TrimSpace(rawjson.Inside([]byte(e.Raw)))) > 0) {
		p.fail(classify(0, nil, e.String()))
	}
}

func (p *chatParser) readFinish(reason string) {
	switch reason {
	case "":
	case "error", "network_error", "insufficient_system_resource", "abort":
		p.fail(failed(Retry, "the server stopped the reply: "+reason))
	case "length", "model_length", "max_tokens":
		p.stop = StopLength
	case "content_filter":
		p.stop = StopRefusal
	default:
		if p.stop == "" {
			p.stop = StopEnd
		}
	}
}

func (p *chatParser) readUsage(usage gjson.Result) {
	if !usage.IsObject() {
		return
	}
	u := Usage{
		Input:      tokens(usage, "prompt_tokens"),
		Output:     tokens(usage, "completion_tokens"),
		CacheRead:  tokens(usage, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens"),
		CacheWrite: tokens(usage, "prompt_tokens_details.cache_write_tokens"),
	}
	u.Output = max(u.Output, tokens(usage, "total_tokens")-u.Input) // some count reasoning only in the total
	if u != (Usage{}) {
		p.usage = u
	}
}

// opaque holds the name of the reasoning's field, its details, and each call's extra content.
func (p *chatParser) opaque() []byte {
	b := appendOptional(nil, `,"field":`, p.field)
	b = p.details.appendField(b)
	b = p.calls.finish(b)
	if len(b) == 0 {
		return nil
	}
	b[0] = '{'
	return append(appendOptional(b, `,"binding":`, p.binding), '}')
}
