//go:build linux

package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

const (
	jobText   = "Do the job."
	jobAnswer = "The job is done."
	lineWidth = 64
)

// job is the model of a storm. Like a real one, it repeats a call whose result is not the real one, so an
// outcome that was lost shows as a doubled effect.
type job struct {
	// The first call makes the file.
	calls           []scripted.Step
	results         []string
	commands, edits int
	// marks is what the commands write, if each runs once.
	marks, padding string
	// The last call that the model may give, that it has given, and that it has been asked for.
	allowed, given, reached atomic.Int64
}

func newJob(s storm) *job {
	lines := 1 << 10
	if s.atWrites {
		lines = 1 << 17
	}
	line := strings.Repeat("x", lineWidth-1)
	j := &job{padding: strings.Repeat(line+"\n", lines)}
	j.calls = append(j.calls, bash(fmt.Sprintf("{ echo end; yes %s | head -n %d; } >file", line, lines)))
	j.results = append(j.results, "[no output]")
	edit := func() {
		j.calls = append(j.calls, scripted.Call("edit", object{"path": "file", "old_text": "end", "new_text": "+end"}))
		j.results, j.edits = append(j.results, "Edited file at line 1."), j.edits+1
	}
	for s.atWrites && j.edits < s.kills {
		edit()
	}
	for ; !s.atWrites && j.commands < max(s.kills*3/10, 2); j.commands++ {
		const command = "echo '<%d>' >>started; until [ -e end%[1]d ]; do sleep 0.02; done; echo '<%[1]d>' >>effects; echo result %d"
		j.marks += fmt.Sprintf("<%d>\n", len(j.calls))
		j.calls = append(j.calls, bash(fmt.Sprintf(command, len(j.calls), j.commands)))
		if j.results = append(j.results, fmt.Sprintf("result %d\n", j.commands)); j.commands%2 == 1 {
			edit()
		}
	}
	return j
}

func (j *job) content(edits int) string { return strings.Repeat("+", edits) + "end\n" + j.padding }

func (j *job) whole(content string) bool { return strings.TrimLeft(content, "+") == j.content(0) }

func (j *job) reply(ctx context.Context, req scripted.Request) scripted.Step {
	if text := req.Last(model.User).Text; text != jobText {
		return scripted.Say("heard " + text)
	}
	var next int64
	for _, m := range req.Messages {
		// Chat Completions has no mark for a failure, so the text must tell.
		if m.Role == model.Tool && next < int64(len(j.results)) && m.Text == j.results[next] {
			next++
		}
	}
	j.reached.Store(max(next, j.reached.Load()))
	for next > j.allowed.Load() {
		select {
		case <-ctx.Done():
			return scripted.Hang()
		case <-time.After(time.Millisecond):
		}
	}
	j.given.Store(max(next, j.given.Load()))
	if next == int64(len(j.calls)) {
		return scripted.Say(jobAnswer)
	}
	return j.calls[next]
}

// await looks often, since the moment of a kill is counted from its end.
func (j *job) await(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(500 * time.Microsecond) {
		require.False(t, time.Now().After(deadline), "the job is stuck at call %d", j.reached.Load())
	}
}

// The storms prove nothing unless a lost result would make this model double the effect.
func TestTheStormsModelRepeatsAFailedCall(t *testing.T) {
	j := newJob(storm{})
	j.allowed.Store(9)
	history := []model.Message{{Role: model.User, Text: jobText}, {Role: model.Tool, Text: j.results[0]}, {Role: model.Tool, Text: "outcome unknown"}}
	require.Equal(t, j.calls[1], j.reply(t.Context(), scripted.Request{Messages: history}))
	require.False(t, j.whole(j.content(3)[:lineWidth]))
}
