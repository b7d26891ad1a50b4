// Package rawjson writes JSON without reflection, and splits it without decoding it.
package rawjson

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxDepth is the deepest nesting that [AppendCompact] accepts.
const MaxDepth = 128

// AppendString appends s as a JSON string. Each byte that is not UTF-8 becomes U+FFFD.
func AppendString[S string | []byte](dst []byte, s S) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	start := 0
	for i := 0; i < len(s); {
		c := s[i]
		if c-' ' < utf8.RuneSelf-' ' && c != '"' && c != '\\' {
			i++
			continue
		}
		if c >= utf8.RuneSelf {
			if _, size := utf8.DecodeRuneInString(string(s[i:min(i+utf8.UTFMax, len(s))])); size > 1 {
				i += size
				continue
			}
		}
		dst = append(dst, s[start:i]...)
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, '\\', 'n')
		case c == '\r':
			dst = append(dst, '\\', 'r')
		case c == '\t':
			dst = append(dst, '\\', 't')
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = append(dst, "\uFFFD"...)
		}
		i++
		start = i
	}
	return append(append(dst, s[start:]...), '"')
}

// AppendCompact appends value without its white space. Bytes that are not UTF-8 and escaped halves
// of surrogate pairs become U+FFFD, as they do in encoding/json, because providers refuse them. If
// value is not JSON or nests deeper than [MaxDepth], it appends nothing and reports false.
func AppendCompact(dst, value []byte) ([]byte, bool) {
	if !utf8.Valid(value) {
		value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
	}
	var nesting Nesting
	if len(value) > MaxDepth {
		nesting.Write(value)
	}
	out := bytes.NewBuffer(dst)
	if nesting.deepest > MaxDepth || json.Compact(out, value) != nil {
		return dst, false
	}
	replaceLoneSurrogates(out.Bytes()[len(dst):])
	return out.Bytes(), true
}

func replaceLoneSurrogates(valid []byte) {
	const size = len(`\uD83D`)
	escaped := func(b []byte) rune {
		if !bytes.HasPrefix(b, []byte(`\u`)) {
			return 0
		}
		n, _ := strconv.ParseUint(string(b[2:size]), 16, 16) // valid JSON has four digits here
		return rune(n)
	}
	for {
		i := bytes.IndexByte(valid, '\\')
		if i < 0 {
			return
		}
		valid = valid[i:]
		switch r := escaped(valid); {
		case !utf16.IsSurrogate(r):
			valid = valid[2:]
		case utf16.DecodeRune(r, escaped(valid[size:])) != utf8.RuneError:
			valid = valid[2*size:]
		default:
			valid = valid[copy(valid, `\ufffd`):]
		}
	}
}

// Nesting follows the brackets of a JSON text that arrives in pieces.
type Nesting struct {
	depth, deepest    int
	inString, escaped bool
}

// Write takes the next piece.
func (n *Nesting) Write(piece []byte) {
	for _, c := range piece {
		switch {
		case n.escaped:
			n.escaped = false
		case n.inString:
			n.escaped, n.inString = c == '\\', c != '"'
		case c == '"':
			n.inString = true
		case c == '{' || c == '[':
			n.depth++
			n.deepest = max(n.deepest, n.depth)
		case c == '}' || c == ']':
			n.depth--
		}
	}
}

// Closed reports whether an object or array has been opened and closed again.
func (n *Nesting) Closed() bool { return n.deepest > 0 && n.depth <= 0 }
