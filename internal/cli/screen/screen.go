package screen

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Style is the parameters of a terminal's text attributes.
type Style string

// The styles. They use the terminal's own palette, so they suit a light or a dark one.
const (
	Bold   Style = "1"
	Dim    Style = "2"
	Italic Style = "3"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
	Cyan   Style = "36"
)

// Screen is a stream of lines. On a terminal, a few provisional rows follow them and are redrawn.
// It is safe for concurrent use.
type Screen struct {
	// Terminal is false if the output is a file or a pipe, which gets no escape sequences.
	Terminal bool

	mu     sync.Mutex
	file   *os.File
	out    io.Writer
	colour bool
	live   []string
}

// New returns the screen on a file. It honours TERM=dumb and NO_COLOR.
func New(file *os.File) *Screen {
	terminal := IsTerminal(file) && os.Getenv("TERM") != "dumb"
	return &Screen{Terminal: terminal, file: file, out: file, colour: terminal && os.Getenv("NO_COLOR") == ""}
}

// IsTerminal reports whether a person may be at the other end of file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Size is the columns and rows that there are to draw in.
func (s *Screen) Size() (width, height int) {
	if width, height, err := term.GetSize(int(s.file.Fd())); err == nil && width >= 10 {
		return width, height
	}
	return 120, 24
}

// Paint styles text that is already safe.
func (s *Screen) Paint(style Style, text string) string {
	if !s.colour || text == "" {
		return text
	}
	return "\x1b[" + string(style) + "m" + text + "\x1b[0m"
}

// Note prints a remark of the program's own. The arguments may be anyone's text.
func (s *Screen) Note(format string, args ...any) {
	s.Print(s.Paint(Dim, Safe(fmt.Sprintf(format, args...))))
}

// Print adds lines that are already safe.
func (s *Screen) Print(lines ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(lines, s.live)
}

// Write prints a log record.
func (s *Screen) Write(record []byte) (int, error) {
	s.Note("%s", strings.TrimSuffix(string(record), "\n"))
	return len(record), nil
}

// Update adds lines and replaces the provisional rows, each of which must fit the width.
func (s *Screen) Update(lines, live []string) {
	if _, height := s.Size(); !s.Terminal {
		live = nil
	} else if most := max(height-3, 1); len(live) > most {
		live = live[len(live)-most:] // rows that scroll away could not be erased
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draw(lines, live)
}

func (s *Screen) draw(lines, live []string) {
	var b strings.Builder
	if len(s.live) > 0 {
		fmt.Fprintf(&b, "\r\x1b[%dA\x1b[J", len(s.live))
	}
	for _, rows := range [][]string{lines, live} {
		for _, row := range rows {
			b.WriteString(row + "\n")
		}
	}
	if s.live = live; b.Len() > 0 {
		_, _ = io.WriteString(s.out, b.String()) // progress that nobody can read stops nothing
	}
}

// Fit cuts a safe line to the width of a terminal, and leaves it whole for a file.
func (s *Screen) Fit(line string) string {
	width, _ := s.Size()
	if rows := wrap(line, width-2); s.Terminal && len(rows) > 1 {
		return rows[0] + "…"
	}
	return line
}
