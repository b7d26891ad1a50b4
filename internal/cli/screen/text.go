// Package screen draws conversations on a terminal. Whatever a model, a tool or a server wrote goes
// through [Safe] first, so that it stays text.
package screen

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"
)

// hazardous reports whether r could move the cursor, start an escape sequence or reorder a line.
func hazardous(r rune) bool {
	return r != '\n' && r != '\t' && unicode.IsControl(r) || r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069
}

// Safe spells out the characters that a terminal would act on. Tabs and line ends stay.
func Safe(text string) string {
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\r\n", "\n")
	if !strings.ContainsFunc(text, hazardous) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		switch {
		case !hazardous(r):
			b.WriteRune(r)
		case r < 0x100:
			fmt.Fprintf(&b, `\x%02x`, r)
		default:
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	return b.String()
}

// Line makes text safe, and one line of at most width columns.
func Line(text string, width int) string {
	const bytesPerColumn = 16 // so that the cost does not grow with the text
	cut := len(text) > width*bytesPerColumn
	if cut {
		text = text[:width*bytesPerColumn]
	}
	rows := wrap(strings.Join(strings.Fields(Safe(text)), " "), width-1)
	if cut || len(rows) > 1 {
		return rows[0] + "…"
	}
	return rows[0]
}

// wrap cuts one safe line into rows that a terminal of that width will not wrap again.
func wrap(line string, width int) (rows []string) {
	line = strings.ReplaceAll(line, "\t", "    ")
	start, used, state := 0, 0, -1
	for rest := line; rest != ""; {
		at := len(line) - len(rest)
		var columns int
		_, rest, columns, state = uniseg.FirstGraphemeClusterInString(rest, state)
		if used += columns; used > width && at > start {
			rows, start, used = append(rows, line[start:at]), at, columns
		}
	}
	return append(rows, line[start:])
}

// lastRows returns up to n rows from the end of text.
func lastRows(text string, n, width int) (rows []string) {
	text = strings.TrimRight(text, "\r\n")
	if text == "" {
		return nil
	}
	if most := 4 * n * width; len(text) > most {
		text = strings.ToValidUTF8(text[len(text)-most:], "")
	}
	for line := range strings.SplitSeq(Safe(text), "\n") {
		rows = append(rows, wrap(line, width)...)
	}
	return rows[max(len(rows)-n, 0):]
}

// WriteJSON writes value as one line. It also escapes the hazardous characters that JSON allows bare.
func WriteJSON(w io.Writer, value any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	out := line.Bytes()
	if bytes.ContainsFunc(out, hazardous) {
		out = nil
		for _, r := range line.String() {
			if hazardous(r) {
				out = fmt.Appendf(out, `\u%04x`, r)
			} else {
				out = append(out, string(r)...)
			}
		}
	}
	_, err := w.Write(out)
	return err
}
