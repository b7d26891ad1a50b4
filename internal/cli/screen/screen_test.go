package screen

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unsafe"

	"github.com/rivo/uniseg"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
)

func TestAnyTextStaysTextAndFits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.OneOf(rapid.RuneFrom([]rune("\x1b\x9b\r\n\t\a\x7f\u202e世 a")), rapid.Rune())).Draw(t, "text")
		var line strings.Builder
		require.NoError(t, WriteJSON(&line, text))
		for _, shown := range []string{Safe(text), line.String()} {
			require.False(t, strings.ContainsFunc(shown, func(r rune) bool { return r == '\u202e' || unicode.IsControl(r) && r != '\n' && r != '\t' }))
		}
		var back string
		require.NoError(t, json.Unmarshal([]byte(line.String()), &back))
		require.Equal(t, text, back)
		for _, row := range append(lastRows(text, 3, 12), Line(text, 12)) {
			require.LessOrEqual(t, uniseg.StringWidth(row), 12)
			require.NotContains(t, row, "\n")
		}
	})
}

func TestMarkdownHidesNoText(t *testing.T) {
	s := &Screen{colour: true}
	assert.Equal(t, []string{
		s.Paint(Bold, "Plan"), "• " + s.Paint(Bold, "one") + " " + s.Paint(Cyan, "a*b*c") + " " + s.Paint(Italic, "two"),
		"2 * 3 * 4, a**b**c, *.go and *.ts, [link](https://example.com)",
		s.Paint(Dim, "````sh"), s.Paint(Cyan, "# **kept**"), s.Paint(Cyan, "```"), s.Paint(Dim, "````"), "after",
	}, s.Markdown("## Plan\n- **one** `a*b*c` *two*\n2 * 3 * 4, a**b**c, *.go and *.ts, [link](https://example.com)\n````sh\n# **kept**\n```\n````\nafter"))
}

func TestAReplyIsPrintedOnceAndOneThatWasCutOffIsMarked(t *testing.T) {
	var out strings.Builder
	view := Transcript{Screen: &Screen{Terminal: true, out: &out}, Answers: true}
	view.Show(core.Update{Live: core.Live{Attempt: "1", Text: "old\npar"}})
	view.Show(core.Update{Live: core.Live{Attempt: "2", Text: "one\ntw"}})
	view.Show(core.Update{Entries: []core.Entry{{Kind: core.KindAssistant, Message: &model.Message{Text: "one\ntwo"}}}})
	assert.Equal(t, "old\n(the reply above was cut off, and does not count)\none\ntwo\n\n", out.String())
}

// A line end that is put among the bytes that were shown is found only by searching them again.
func TestALongLineIsNotSearchedAgainAtEachDelta(t *testing.T) {
	var out strings.Builder
	view := Transcript{Screen: &Screen{Terminal: true, out: &out}, Answers: true}
	text := []byte("one two three")
	view.Show(core.Update{Live: core.Live{Attempt: "1", Text: unsafe.String(&text[0], 7)}})
	text[3] = '\n'
	view.Show(core.Update{Live: core.Live{Attempt: "1", Text: unsafe.String(&text[0], len(text))}})
	assert.Empty(t, out.String())
}

func TestCallsThatDoNotFitTheTerminalAreNotDrawn(t *testing.T) {
	allocations := func(calls int) float64 {
		view := Transcript{Screen: &Screen{Terminal: true, out: io.Discard}}
		reply := &model.Message{Calls: slices.Repeat([]model.Call{{Name: "bash"}}, calls)}
		view.Show(core.Update{Entries: []core.Entry{{Kind: core.KindAssistant, Message: reply}}, Info: &core.ConversationInfo{Status: core.Running}})
		live := core.Live{Calls: slices.Repeat([]core.LiveCall{{Output: strings.Repeat("a line\n", 10)}}, calls)}
		return testing.AllocsPerRun(3, func() { view.Show(core.Update{Live: live}) })
	}
	assert.Less(t, allocations(120), 2*allocations(12))
}
