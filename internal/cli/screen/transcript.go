package screen

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
)

// How many rows of each kind of text are shown. The history keeps all of it.
const (
	replyRows  = 8
	outputRows = 4
	diffRows   = 16
)

// Transcript draws a conversation as it goes on.
type Transcript struct {
	Screen *Screen
	// Answers also prints final answers, and prints replies a line at a time as they come.
	Answers bool
	// Inputs also prints users' messages.
	Inputs bool

	info    core.ConversationInfo
	calls   []model.Call // of the latest reply, until their results come
	attempt string
	seen    string // the current reply, as far as it has been searched for whole lines
	printed string // the start of the current reply
	style   markdown
}

// Show draws one update.
func (t *Transcript) Show(u core.Update) {
	var lines []string
	for _, e := range u.Entries {
		lines = append(lines, t.entry(e)...)
	}
	if u.Info != nil {
		if u.Info.Reason != t.info.Reason && u.Info.Reason != "" && len(u.Info.Questions) == 0 && !t.Screen.Terminal {
			lines = append(lines, Safe(u.Info.Reason))
		}
		t.info = *u.Info
	}
	if !t.Screen.Terminal {
		t.Screen.Print(lines...)
		return
	}
	if t.Answers && u.Live.Text != "" {
		if u.Live.Attempt != t.attempt {
			lines = append(lines, t.drop()...)
			t.attempt, t.seen = u.Live.Attempt, ""
		}
		if added, grew := strings.CutPrefix(u.Live.Text, t.seen); !grew || strings.Contains(added, "\n") {
			lines = append(lines, t.reply(u.Live.Text[:strings.LastIndexByte(u.Live.Text, '\n')+1])...)
		}
		t.seen = u.Live.Text
	}
	t.Screen.Update(lines, t.liveRows(u.Live))
}

// Clear erases the provisional rows.
func (t *Transcript) Clear() { t.Screen.Update(nil, nil) }

// reply returns the lines of text that have not been printed yet.
func (t *Transcript) reply(text string) (lines []string) {
	if !strings.HasPrefix(text, t.printed) {
		lines = t.drop()
	}
	if t.printed == "" {
		t.style = markdown{screen: t.Screen}
	}
	rest := text[len(t.printed):]
	t.printed = text
	return append(lines, t.style.lines(rest)...)
}

func (t *Transcript) drop() []string {
	if t.printed == "" {
		return nil
	}
	t.printed = ""
	return []string{t.Screen.Paint(Dim, "(the reply above was cut off, and does not count)")}
}

func (t *Transcript) entry(e core.Entry) (lines []string) {
	s := t.Screen
	width, _ := s.Size()
	switch e.Kind {
	case core.KindUser:
		if t.Inputs {
			return []string{s.Paint(Bold, "> "+Safe(e.Message.Text))}
		}
	case core.KindAssistant:
		if t.Answers || len(e.Message.Calls) > 0 {
			lines = t.reply(e.Message.Text)
		}
		t.printed, t.calls = "", append([]model.Call(nil), e.Message.Calls...)
		if t.Answers && len(t.calls) == 0 {
			lines = append(lines, "")
		}
		for _, c := range t.calls {
			if !s.Terminal {
				lines = append(lines, t.title("→", Dim, c))
			}
		}
	case core.KindTool:
		return t.result(e.Message)
	case core.KindAbandoned:
		return t.drop()
	case core.KindNote:
		return []string{s.Paint(Dim, Line(e.Message.Text, width-1))}
	case core.KindCompaction:
		return []string{s.Paint(Dim, "The context was compacted.")}
	case core.KindReset:
		return []string{s.Paint(Dim, "The context starts afresh.")}
	case core.KindStop:
		t.calls, lines = nil, t.drop()
		if t.Answers {
			stop := gjson.GetManyBytes(e.Data, "status", "reason")
			lines = append(lines, s.Paint(Red, Safe(stop[0].Str+": "+stop[1].Str)), "")
		}
	}
	return lines
}

func (t *Transcript) result(m *model.Message) []string {
	call := model.Call{Name: m.Name}
	for i, c := range t.calls {
		if c.ID == m.CallID {
			call, t.calls = c, append(t.calls[:i], t.calls[i+1:]...)
			break
		}
	}
	lines := []string{t.title("✓", Green, call)}
	if m.Failed {
		lines[0] = t.title("✗", Red, call)
	}
	if diff := gjson.GetBytes(m.Details, "diff").Str; diff != "" {
		return append(lines, t.diff(diff)...)
	}
	if m.Failed || !gjson.GetBytes(call.Args, "path").Exists() {
		lines = append(lines, t.excerpt(m.Text)...)
	}
	return lines
}

