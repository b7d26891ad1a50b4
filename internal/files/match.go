package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/perdure/perdure/env"
)

const (
	maxPattern = 8 << 10 // bytes
	maxClues   = 16
	minClue    = 2 // bytes; a shorter one lets too many lines through to be worth looking for
)

// pattern is a regular expression with its clues: plain texts, one of which is in every match.
// Looking for those first is many times faster than running the expression over every line.
type pattern struct {
	regexp  *regexp.Regexp
	program *syntax.Prog
	clues   []string
	// folded says that the clues are in lower case and must be looked for in lower-cased text.
	folded bool
}

func compilePattern(a env.Grep) (*pattern, error) {
	source := a.Pattern
	if source == "" || len(source) > maxPattern {
		return nil, errors.New("the pattern must have between 1 and 8192 bytes")
	}
	if a.Literal {
		source = regexp.QuoteMeta(source)
	}
	if a.IgnoreCase {
		source = "(?i)" + source
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("%w; set literal to search for plain text", err)
	}
	p := &pattern{}
	if p.regexp, err = regexp.Compile(source); err != nil {
		return nil, err
	}
	if p.program, err = syntax.Compile(tree.Simplify()); err != nil {
		return nil, err
	}
	if p.clues = p.cluesOf(tree); shortest(p.clues) < minClue {
		p.clues = nil
	}
	for i := 0; p.folded && i < len(p.clues); i++ {
		p.clues[i] = string(lowerASCII(nil, []byte(p.clues[i])))
	}
	return p, nil
}

func (p *pattern) cluesOf(tree *syntax.Regexp) (clues []string) {
	switch tree.Op {
	case syntax.OpLiteral:
		fold := tree.Flags&syntax.FoldCase != 0
		p.folded = p.folded || fold
		// The replacement character also matches invalid bytes, and only ASCII is lower-cased.
		for piece := range strings.FieldsFuncSeq(string(tree.Rune), func(r rune) bool {
			return r == utf8.RuneError || fold && r >= utf8.RuneSelf
		}) {
			if len(piece) > shortest(clues) {
				clues = []string{piece}
			}
		}
	case syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat:
		if tree.Op != syntax.OpRepeat || tree.Min > 0 {
			return p.cluesOf(tree.Sub[0])
		}
	case syntax.OpConcat:
		for _, part := range tree.Sub {
			if other := p.cluesOf(part); shortest(other) > shortest(clues) {
				clues = other
			}
		}
	case syntax.OpAlternate:
		for _, choice := range tree.Sub {
			more := p.cluesOf(choice)
			if clues = append(clues, more...); len(more) == 0 || len(clues) > maxClues {
				return nil
			}
		}
	}
	return clues
}

func shortest(clues []string) (length int) {
	for i, clue := range clues {
		if i == 0 || len(clue) < length {
			length = len(clue)
		}
	}
	return length
}

func lowerASCII(to, text []byte) []byte {
	to = append(to[:0], text...)
	rest := to
	// Eight bytes at a time: each sum sets the top bit of the bytes from that letter up.
	for ; len(rest) >= 8; rest = rest[8:] {
		const each = 0x0101010101010101
		word := binary.LittleEndian.Uint64(rest)
		low := word & (0x7f * each)
		upper := (low + (0x80-'A')*each) &^ (low + (0x7f-'Z')*each) &^ word & (0x80 * each)
		binary.LittleEndian.PutUint64(rest, word|upper>>2)
	}
	for i, c := range rest {
		if c-'A' < 26 {
			rest[i] = c + 'a' - 'A'
		}
	}
	return to
}

// matcher finds matching lines for one goroutine.
type matcher struct {
	*pattern
	automaton *automaton
	text      []byte
	// haystack is where clues are looked for; it is nil if they are of no use for this text.
	haystack, lowered []byte
	// ahead holds where each clue is next found, so that none is looked for twice in one stretch.
	ahead [maxClues]int
}

func (p *pattern) newMatcher() *matcher {
	return &matcher{pattern: p, automaton: newAutomaton(p.program)}
}

func (m *matcher) load(text []byte) {
	m.text, m.haystack = text, text
	switch {
	case m.clues == nil:
		m.haystack = nil
	case m.folded && (bytes.ContainsRune(text, '\u212a') || bytes.ContainsRune(text, '\u017f')):
		m.haystack = nil // the only two characters outside ASCII that fold into it
	case m.folded:
		m.lowered = lowerASCII(m.lowered, text)
		m.haystack = m.lowered
	}
	for i := range m.clues {
		m.ahead[i] = -1
	}
}

// next returns the start of the first matching line from position on, or the length of the text.
func (m *matcher) next(ctx context.Context, position int) int {
	for position < len(m.text) && ctx.Err() == nil {
		if m.haystack != nil {
			at := m.nextClue(position)
			if at == len(m.text) {
				break
			}
			position += bytes.LastIndexByte(m.text[position:at], '\n') + 1
		}
		line, next := lineAt(m.text, position)
		if matched, known := m.automaton.match(line); matched || !known && m.regexp.Match(line) {
			return position
		}
		position = next
	}
	return len(m.text)
}

func (m *matcher) nextClue(position int) int {
	first := len(m.haystack)
	for i, clue := range m.clues {
		if m.ahead[i] < position {
			m.ahead[i] = len(m.haystack)
			if at := bytes.Index(m.haystack[position:], []byte(clue)); at >= 0 {
				m.ahead[i] = position + at
			}
		}
		first = min(first, m.ahead[i])
	}
	return first
}

// offsetIn returns where the match starts in a line that has one.
func (m *matcher) offsetIn(line []byte) int { return m.regexp.FindIndex(line)[0] }
