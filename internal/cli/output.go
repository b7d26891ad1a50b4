//go:build !wasip1

package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/screen"
)

// event is one line of --json for a run. docs/cli.md lists the types.
type event struct {
	Type         string          `json:"type"`
	Conversation string          `json:"conversation,omitempty"`
	Submission   string          `json:"submission,omitempty"`
	Entry        *core.Entry     `json:"entry,omitempty"`
	Attempt      string          `json:"attempt,omitempty"`
	Call         string          `json:"call,omitempty"`
	Text         string          `json:"text,omitempty"`
	Status       core.Status     `json:"status,omitempty"`
	Answer       string          `json:"answer,omitempty"`
	Reason       string          `json:"reason,omitempty"`
	Questions    []core.Question `json:"questions,omitempty"`
}

func resultOf(sub core.SubmissionInfo) event {
	return event{
		Type: "result", Conversation: sub.Conversation, Submission: sub.ID,
		Status: sub.Status, Answer: sub.Answer, Reason: sub.Reason, Questions: sub.Questions,
	}
}

// eventWriter turns updates into events.
type eventWriter struct {
	live  core.Live
	state string
}

func (w *eventWriter) Clear() {}

func (w *eventWriter) Show(u core.Update) {
	// If nobody reads, the result's own write fails too, and that is reported.
	write := func(e event) { _ = screen.WriteJSON(os.Stdout, e) }
	for i := range u.Entries {
		write(event{Type: "entry", Entry: &u.Entries[i]})
	}
	if u.Info != nil {
		if state := fmt.Sprint(u.Info.Status, u.Info.Reason, u.Info.Questions); state != w.state {
			w.state = state
			write(event{Type: "status", Status: u.Info.Status, Reason: u.Info.Reason, Questions: u.Info.Questions})
		}
	}
	old := w.live
	if w.live = u.Live; old.Attempt != u.Live.Attempt {
		old = core.Live{}
	}
	if more := strings.TrimPrefix(u.Live.Reasoning, old.Reasoning); more != "" {
		write(event{Type: "reasoning", Attempt: u.Live.Attempt, Text: more})
	}
	if more := strings.TrimPrefix(u.Live.Text, old.Text); more != "" {
		write(event{Type: "text", Attempt: u.Live.Attempt, Text: more})
	}
	for _, call := range u.Live.Calls {
		var known int64
		if i := slices.IndexFunc(old.Calls, func(c core.LiveCall) bool { return c.Key == call.Key }); i >= 0 {
			known = max(old.Calls[i].Offset+int64(len(old.Calls[i].Output))-call.Offset, 0)
		}
		if known < int64(len(call.Output)) {
			write(event{Type: "output", Call: call.Key, Text: call.Output[known:]})
		}
	}
}

// report prints value with --json, and otherwise the lines, which may be anyone's text.
func (inv *Invocation) report(value any, lines ...string) error {
	if inv.json {
		return screen.WriteJSON(os.Stdout, value)
	}
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Println(screen.Safe(strings.Join(lines, "\n")))
	return err
}

// list prints one value a line with --json, and otherwise a table. Its last column is cut to fit a terminal.
func list[T any](inv *Invocation, items []T, none, header string, row func(T) []string) error {
	if inv.json {
		for _, item := range items {
			if err := screen.WriteJSON(os.Stdout, item); err != nil {
				return err
			}
		}
		return nil
	}
	if len(items) == 0 {
		inv.progress.Note("%s", none)
		return nil
	}
	const widestCell = 400
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t")) // a builder cannot fail
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			indent := cell[:len(cell)-len(strings.TrimLeft(cell, " "))]
			cells[i] = indent + screen.Line(cell, widestCell)
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
	for i, line := range lines {
		lines[i] = inv.out.Fit(strings.TrimRight(line, " "))
	}
	lines[0] = inv.out.Paint(screen.Dim, lines[0])
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}

// when says roughly how far a time is from now.
func when(t time.Time) string {
	const day = 24 * time.Hour
	if t.IsZero() {
		return "-"
	}
	d := time.Since(t).Abs()
	span := fmt.Sprintf("%dd", d/day)
	switch {
	case d < time.Minute:
		span = fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		span = fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		span = fmt.Sprintf("%dh", d/time.Hour)
	}
	if time.Now().Before(t) {
		return "in " + span
	}
	return span + " ago"
}
