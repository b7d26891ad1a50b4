package model

import (
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// A reply in the Responses or Messages format is a list of parts, which must go back in order. Its
// [Message.Opaque] is that list, {"binding":"…","parts":[…]}, where each part is one of
//
//	{"reasoning":ITEM}           the provider's own item or block, untouched
//	{"text":LENGTH,"with":{…}}   the next LENGTH bytes of the message's text
//	{"call":true,"with":{…}}     the message's next call
//
// and "with" has what the provider added to it. Text and arguments are thus stored once, and a
// hook that rewrites them changes what the model is sent.

type partKind int

const (
	reasoningPart partKind = iota
	textPart
	callPart
)

// part is an element of that list, while a reply is read or when it is sent back.
type part struct {
	kind partKind
	// raw is a reasoning item, or the "with" of the other kinds.
	raw []byte
	// length is that of a text part in bytes.
	length int
	// text and call are set by [encoder.parts]. The text is encoded.
	text []byte
	call *callView
}

// layoutJSON returns nil if the message alone says everything.
func layoutJSON(binding string, parts []part) []byte {
	needed := false
	b := append(appendField(nil, `{"binding":`, binding), `,"parts":[`...)
	for _, p := range parts {
		needed = needed || p.raw != nil
		switch b = appendComma(b); p.kind {
		case reasoningPart:
			b = append(appendRaw(b, `{"reasoning":`, p.raw), '}')
			continue
		case textPart:
			b = appendCount(b, `{"text":`, p.length)
		case callPart:
			b = append(b, `{"call":true`...)
		}
		if p.raw != nil {
			b = appendRaw(b, `,"with":`, p.raw)
		}
		b = append(b, '}')
	}
	if !needed {
		return nil
	}
	return append(b, "]}"...)
}

// parts returns the parts of an assistant message, in order, and makes its calls the current ones.
// Reasoning is among them only if intact: this model wrote it, after what has been rendered so far.
// Reasoning with nothing after it is left out, as is blank text, since providers refuse both.
func (e *encoder) parts(v *view) (parts []part, intact bool) {
	var layout []byte
	if e.wrote(v) {
		layout, intact = member(v.opaque, "parts"), e.stillBound(v.opaque)
	}
	e.readCalls(v, isName)
	parts = e.scratch[:0]
	texts, calls := 0, 0
	for s := rawjson.Scan(layout); s.More(); {
		entry := rawjson.Scan(s.Value())
		key, value := entry.Key(), entry.Value()
		entry.Key()
		switch with := entry.Value(); {
		case string(key) == "reasoning" && intact:
			parts = append(parts, part{kind: reasoningPart, raw: value})
		case string(key) == "text":
			length, _ := strconv.Atoi(string(value)) // the last part takes whatever is left
			parts = append(parts, part{kind: textPart, raw: with, length: length, text: v.text})
			texts++
		case string(key) == "call" && calls < len(e.calls):
			parts = append(parts, part{kind: callPart, raw: with, call: &e.calls[calls]})
			calls++
		}
	}
	if texts == 0 {
		parts = append(parts, part{kind: textPart, text: v.text})
	} else if texts > 1 {
		splitText(parts, texts, gjson.ParseBytes(v.text).Str)
	}
	for ; calls < len(e.calls); calls++ {
		parts = append(parts, part{kind: callPart, call: &e.calls[calls]})
	}
	e.scratch = parts
	parts = slices.DeleteFunc(parts, func(p part) bool { return p.kind == textPart && isBlank(p.text) })
	for len(parts) > 0 && parts[len(parts)-1].kind == reasoningPart {
		parts = parts[:len(parts)-1]
	}
	return parts, intact
}

// splitText shares text among the count text parts.
func splitText(parts []part, count int, text string) {
	for i := range parts {
		if parts[i].kind != textPart {
			continue
		}
		n := len(text)
		if count--; count > 0 {
			n = min(max(parts[i].length, 0), n)
		}
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n++
		}
		parts[i].text, text = rawjson.AppendString(nil, text[:n]), text[n:]
	}
}

// compactItem returns a provider's item for storing, or nil after failing d.
func (d *draft) compactItem(raw string) []byte {
	d.grow(len(raw))
	item, ok := rawjson.AppendCompact(nil, []byte(raw))
	if !ok {
		d.fail(failed(Fatal, "the reply has a part that is nested too deeply"))
	}
	return item
}
