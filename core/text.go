package core

import (
	"fmt"
	"strings"
)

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
