package envtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/perdure/perdure/env"
)

// gated counts its runs, prints, and goes on once the file "go" exists.
var gated = env.Bash{Command: "echo ran >>count; echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 3"}

// detach starts op, and stops waiting for it at its first output.
func (s *session) detach(op env.Op) {
	ctx, leave := context.WithCancel(s.ctx)
	defer leave()
	result, err := s.env.Do(ctx, op, func(string) { leave() })
	s.require(errors.Is(err, context.Canceled), "leaving a running command gave %+v, %v", result, err)
}

func (s *session) finishGated(op env.Op) {
	s.write("go", "")
	var output string
	result, err := s.env.Do(s.ctx, op, func(text string) { output += text })
	s.require(err == nil && result.Failed && result.ExitCode != nil && *result.ExitCode == 3, "got %+v, %v", result, err)
	s.require(result.Text == "before\nafter\n[exit code 3]" && output == "before\nafter\n", "the result is %q and the output %q", result.Text, output)
	s.holds("count", "ran\n")
}

func commandCases() []Case {
	return []Case{
		{Name: "a command works in the workspace", run: func(s *session) {
			s.write("in", "héllo\n")
			r := s.succeeds(env.Bash{Command: "cat in; echo problem >&2; echo made >out"})
			s.require(r.Text == "héllo\nproblem\n" && r.ExitCode != nil && *r.ExitCode == 0, "got %+v", r)
			folder := strings.TrimSpace(s.succeeds(env.Bash{Command: "pwd"}).Text)
			s.holds(folder+"/out", "made\n")
			s.shows(env.Bash{Command: `printf 'a\377\000b'`}, "a\ufffdb")
			s.refuses(env.Bash{Command: "kill -KILL $$"}, "exit code 137")
			s.refuses(env.Bash{}, "empty")
		}},
		// The reply to a start is lost, so the request comes again, even while the first is in progress.
		{Name: "a repeated command runs once", run: func(s *session) {
			op := s.op(env.Bash{Command: "echo ran >>count; echo $RANDOM$RANDOM"})
			results := s.together(slices.Repeat([]env.Op{op}, 6))
			for _, result := range append(results, s.do(op)) {
				s.require(!result.Failed && result.Text == results[0].Text, "got %q and %q", results[0].Text, result.Text)
			}
			s.holds("count", "ran\n")
		}},
		{Name: "a caller detaches and attaches again", run: func(s *session) {
			op := s.op(gated)
			s.detach(op)
			s.finishGated(op)
		}},
		{Name: "patience runs out and the command goes on", run: func(s *session) {
			op := s.op(gated)
			op.Patience = 20 * time.Millisecond
			s.fails(op, env.ErrRunning)
			op.Patience = 0
			s.finishGated(op)
		}},
		{Name: "a cancel keeps the output so far", run: func(s *session) {
			op := s.op(gated)
			s.detach(op)
			for _, r := range []env.Result{s.cancel(op), s.do(op)} {
				s.require(r.Failed && r.ExitCode == nil && r.Text == "before\n[cancelled]", "got %+v", r)
			}
		}},
		// A command waits for input that nobody will type, or never ends.
		{Name: "input is empty and time is limited", run: func(s *session) {
			s.shows(env.Bash{Command: "cat; echo end"}, "end\n")
			s.refuses(env.Bash{Command: "sleep 1000", Timeout: 0.1}, "timed out after 100ms")
		}},
		// The shell exits while a child of its own, silent or not, still holds the output open.
		{Name: "a background child does not hold the call", run: func(s *session) {
			s.refuses(env.Bash{Command: "sleep 1000 & echo started; exit 4"}, "started\n[exit code 4]")
			s.refuses(env.Bash{Command: "while :; do echo noise; sleep 0.01; done & exit 5"}, "[exit code 5]")
		}},
		{Name: "long output keeps both ends", run: func(s *session) {
			r := s.succeeds(env.Bash{Command: `printf '<'; yes € | tr -d '\n' | head -c 300000; printf '>'`})
			s.require(r.Truncated && len(r.Text) < 33<<10 && strings.Contains(r.Text, "bytes of output left out"), "got %d bytes", len(r.Text))
			s.require(strings.HasPrefix(r.Text, "<€") && strings.HasSuffix(r.Text, "€>"), "an end is missing")
			s.require(!strings.ContainsRune(r.Text, utf8.RuneError), "a character was cut in two")
		}},
	}
}
