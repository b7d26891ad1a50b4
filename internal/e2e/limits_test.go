//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

// capped gives the whole process 1 GiB of memory and two minutes of processor time.
var capped = native.with(func(c *hosttest.Config) {
	c.Command = slices.Concat([]string{"sh", "-c", `ulimit -d 1048576 && ulimit -t 120 && exec "$@"`, "sh"}, c.Command)
})

// Each case goes past one limit while another conversation of the same space is at work. An
// object's instance has its usual 96 MiB.
func TestPastALimitTheRefusalIsClearAndHarmsNothingElse(t *testing.T) {
	onEach(t, []Kind{capped, durableObject}, func(t *testing.T, kind Kind) {
		r := newRig(t, scripted.New())
		h := r.start(kind)
		cases := limitCases
		if kind.Name == capped.Name {
			cases = append(slices.Clip(cases), longQueue)
		}
		for i, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				s := h.in(t, fmt.Sprint("limit", i))
				g := s.gate()
				bystander := s.send("bystander", script(g.step(), scripted.Echo()))
				g.reached()
				defer g.open()
				c.run(s)
				g.open()
				require.Equal(t, "before\nafter\n", s.answer(bystander))
				g.ranOnce()
			})
		}
		require.NotContains(t, h.Output(), "out of memory")
	})
}

func (s *space) refuses(status int, because, path string, body any) {
	s.t.Helper()
	require.Contains(s.t, string(s.expect(status, "POST", path, body)), because)
}

func (s *space) lastResult() string {
	results := s.texts("c", core.KindTool)
	return results[len(results)-1]
}

const messages = "/conversations/c/messages"

type limitCase struct {
	name string
	run  func(*space)
}

// longQueue takes a thousand requests, so it is tried on one host.
var longQueue = limitCase{"the length of a queue", func(s *space) {
	s.play(scripted.Call("ask_user", object{"question": "Wait?"}))
	s.question()
	for range core.MaxQueue {
		s.send("c", core.Input{Text: "next"})
	}
	s.refuses(429, "1000", messages, core.Input{Text: "one more"})
	s.expect(204, "POST", "/conversations/c/abort", nil)
}}

var limitCases = []limitCase{
	{"the size of a message", func(s *space) {
		// Every size is either answered or refused, up to and past the largest that any host takes.
		for _, mib := range []int{7, 31, 33, 49} {
			name := fmt.Sprint("of", mib)
			status, answer := s.try("POST", "/conversations/"+name+"/messages", core.Input{Text: strings.Repeat("x", mib<<20)})
			if status == 202 {
				require.Less(s.t, mib<<20, core.MaxMessageBytes)
				s.answer(decode[struct{ Submission string }](s.t, answer).Submission)
				s.expect(200, "GET", "/conversations/"+name+"/entries", nil)
				s.expect(200, "DELETE", "/conversations/"+name, nil)
			} else {
				require.Equal(s.t, 413, status, "%d MiB: %s", mib, answer)
				require.Contains(s.t, string(answer), "may have at most")
				require.Greater(s.t, mib, 7)
			}
		}
	}},
	{"the size and depth of a body", func(s *space) {
		s.refuses(413, "at most 4096 KiB", "/conversations/bystander/fork", bytes.Repeat([]byte(" "), 4<<20+1))
		s.refuses(413, "nested at most", messages, bytes.Repeat([]byte("["), 1<<20))
	}},
	{"an archive for a space that is taken", func(s *space) {
		archive := append(s.expect(200, "GET", "/archive", nil), make([]byte, 20<<20)...)
		require.Contains(s.t, string(s.expect(409, "PUT", "/archive", archive)), "not_empty")
	}},
	{"the length of names", func(s *space) {
		long := strings.Repeat("n", core.MaxNameBytes+1)
		s.refuses(413, "at most 200 bytes", "/conversations/"+long+"/messages", core.Input{Text: "x"})
		s.refuses(413, "at most 200 bytes", messages, core.Input{Text: "x", RequestID: long})
		(&space{s.host, s.t, long}).refuses(400, "space", messages, core.Input{Text: "x"})
	}},
	{"the calls of a turn", func(s *space) {
		s.answer(s.play(scripted.Parallel(slices.Repeat([]scripted.Step{scripted.Call("ls", nil)}, 1000)...)))
		require.Len(s.t, s.texts("c", core.KindTool), 1000)
		require.Contains(s.t, s.lastResult(), fmt.Sprint(core.MaxCallsPerTurn))
	}},
	{"the depth of arguments", func(s *space) {
		s.answer(s.play(scripted.Call("ls", `{"path":`+strings.Repeat("[", 5000)+strings.Repeat("]", 5000)+`}`)))
		require.Contains(s.t, s.lastResult(), "not run")
	}},
	{"the depth of subagents", func(s *space) {
		task := scripted.Script(scripted.Say("too deep"))
		for range core.MaxSubagentDepth + 1 {
			task = scripted.Script(scripted.Call("subagent", object{"task": task}), scripted.Echo())
		}
		require.Contains(s.t, s.answer(s.send("c", core.Input{Text: task})), "nested at most")
	}},
	{"commands at once", func(s *space) {
		// More than the runner takes: the rest wait their turn.
		s.answer(s.play(scripted.Parallel(slices.Repeat([]scripted.Step{bash("sleep 0.3; echo >>crowd")}, 80)...)))
		require.Equal(s.t, strings.Repeat("\n", 80), s.rig.read("crowd"))
	}},
	{"a command's output and time", func(s *space) {
		s.answer(s.play(bash("yes | head -c 200000000"), scripted.Call("bash", object{"command": "sleep 1000", "timeout": 0.1})))
		results := s.texts("c", core.KindTool)
		require.Contains(s.t, results[0], "bytes of output left out")
		require.Less(s.t, len(results[0]), 33<<10)
		require.Contains(s.t, results[1], "timed out")
	}},
	{"the budget of a run", func(s *space) {
		s.expect(204, "PUT", "/conversations/c/settings", core.Settings{Budget: core.Budget{Turns: 3}})
		info := s.end(s.play(slices.Repeat([]scripted.Step{scripted.Call("ls", nil)}, 9)...))
		require.Equal(s.t, core.Failed, info.Status)
		require.Contains(s.t, info.Reason, "3 turns")
	}},
}
