package rawjson

import "bytes"

// Scanner walks the members of a compact object, or the elements of a compact array, and returns
// them still encoded. It checks nothing: other input gives meaningless pieces, but no panic.
type Scanner struct{ rest []byte }

// Scan starts at the first member or element of value.
func Scan(value []byte) Scanner {
	if len(value) < 2 {
		return Scanner{}
	}
	return Scanner{value[1 : len(value)-1]}
}

// More reports whether anything is left.
func (s *Scanner) More() bool { return len(s.rest) > 0 }

// Key returns the next member's name, without its quotes.
func (s *Scanner) Key() []byte { return Inside(s.Value()) }

// Value returns the next value.
func (s *Scanner) Value() []byte {
	n := valueLen(s.rest)
	value := s.rest[:n]
	s.rest = s.rest[min(n+1, len(s.rest)):]
	return value
}

// Last returns the next value without reading it, for a caller who knows that none follows.
func (s *Scanner) Last() []byte {
	value := s.rest
	s.rest = nil
	return value
}

// Inside returns a string without its quotes, or an object or array without its brackets.
func Inside(value []byte) []byte { return Scan(value).rest }

func valueLen(b []byte) int {
	depth := 0
	for i := 0; i < len(b); i++ {
		switch b[i] {
		case '"':
			i += stringLen(b[i:]) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',', ':':
			if depth <= 0 {
				return i
			}
		}
	}
	return len(b)
}

func stringLen(b []byte) int {
	for i := 1; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return len(b)
		}
		i += n
		slashes := 0
		for b[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i + 1
		}
	}
}
