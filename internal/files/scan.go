package files

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/perdure/perdure/internal/excerpt"
)

const (
	firstWindow = 64 << 10
	maxWindow   = 16 << 20 // a longer line is searched in pieces
	maxGrepLine = 500      // bytes shown of one line
)

type lineKind int

const (
	matched lineKind = iota
	before
	after
	separator
)

type foundLine struct {
	kind lineKind
	text string
}

// findings are the lines to show from some files.
type findings struct {
	lines                 []foundLine
	matches, size, unread int
}

func (f *findings) add(kind lineKind, text string) {
	f.lines = append(f.lines, foundLine{kind, text})
	f.size += len(text) + 1
	if kind == matched {
		f.matches++
	}
}

// scanner searches one file at a time through a window of whole lines.
type scanner struct {
	*matcher
	around, limit int
	window        []byte

	path  string
	found *findings
	// number is that of the line at the scan's position, and shown that of the last line shown.
	number, shown int
	// owed is how many lines of context are still to follow the last match.
	owed int
}

// enough reports whether there is more than a result could hold.
func (s *scanner) enough(found *findings) bool {
	return found.matches > s.limit || found.size > maxText
}

// scan searches a file and closes it. It skips a binary file, and reports that.
func (s *scanner) scan(ctx context.Context, file io.ReadCloser, path string, found *findings) (binary bool) {
	defer func() { _ = file.Close() }()
	if s.window == nil {
		s.window = make([]byte, firstWindow)
	}
	s.path, s.found, s.number, s.shown, s.owed = path, found, 1, 0, 0
	filled, position := 0, 0
	for first := true; ctx.Err() == nil && !s.enough(found); first = false {
		n, err := io.ReadFull(file, s.window[filled:])
		filled += n
		last := err != nil
		if last && err != io.EOF && err != io.ErrUnexpectedEOF {
			found.unread++
		}
		if first && bytes.IndexByte(s.window[:min(filled, sniffBytes)], 0) >= 0 {
			return true
		}
		if first && bytes.HasPrefix(s.window[:filled], []byte(byteOrder)) {
			filled = copy(s.window, s.window[len(byteOrder):filled])
		}
		if last {
			s.scanLines(ctx, s.window[:filled], position)
			break
		}
		end := bytes.LastIndexByte(s.window[:filled], '\n') + 1
		if end <= position && len(s.window) < maxWindow {
			s.window = append(s.window, make([]byte, len(s.window))...)
			continue
		}
		if end <= position {
			end = filled
		}
		position = s.scanLines(ctx, s.window[:end], position)
		s.number += bytes.Count(s.window[position:end], newline)
		if s.window[end-1] != '\n' && position == end {
			s.number-- // the line goes on
		}
		keep, _ := linesBefore(s.window, end, s.around)
		if s.window[end-1] != '\n' || end-keep > maxWindow/2 {
			keep = end
		}
		filled, position = copy(s.window, s.window[keep:filled]), end-keep
	}
	return false
}

var newline = []byte{'\n'}

// scanLines shows the matches in text from position on, and returns how far it counted lines.
func (s *scanner) scanLines(ctx context.Context, text []byte, position int) int {
	s.load(text)
	for position < len(text) && !s.enough(s.found) {
		hit := s.next(ctx, position)
		for ; s.owed > 0 && position < hit; s.owed-- {
			position = s.show(after, text, position)
		}
		if hit == len(text) {
			break
		}
		s.number += bytes.Count(text[position:hit], newline)
		start, lines := linesBefore(text, hit, min(s.around, s.number-s.shown-1))
		s.number -= lines
		if s.around > 0 && (s.shown == 0 || s.number > s.shown+1) {
			s.found.add(separator, "--")
		}
		for start < hit {
			start = s.show(before, text, start)
		}
		position, s.owed = s.show(matched, text, hit), s.around
	}
	return position
}

// linesBefore steps back over at most n lines from the start of a line.
func linesBefore(text []byte, start, n int) (offset, lines int) {
	for ; lines < n && start > 0; lines++ {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return start, lines
}

// lineAt returns the line that starts there, without its ending, and the start of the next.
func lineAt(text []byte, start int) (line []byte, next int) {
	line, rest, _ := bytes.Cut(text[start:], newline)
	return bytes.TrimSuffix(line, []byte{'\r'}), len(text) - len(rest)
}

// show adds the line that starts there, in grep's form, and returns the start of the next.
func (s *scanner) show(kind lineKind, text []byte, start int) int {
	line, next := lineAt(text, start)
	mark, note := '-', ""
	if kind == matched {
		mark = ':'
	}
	if length := len(line); length > maxGrepLine {
		from := 0
		if kind == matched {
			from = max(s.offsetIn(line)-maxGrepLine/4, 0)
		}
		for from > 0 && !utf8.RuneStart(line[from]) {
			from--
		}
		line = excerpt.Cut(line[from:], maxGrepLine)
		note = fmt.Sprintf(" [bytes %d to %d of a line of %d]", from+1, from+len(line), length)
	}
	s.found.add(kind, fmt.Sprintf("%s%c%d%c%s%s", s.path, mark, s.number, mark, line, note))
	s.shown = s.number
	s.number++
	return next
}
