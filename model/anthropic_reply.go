package model

import (
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// anthropicParser reads the Messages format.
type anthropicParser struct {
	*draft
	blocks []*contentBlock
	open   map[int64]*contentBlock // by index
	fresh  int64                   // input tokens that had nothing to do with the cache
}

type contentBlock struct {
	part
	thinking, signature []byte
	draft               *draftCall
}

func (*anthropic) parser(d *draft) parser {
	return &anthropicParser{draft: d, open: map[int64]*contentBlock{}}
}

func (*anthropicParser) shortcut([]byte) bool { return false }

func (p *anthropicParser) event(data string) {
	event := gjson.Parse(data)
	index := event.Get("index").Int()
	switch event.Get("type").Str {
	case "content_block_delta":
		if block := p.open[index]; block != nil {
			p.extend(block, event.Get("delta"))
		}
	case "content_block_start":
		if block := p.start(event.Get("content_block")); block != nil {
			p.open[index] = block
		}
	case "content_block_stop":
		p.open[index].finish()
		delete(p.open, index)
	case "message_start":
		p.readUsage(event.Get("message.usage"))
	case "message_delta":
		p.readUsage(event.Get("usage"))
		p.readStop(event.Get("delta.stop_reason").Str)
	case "message_stop":
		p.done = true
	case "error":
		p.fail(classify(0, nil, data))
	}
}

func (p *anthropicParser) whole(body string) {
	message := gjson.Parse(body)
	if !message.Get("content").IsArray() {
		p.fail(classify(0, nil, body))
		return
	}
	message.Get("content").ForEach(func(_, block gjson.Result) bool {
		p.start(block).finish()
		return p.failure == nil
	})
	p.readUsage(message.Get("usage"))
	p.readStop(message.Get("stop_reason").Str)
}

// start returns nil for a kind of block that is not kept.
func (p *anthropicParser) start(value gjson.Result) *contentBlock {
	const perBlock = 256
	block := &contentBlock{}
	switch value.Get("type").Str {
	case "text":
		block.kind = textPart
	case "thinking":
		p.startParagraph()
	case "redacted_thinking":
		block.raw = p.compactItem(value.Raw)
	case "tool_use":
		block.kind, block.draft = callPart, p.addCall(value.Get("id").Str, value.Get("name").Str)
		block.draft.unfinished = true
		if input := value.Get("input"); !input.IsObject() || len(input.Map()) > 0 {
			p.addArgs(block.draft, argsText(input))
		}
	default:
		return nil
	}
	p.grow(perBlock)
	p.blocks = append(p.blocks, block)
	p.extend(block, value)
	return block
}

// extend takes a delta, or the start of a block, which has the same members.
func (p *anthropicParser) extend(block *contentBlock, delta gjson.Result) {
	switch block.kind {
	case textPart:
		text := delta.Get("text").Str
		block.length += len(text)
		p.addText(text)
	case callPart:
		p.addArgs(block.draft, delta.Get("partial_json").Str)
	case reasoningPart:
		thinking, signature := delta.Get("thinking").Str, delta.Get("signature").Str
		block.thinking, block.signature = append(block.thinking, thinking...), append(block.signature, signature...)
		p.grow(len(signature))
		p.addReasoning(thinking)
	}
}

func (b *contentBlock) finish() {
	switch {
	case b == nil:
	case b.kind == callPart:
		b.draft.unfinished = false
	case len(b.signature) > 0:
		b.raw = rawjson.AppendString([]byte(`{"type":"thinking","thinking":`), b.thinking)
		b.raw = append(rawjson.AppendString(append(b.raw, `,"signature":`...), b.signature), '}')
	}
}

// readUsage takes running totals, of which an event may give only some.
func (p *anthropicParser) readUsage(usage gjson.Result) {
	p.fresh = max(p.fresh, tokens(usage, "input_tokens"))
	p.usage.Output = max(p.usage.Output, tokens(usage, "output_tokens"))
	p.usage.CacheRead = max(p.usage.CacheRead, tokens(usage, "cache_read_input_tokens"))
	p.usage.CacheWrite = max(p.usage.CacheWrite, tokens(usage, "cache_creation_input_tokens"))
	p.usage.Input = p.fresh + p.usage.CacheRead + p.usage.CacheWrite
}

func (p *anthropicParser) readStop(reason string) {
	switch reason {
	case "":
	case "max_tokens", "model_context_window_exceeded":
		p.stop = StopLength
	case "refusal":
		p.stop = StopRefusal
	case "pause_turn":
		p.stop = StopPause
	case "schema_enforcement_failed":
		p.fail(failed(Retry, "the server could not make the answer follow its schema"))
	default:
		p.stop = StopEnd
	}
}

func (p *anthropicParser) opaque() []byte {
	var parts []part
	for _, block := range p.blocks {
		if block.kind != reasoningPart || block.raw != nil { // thinking without its signature cannot go back
			parts = append(parts, block.part)
		}
	}
	return layoutJSON(p.binding, parts)
}
