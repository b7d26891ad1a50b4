// Package plain holds the small text helpers that the extensions share.
package plain

import (
	"errors"
	"strings"

	"github.com/perdure/perdure/internal/excerpt"
)

// ErrNotText means that a file is binary, or in another encoding such as UTF-16.
var ErrNotText = errors.New("it is not UTF-8 text; save it as UTF-8")

// File returns a file's content with LF line ends and no byte-order mark.
func File(content string) (string, error) {
	if strings.ContainsRune(content, 0) {
		return "", ErrNotText
	}
	content = strings.ToValidUTF8(strings.TrimPrefix(content, "\ufeff"), "\ufffd")
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content), nil
}

// Line turns each run of white space into one space.
func Line(text string) string { return strings.Join(strings.Fields(text), " ") }

// Shorten cuts text to n bytes, with an ellipsis if something was left out.
func Shorten(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return excerpt.Cut(text, n) + "…"
}
