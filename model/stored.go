package model

import (
	"bytes"
	"encoding/base64"
	"slices"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// AppendJSON appends the stored form of m, which is what [History.Append] takes: one line of valid
// UTF-8 that encoding/json decodes to m, with the text last. Arguments that are not a JSON object
// are stored as an invalid call, and Opaque or Details that are not JSON as a string.
func (m *Message) AppendJSON(dst []byte) []byte {
	const fieldNames = 160
	size := len(m.Text) + len(m.Reasoning) + len(m.Opaque) + len(m.Details)
	for i := range m.Calls {
		size += len(m.Calls[i].Args) + fieldNames/2
	}
	dst = slices.Grow(dst, fieldNames+size+size/8)

	dst = appendField(dst, `{"role":`, string(m.Role))
	dst = appendOptional(dst, `,"call_id":`, m.CallID)
	dst = appendOptional(dst, `,"name":`, m.Name)
	if m.Failed {
		dst = append(dst, `,"failed":true`...)
	}
	dst = appendOptional(dst, `,"model":`, m.Model)
	if len(m.Calls) > 0 {
		dst = append(dst, `,"calls":[`...)
		for i := range m.Calls {
			dst = m.Calls[i].appendJSON(appendComma(dst))
		}
		dst = append(dst, ']')
	}
	dst = appendOptional(dst, `,"reasoning":`, m.Reasoning)
	dst = appendOptionalJSON(dst, `,"opaque":`, m.Opaque)
	dst = appendOptionalJSON(dst, `,"details":`, m.Details)
	if len(m.Images) > 0 {
		dst = append(dst, `,"images":[`...)
		for _, image := range m.Images {
			dst = appendField(appendComma(dst), `{"media_type":`, image.MediaType)
			dst = base64.StdEncoding.AppendEncode(append(dst, `,"data":"`...), image.Data)
			dst = append(dst, `"}`...)
		}
		dst = append(dst, ']')
	}
	return append(appendOptional(dst, `,"text":`, m.Text), '}')
}

func (c *Call) appendJSON(dst []byte) []byte {
	dst = appendField(dst, `{"id":`, c.ID)
	dst = appendField(dst, `,"name":`, c.Name)
	dst, invalid := appendArgs(append(dst, `,"args":`...), c.Args)
	if c.Invalid != "" {
		invalid = c.Invalid
	}
	return append(appendOptional(dst, `,"invalid":`, invalid), '}')
}

// appendArgs appends a call's arguments as an object. If they are none, it appends {} and says why.
func appendArgs(dst, args []byte) (_ []byte, invalid string) {
	args = bytes.TrimSpace(args)
	if len(args) == 0 || string(args) == "null" {
		return append(dst, "{}"...), ""
	}
	out, ok := rawjson.AppendCompact(dst, args)
	switch {
	case !ok:
		invalid = "the arguments are cut off, nested too deeply or not valid JSON: "
	case args[0] != '{':
		invalid = "the arguments must be a JSON object, not "
	default:
		return out, ""
	}
	return append(dst, "{}"...), invalid + excerpt(string(args), 200)
}

func appendField(dst []byte, name, value string) []byte {
	return rawjson.AppendString(append(dst, name...), value)
}

func appendOptional(dst []byte, name, value string) []byte {
	if value == "" {
		return dst
	}
	return appendField(dst, name, value)
}

func appendOptionalJSON(dst []byte, name string, value []byte) []byte {
	if len(value) == 0 {
		return dst
	}
	dst, ok := rawjson.AppendCompact(append(dst, name...), value)
	if !ok {
		return rawjson.AppendString(dst, value)
	}
	return dst
}

// appendRaw appends literal JSON text and then a value that is already encoded.
func appendRaw(dst []byte, literal string, value []byte) []byte {
	return append(append(dst, literal...), value...)
}

// appendComma separates what comes next from the element or member before it, if there is one.
func appendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '[' || last == '{' {
		return dst
	}
	return append(dst, ',')
}

// view is a stored message split into its fields, which are still encoded and so can be copied
// into a request as they are. The strings have their quotes.
type view struct {
	role                            Role
	failed                          bool
	callID, model, calls            []byte
	reasoning, opaque, images, text []byte
}

const emptyString = `""`

var noText = []byte(emptyString)

func viewOf(stored []byte) view {
	v := view{callID: noText, reasoning: noText, text: noText}
	for s := rawjson.Scan(stored); s.More(); {
		switch string(s.Key()) {
		case "role":
			switch string(rawjson.Inside(s.Value())) {
			case string(Assistant):
				v.role = Assistant
			case string(Tool):
				v.role = Tool
			default:
				v.role = User
			}
		case "call_id":
			v.callID = s.Value()
		case "failed":
			v.failed = string(s.Value()) == "true"
		case "model":
			v.model = s.Value()
		case "calls":
			v.calls = s.Value()
		case "reasoning":
			v.reasoning = s.Value()
		case "opaque":
			v.opaque = s.Value()
		case "images":
			v.images = s.Value()
		case "text":
			v.text = s.Last()
		default:
			s.Value()
		}
	}
	return v
}

func (v *view) hasText() bool { return len(v.text) > len(emptyString) }

// member returns the encoded value of a member of a compact object, or nil.
func member(object []byte, name string) []byte {
	for s := rawjson.Scan(object); s.More(); {
		if key, value := s.Key(), s.Value(); string(key) == name {
			return value
		}
	}
	return nil
}

// appendDataURL appends a stored image as a string that holds a data URL.
func appendDataURL(dst, image []byte) []byte {
	dst = appendRaw(dst, `"data:`, rawjson.Inside(member(image, "media_type")))
	return append(appendRaw(dst, ";base64,", rawjson.Inside(member(image, "data"))), '"')
}
