package screen

import (
	"regexp"
	"strings"
	"sync"
)

// markdown styles a text one line at a time, so that a line is final as soon as it is complete.
// It never hides text: links keep their address, and what it does not know stays as written.
type markdown struct {
	screen *Screen
	fence  string // what opened the code block that the next line is in
}

type patterns struct{ heading, bullet, span *regexp.Regexp }

var syntax = sync.OnceValue(func() patterns {
	return patterns{
		heading: regexp.MustCompile(`^#{1,6} +`),
		bullet:  regexp.MustCompile(`^( *)[-*+] +`),
		span:    regexp.MustCompile("`[^`]+`" + `|\b\*+|\B\*\*[^*\s](?:[^*]*[^*\s])?\*\*\B|\B\*[\pL\pN](?:[^*]*[^*\s])?\*\B`),
	}
})

// Markdown returns text as safe lines, styled if the screen has colours.
func (s *Screen) Markdown(text string) []string { return (&markdown{screen: s}).lines(text) }

func (m *markdown) lines(text string) (lines []string) {
	for line := range strings.Lines(Safe(text)) {
		lines = append(lines, m.line(strings.TrimSuffix(line, "\n")))
	}
	return lines
}

func (m *markdown) line(line string) string {
	s, bare := m.screen, strings.TrimSpace(line)
	switch {
	case !s.colour:
		return line
	case m.fence != "" && strings.HasPrefix(bare, m.fence) && strings.Trim(bare, m.fence[:1]) == "":
		m.fence = ""
		return s.Paint(Dim, line)
	case m.fence != "":
		return s.Paint(Cyan, line)
	case strings.HasPrefix(bare, "```"), strings.HasPrefix(bare, "~~~"):
		m.fence = bare[:len(bare)-len(strings.TrimLeft(bare, bare[:1]))]
		return s.Paint(Dim, line)
	case syntax().heading.MatchString(line):
		return s.Paint(Bold, syntax().heading.ReplaceAllString(line, ""))
	case strings.HasPrefix(line, "> "):
		return s.Paint(Dim, "│ ") + m.spans(line[2:])
	}
	return m.spans(syntax().bullet.ReplaceAllString(line, "$1• "))
}

func (m *markdown) spans(line string) string {
	return syntax().span.ReplaceAllStringFunc(line, func(span string) string {
		switch {
		case strings.Trim(span, "*") == "": // inside a word, as in a**b
			return span
		case span[0] == '`':
			return m.screen.Paint(Cyan, span[1:len(span)-1])
		case span[1] == '*':
			return m.screen.Paint(Bold, span[2:len(span)-2])
		}
		return m.screen.Paint(Italic, span[1:len(span)-1])
	})
}
