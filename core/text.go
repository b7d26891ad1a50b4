package core

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// head returns at most the first n bytes of s, cut between characters.
func head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n]
}

// tail returns at most the last n bytes of s, cut between characters.
func tail(s string, n int) string {
	if len(s) <= n {
		return s
	}
	i := len(s) - n
	for i < len(s) && !utf8.RuneStart(s[i]) {
		i++
	}
	return s[i:]
}

// excerpt keeps about n bytes from the two ends of s, and says how much it left out.
func excerpt(s string, n int) string {
	if len(s) <= n {
		return s
	}
	first, last := head(s, n/2), tail(s, n/2)
	return fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", first, len(s)-len(first)-len(last), last)
}

// matches reports whether text fits a pattern in which '*' stands for any run of characters.
func matches(pattern, text string) bool {
	first, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return text == first
	}
	text, ok := strings.CutPrefix(text, first)
	for ok {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}

func panicError(p any) error { return fmt.Errorf("panic: %v", p) }
