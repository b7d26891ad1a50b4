//go:build !wasip1

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	"github.com/perdure/perdure/core"
)

// The styles, as a terminal numbers them.
const (
	plain = "0"
	bold  = "1"
	faint = "2"
	red   = "31"
	green = "32"
	cyan  = "36"
)

const mostLines = 8

// screen tells the story.
type screen struct {
	out    io.Writer
	colour bool
	steps  int
}

func newScreen(out *os.File) screen {
	info, err := out.Stat()
	return screen{out: out, colour: err == nil && info.Mode()&os.ModeCharDevice != 0 && os.Getenv("NO_COLOR") == ""}
}

// paint also keeps a model's text from steering the terminal.
func (s *screen) paint(style, text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
	if s.colour {
		return "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	return text
}

func (s *screen) print(pieces ...string) { _, _ = fmt.Fprintln(s.out, strings.Join(pieces, "")) }

func (s *screen) title(text string) { s.print("\n", s.paint(bold, text)) }

func (s *screen) step(text string) {
	s.steps++
	s.title(fmt.Sprintf("%d. %s", s.steps, text))
}

func (s *screen) note(format string, args ...any) {
	s.print("   ", s.paint(faint, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n   ")))
}

func (s *screen) alarming(text string) { s.print("   ", s.paint(bold+";"+red, text)) }

func (s *screen) fact(label, format string, args ...any) {
	s.labelled(label, plain, fmt.Sprintf(format, args...))
}

func (s *screen) labelled(label, style, text string) {
	for line := range strings.Lines(text) {
		s.print(s.paint(cyan, fmt.Sprintf("   %-9s", label)), s.paint(style, strings.TrimRight(line, " \n")))
		label = ""
	}
}

// claim shows whether something holds, and is an error if it does not.
func (s *screen) claim(holds bool, format string, args ...any) error {
	text := fmt.Sprintf(format, args...)
	if !holds {
		s.print("   ", s.paint(red, "✗ "+text))
		return fmt.Errorf("this check failed: %s", text)
	}
	s.print("   ", s.paint(green, "✓ "), s.paint(plain, text))
	return nil
}

func (s *screen) entry(e core.Entry) {
	switch m := e.Message; e.Kind {
	case core.KindUser:
		s.labelled("You", plain, m.Text)
	case core.KindAssistant:
		s.labelled("Agent", plain, m.Text)
		for _, call := range m.Calls {
			var args struct{ Command, Path string }
			_ = json.Unmarshal(call.Args, &args) // any other arguments are shown as they are
			s.labelled(call.Name, bold, cmp.Or(args.Command, args.Path, string(call.Args)))
		}
	case core.KindTool:
		var details struct{ Diff string }
		if _ = json.Unmarshal(m.Details, &details); details.Diff != "" { // only a change has one
			s.diff(details.Diff)
			return
		}
		lines := strings.Split(strings.TrimSpace(m.Text), "\n")
		if len(lines) > mostLines {
			lines = append(lines[:mostLines], "…")
		}
		for _, line := range lines {
			s.labelled("", faint, "│ "+line)
		}
	}
}

func (s *screen) diff(diff string) {
	_, hunks, _ := strings.Cut(diff, "@@\n")
	for line := range strings.Lines(hunks) {
		if style := map[byte]string{'-': red, '+': green}[line[0]]; style != "" {
			s.labelled("", style, "│ "+line)
		}
	}
}
