package model

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// responsesParser reads the Responses format.
type responsesParser struct {
	*draft
	items []*outputItem
	// byKey finds an item by its output_index or, since llama.cpp sends none, by its quoted id.
	byKey map[string]*outputItem
}

type outputItem struct {
	part
	known    bool // of a type that goes back to the model
	finished bool
	streamed bool // its text or reasoning came as deltas
	draft    *draftCall
}

func (*responses) parser(d *draft) parser {
	return &responsesParser{draft: d, byKey: map[string]*outputItem{}}
}

func (*responsesParser) shortcut([]byte) bool { return false }

// item returns the item that an event is about, which may be a new one.
func (p *responsesParser) item(event gjson.Result) *outputItem {
	return p.itemAt(first(event, "output_index", "item_id", "item.id", "item.call_id").Raw)
}

func (p *responsesParser) itemAt(key string) *outputItem {
	const perItem = 256
	if p.byKey[key] == nil {
		p.grow(perItem + len(key))
		item := &outputItem{}
		p.items, p.byKey[strings.Clone(key)] = append(p.items, item), item
	}
	return p.byKey[key]
}

func (p *responsesParser) event(data string) {
	event := gjson.Parse(data)
	switch kind := event.Get("type").Str; kind {
	case "response.output_text.delta", "response.refusal.delta":
		p.refused = p.refused || kind == "response.refusal.delta"
		if item, text := p.item(event), event.Get("delta").Str; !item.known || item.kind == textPart {
			item.kind, item.known, item.streamed = textPart, true, true
			item.length += len(text)
			p.addText(text)
		}
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		item := p.item(event)
		if !item.streamed {
			p.startParagraph()
		}
		item.streamed = true
		p.addReasoning(event.Get("delta").Str)
	case "response.reasoning_summary_part.added":
		p.startParagraph()
	case "response.function_call_arguments.delta":
		if item := p.item(event); item.draft != nil && !item.finished {
			p.addArgs(item.draft, event.Get("delta").Str)
		}
	case "response.output_item.added":
		if item, added := p.item(event), event.Get("item"); added.Get("type").Str == "function_call" {
			p.startCall(item, added)
		}
	case "response.output_item.done":
		p.finishItem(p.item(event), event.Get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		p.end(event.Get("response"), strings.TrimPrefix(kind, "response."))
	case "error":
		p.fail(classify(0, nil, data))
	case "":
		if event.Get("error").IsObject() {
			p.fail(classify(0, nil, data))
		}
	}
}

func (p *responsesParser) whole(body string) {
	response := gjson.Parse(body)
	if !response.Get("output").IsArray() {
		p.fail(classify(0, nil, body))
		return
	}
	p.end(response, cmp.Or(response.Get("status").Str, "completed"))
}

// startParagraph separates one thought from the one before it.
func (d *draft) startParagraph() {
	if d.reasoning.Len() > 0 && !strings.HasSuffix(d.reasoning.String(), "\n\n") {
		d.addReasoning("\n\n")
	}
}

func (p *responsesParser) startCall(item *outputItem, value gjson.Result) {
	if item.draft == nil {
		item.draft = p.addCall(value.Get("call_id").Str, value.Get("name").Str)
		item.kind, item.known, item.draft.unfinished = callPart, true, true
	}
}

func (p *responsesParser) finishItem(item *outputItem, value gjson.Result) {
	kind := value.Get("type").Str
	if kind == "reasoning" && !item.known && value.Get("encrypted_content").Str != "" {
		// Azure may give the encrypted content only at the end. Without it the item cannot go back.
		item.kind, item.known, item.raw = reasoningPart, true, p.compactItem(value.Raw)
	}
	if item.finished {
		return
	}
	item.finished = true
	switch kind {
	case "reasoning":
		for _, thought := range value.Get("summary.#.text").Array() {
			if !item.streamed {
				p.startParagraph()
				p.addReasoning(thought.Str)
			}
		}
	case "message":
		item.kind, item.known, item.raw = textPart, true, p.kept(value)
		for _, content := range value.Get("content").Array() {
			p.refused = p.refused || content.Get("type").Str == "refusal"
			if text := first(content, "text", "refusal").Str; !item.streamed {
				item.length += len(text)
				p.addText(text)
			}
		}
	case "function_call":
		p.startCall(item, value)
		item.kind, item.raw = callPart, p.kept(value)
		item.draft.unfinished = value.Get("status").Str == "incomplete"
		if args := argsText(value.Get("arguments")); args != "" {
			p.size, item.draft.args = p.size-len(item.draft.args), nil
			p.addArgs(item.draft, args)
		}
	}
}

// kept returns the members of a message or call that go back with it.
func (p *responsesParser) kept(value gjson.Result) []byte {
	var b []byte
	for _, name := range []string{"id", "status", "phase"} {
		b = appendOptional(b, `,"`+name+`":`, value.Get(name).Str)
	}
	if b == nil {
		return nil
	}
	p.grow(len(b))
	b[0] = '{'
	return append(b, '}')
}

func (p *responsesParser) end(response gjson.Result, status string) {
	usage := response.Get("usage")
	p.usage = Usage{
		Input: tokens(usage, "input_tokens"), Output: tokens(usage, "output_tokens"),
		CacheRead:  tokens(usage, "input_tokens_details.cached_tokens"),
		CacheWrite: tokens(usage, "input_tokens_details.cache_write_tokens"),
	}
	position := 0
	response.Get("output").ForEach(func(_, value gjson.Result) bool {
		item := p.byKey[cmp.Or(first(value, "id", "call_id").Raw, "none")]
		if item == nil && position < len(p.items) {
			item = p.items[position]
		} else if item == nil {
			item = p.itemAt("final " + strconv.Itoa(position))
		}
		p.finishItem(item, value)
		position++
		return p.failure == nil
	})
	switch p.done = true; {
	case response.Get("error").IsObject():
		p.fail(classify(0, nil, response.Get("error").Raw))
	case status == "completed":
		p.stop = StopEnd
	case status != "incomplete":
		p.fail(failed(Retry, "the server stopped the reply: "+status))
	case response.Get("incomplete_details.reason").Str == "content_filter":
		p.stop = StopRefusal
	default:
		p.stop = StopLength
	}
}

func (p *responsesParser) opaque() []byte {
	var parts []part
	lost := false // an item's reasoning cannot go back, so neither can its id
	for _, item := range p.items {
		if item.known {
			parts = append(parts, item.part)
		} else {
			lost = true
		}
	}
	if lost {
		return layoutJSON("", parts)
	}
	return layoutJSON(p.binding, parts)
}