func (t *Transcript) title(mark string, style Style, c model.Call) string {
	s := t.Screen
	width, _ := s.Size()
	name, subject, _ := strings.Cut(Line(Title(c), width-3), " ")
	return strings.TrimRight(s.Paint(style, mark)+" "+s.Paint(Bold, name)+" "+subject, " ")
}

// Title names a call by its tool and its main argument. The result is not yet safe.
func Title(c model.Call) string {
	for _, name := range []string{"command", "pattern", "path", "query", "question", "task"} {
		if value := gjson.GetBytes(c.Args, name).Str; value != "" {
			return c.Name + " " + value
		}
	}
	return strings.TrimSuffix(c.Name+" "+string(c.Args), " {}")
}

func (t *Transcript) excerpt(output string) []string {
	width, _ := t.Screen.Size()
	rows := lastRows(output, outputRows, width-5)
	for i, row := range rows {
		rows[i] = t.Screen.Paint(Dim, "  │ "+row)
	}
	return rows
}

func (t *Transcript) diff(diff string) (rows []string) {
	width, _ := t.Screen.Size()
	_, hunks, _ := strings.Cut("\n"+diff, "\n@@")
	lines := strings.Split(strings.TrimSuffix(Safe("@@"+hunks), "\n"), "\n")[1:]
	for _, line := range lines[:min(len(lines), diffRows)] {
		style := map[string]Style{"+": Green, "-": Red}[line[:min(len(line), 1)]]
		rows = append(rows, t.Screen.Paint(cmp.Or(style, Dim), "  │ "+wrap(line, width-5)[0]))
	}
	if more := len(lines) - diffRows; more > 0 {
		rows = append(rows, t.Screen.Paint(Dim, fmt.Sprintf("  │ … %d more lines", more)))
	}
	return rows
}

func (t *Transcript) liveRows(live core.Live) []string {
	s := t.Screen
	if t.info.Status == core.Idle || t.info.Status == "" || len(t.info.Questions) > 0 {
		return nil
	}
	width, _ := s.Size()
	rows := lastRows(strings.TrimPrefix(live.Text, t.printed), replyRows, width-1)
	if live.Text == "" {
		for _, row := range lastRows(live.Reasoning, outputRows, width-1) {
			rows = append(rows, s.Paint(Dim, row))
		}
	}
	rows = append(rows, t.callRows(live.Calls)...)
	status := "… " + cmp.Or(t.info.Reason, "working")
	if run := t.info.Run; run != nil && run.Spend.Turns > 0 {
		status += " · " + Spend(run.Spend)
	}
	return append(rows, s.Paint(Dim, Line(status, width-1)))
}

// callRows are the titles of the open calls and then their output. Only the last rows are shown if
// they do not all fit, so the others are not made.
func (t *Transcript) callRows(running []core.LiveCall) (rows []string) {
	if len(t.calls) == 0 {
		return nil
	}
	_, height := t.Screen.Size()
	for i := len(running) - 1; i >= 0 && len(rows) < height; i-- {
		rows = append(t.excerpt(running[i].Output), rows...)
	}
	for i := len(t.calls) - 1; i >= 0 && len(rows) < height; i-- {
		rows = slices.Insert(rows, 0, t.title("→", Yellow, t.calls[i]))
	}
	return rows
}

// Spend says in a few words what was used.
func Spend(spend core.Spend) string {
	turns := "turns"
	if spend.Turns == 1 {
		turns = "turn"
	}
	text := fmt.Sprintf("%d %s · %d tokens", spend.Turns, turns, spend.Input+spend.Output)
	if spend.Cost.Unknown && spend.Cost.USD == 0 {
		return text
	}
	return text + " · " + spend.Cost.String()
}

// Question returns the lines that put a question. An approval shows its arguments whole, since it
// covers exactly those.
func (s *Screen) Question(q core.Question) (lines []string) {
	if !q.Approval {
		lines = append(lines, s.Paint(Yellow, "? ")+s.Paint(Bold, Safe(q.Text)))
		for i, choice := range q.Choices {
			lines = append(lines, fmt.Sprintf("  %d. %s", i+1, Safe(choice)))
		}
		return lines
	}
	asker := "The agent"
	if q.Subagent != "" {
		asker = "A subagent"
	}
	lines = append(lines, s.Paint(Yellow, "? ")+asker+" asks to use "+s.Paint(Bold, Safe(q.Tool)))
	gjson.ParseBytes(q.Args).ForEach(func(name, value gjson.Result) bool {
		text := value.Str
		if value.Type != gjson.String {
			var compact bytes.Buffer
			_ = json.Compact(&compact, []byte(value.Raw)) // it was JSON when it was stored
			text = compact.String()
		}
		lines = append(lines, "  "+strings.ReplaceAll(s.Paint(Dim, Safe(name.Str)+": ")+Safe(text), "\n", "\n  │ "))
		return true
	})
	return lines
}
