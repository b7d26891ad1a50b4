package model

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// reasoningDetails joins OpenRouter's reasoning_details back into the entries that were signed:
// text and summaries stream in pieces, while each encrypted entry comes whole.
type reasoningDetails []*reasoningDetail

type reasoningDetail struct {
	kind, index string
	textField   string // empty for an entry that comes whole
	text        []byte
	others      []detailMember
}

type detailMember struct {
	name  string
	value []byte
}

// add takes one piece and returns its readable text.
func (list *reasoningDetails) add(d *draft, piece gjson.Result) string {
	const maxMembers, perEntry = 32, 128
	entry := &reasoningDetail{kind: piece.Get("type").Str, index: piece.Get("index").Raw}
	switch entry.kind {
	case "":
		return ""
	case "reasoning.text":
		entry.textField = "text"
	case "reasoning.summary":
		entry.textField = "summary"
	}
	if n := len(*list); n > 0 && entry.textField != "" && (*list)[n-1].continuedBy(entry) {
		entry = (*list)[n-1]
	} else {
		entry.kind, entry.index = strings.Clone(entry.kind), strings.Clone(entry.index)
		*list = append(*list, entry)
		d.grow(perEntry + len(entry.kind) + len(entry.index))
	}
	text := ""
	piece.ForEach(func(key, value gjson.Result) bool {
		if entry.textField != "" && key.Str == entry.textField {
			text = value.Str
			entry.text = append(entry.text, text...)
			d.grow(len(text))
			return true
		}
		if value.Type == gjson.Null || value.Raw == emptyString || entry.has(key.Str) {
			return true
		}
		if compact, ok := rawjson.AppendCompact(nil, []byte(value.Raw)); ok && len(entry.others) < maxMembers {
			entry.others = append(entry.others, detailMember{strings.Clone(key.Str), compact})
			d.grow(len(key.Str) + len(compact))
		}
		return true
	})
	return text
}

// continuedBy is false once e has its signature, which covers only the text so far.
func (e *reasoningDetail) continuedBy(next *reasoningDetail) bool {
	return e.kind == next.kind && e.index == next.index && !e.has("signature")
}

func (e *reasoningDetail) has(name string) bool {
	return slices.ContainsFunc(e.others, func(m detailMember) bool { return m.name == name })
}

func (list reasoningDetails) appendField(b []byte) []byte {
	if len(list) == 0 {
		return b
	}
	b = append(b, `,"details":[`...)
	for _, entry := range list {
		b = append(appendComma(b), '{')
		for _, m := range entry.others {
			b = appendRaw(rawjson.AppendString(appendComma(b), m.name), ":", m.value)
		}
		if entry.textField != "" {
			b = append(rawjson.AppendString(appendComma(b), entry.textField), ':')
			b = rawjson.AppendString(b, entry.text)
		}
		b = append(b, '}')
	}
	return append(b, ']')
}
