package excerpt

import (
	"fmt"
	"unicode/utf8"
)

// Cut returns the longest start of s that fits in n bytes and ends between characters.
func Cut[T string | []byte](s T, n int) T {
	if len(s) <= n {
		return s
	}
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(s[n]); back++ {
		n--
	}
	return s[:n]
}

// Last returns at most the last n bytes of s, cut between characters.
func Last(s string, n int) string {
	if len(s) <= n {
		return s
	}
	i := len(s) - n
	for i < len(s) && !utf8.RuneStart(s[i]) {
		i++
	}
	return s[i:]
}

// Ends keeps about n bytes from the two ends of s, and says how much it left out.
func Ends(s string, n int) string {
	if len(s) <= n {
		return s
	}
	first, last := Cut(s, n/2), Last(s, n/2)
	return fmt.Sprintf("%s\n[… %d bytes left out …]\n%s", first, len(s)-len(first)-len(last), last)
}
