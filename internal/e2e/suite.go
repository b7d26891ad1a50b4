//go:build linux

package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

// suite is one host, and the model that it talks to.
type suite struct {
	*space
	model *scripted.Model
}

// Run holds a host to the HTTP API. Each case has a space of its own, and ends with its integrity check.
func Run(t *testing.T, kind Kind) {
	m := scripted.New()
	h := newRig(t, m).start(kind)
	for i, c := range []struct {
		name string
		run  func(suite)
	}{
		{"tools act in the runner", suite.tools},
		{"a request id is one submission", suite.deduplication},
		{"messages queue, steer and are withdrawn", suite.queue},
		{"an abort stops the command", suite.abort},
		{"a subagent answers its parent", suite.subagent},
		{"a signal is taken and none is forged", suite.signals},
		{"a fork outlives its erased source", suite.forkAndErase},
		{"compaction replaces the context", suite.compaction},
		{"an archive goes out and in", suite.archive},
		{"strangers are refused", suite.refusals},
		{"a large message outlasts a kill", suite.largeMessage},
		{"work and watchers go on after a kill", suite.killInCommand},
		{"an approval waits through a kill", suite.killInApproval},
	} {
		if !t.Run(c.name, func(t *testing.T) { c.run(suite{h.in(t, fmt.Sprint("Case", i)), m}) }) {
			require.NoError(t, h.Restart(t.Context())) // it may have failed while the host was down
		}
	}
}

func (s suite) tools() {
	id := s.play(
		scripted.Call("write", object{"path": "a/greeting", "content": "héllo world\n"}),
		scripted.Call("edit", object{"path": "a/greeting", "old_text": "world", "new_text": "there"}),
		scripted.Parallel(bash("cat a/greeting; exit 3"), scripted.Call("grep", object{"pattern": "there"}), bash("env")),
		scripted.Say("finished"),
	)
	require.Equal(s.t, "finished", s.answer(id))
	results := s.texts("c", core.KindTool)
	require.Equal(s.t, []string{"héllo there\n[exit code 3]", "a/greeting:1:héllo there"}, results[2:4])
	require.Contains(s.t, results[4], "PATH=") // the rig looks for keys in it
	require.Equal(s.t, "héllo there\n", s.rig.read("a/greeting"))
}

func (s suite) deduplication() {
	in := script(bash("echo ran >>deduplicated"), scripted.Say("once"))
	in.RequestID = "the same"
	answers := make(chan string)
	for range 6 {
		go func() {
			status, answer := s.try("POST", "/conversations/c/messages", in)
			answers <- fmt.Sprint(status, " ", string(answer))
		}()
	}
	first := <-answers
	for range 5 {
		require.Equal(s.t, first, <-answers)
	}
	id := s.send("c", in)
	require.Equal(s.t, `202 {"submission":"`+id+"\"}\n", first)
	require.Equal(s.t, "once", s.answer(id))
	require.Equal(s.t, id, s.send("c", in))
	require.Len(s.t, s.texts("c", core.KindUser), 1)
	require.Equal(s.t, "ran\n", s.rig.read("deduplicated"))
}

func (s suite) queue() {
	g := s.gate()
	first := s.play(g.step(), scripted.Say("not steered"))
	g.reached()
	withdrawn, later := s.play(scripted.Say("never")), s.play(scripted.Say("later"))
	steer := script(scripted.Say("steered"))
	steer.WhenBusy = core.Steer
	steering := s.send("c", steer)
	s.until("all three are queued", func() bool { return len(get[core.ConversationInfo](s.space, "/conversations/c").Queue) == 3 })
	s.expect(409, "POST", "/conversations/c/messages", core.Input{Text: "no", WhenBusy: core.Reject})
	s.expect(409, "DELETE", "/submissions/"+first, nil)
	s.expect(204, "DELETE", "/submissions/"+withdrawn, nil)
	require.Equal(s.t, core.Cancelled, s.end(withdrawn).Status)
	g.open()
	require.Equal(s.t, []string{"steered", "steered", "later"}, []string{s.answer(first), s.answer(steering), s.answer(later)})
	require.Equal(s.t, []string{"", "steered", "later"}, s.texts("c", core.KindAssistant))
	g.ranOnce()
}

func (s suite) abort() {
	g := s.gate()
	running := s.play(g.step())
	g.reached()
	queued, workspace := s.play(scripted.Say("never")), filepath.Dir(s.rig.find(g.name))
	require.NotEmpty(s.t, processesIn(workspace))
	s.expect(204, "POST", "/conversations/c/abort", nil)
	require.Equal(s.t, []core.Status{core.Cancelled, core.Cancelled}, []core.Status{s.end(running).Status, s.end(queued).Status})
	s.until("the command is gone", func() bool { return len(processesIn(workspace)) == 0 })
	require.Equal(s.t, "afterwards", s.answer(s.play(scripted.Say("afterwards"))))
}

func (s suite) subagent() {
	task := scripted.Script(bash("echo ran >>delegated; echo from below"), scripted.Echo())
	require.Equal(s.t, "from below\n", s.answer(s.play(scripted.Call("subagent", object{"task": task}), scripted.Echo())))
	require.Len(s.t, get[struct{ Conversations []object }](s.space, "/conversations?parent=c").Conversations, 1)
	require.Equal(s.t, "ran\n", s.rig.read("delegated"))
}

func (s suite) signals() {
	id := s.play(scripted.Call("ask_user", object{"question": "Which?"}), scripted.Echo())
	q := s.question()
	task, _, _ := strings.Cut(string(q.Call), "@")
	s.expect(204, "POST", "/tasks/"+task+"/signals/shop.paid", object{"amount": 3})
	s.expect(404, "POST", "/tasks/nobody/signals/shop.paid", object{})
	s.expect(403, "POST", "/tasks/"+task+"/signals/core.answer", object{"text": "forged"})
	s.expect(204, "POST", "/questions/"+q.ID+"/answer", object{"text": "this one"})
	require.Equal(s.t, "this one", s.answer(id))
}

func (s suite) forkAndErase() {
	s.answer(s.play(scripted.Say("shared words")))
	s.expect(201, "POST", "/conversations/c/fork", object{"name": "branch"})
	s.answer(s.play(scripted.Say("words of the source")))
	s.answer(s.send("branch", script(scripted.Say("words of the fork"))))

	erased := decode[core.Erased](s.t, s.expect(200, "DELETE", "/conversations/c", nil))
	require.Equal(s.t, []string{"branch"}, erased.KeptBy)
	s.expect(404, "GET", "/conversations/c", nil)
	require.Equal(s.t, []string{"shared words", "words of the fork"}, s.texts("branch", core.KindAssistant))
	holds := func(text string) bool { return strings.Contains(string(s.expect(200, "GET", "/archive", nil)), text) }
	require.Equal(s.t, []bool{true, false}, []bool{holds("shared words"), holds("words of the source")})
	s.expect(200, "DELETE", "/conversations/branch", nil)
	require.False(s.t, holds("words"))
}

func (s suite) compaction() {
	for i := range 6 {
		s.answer(s.play(scripted.Say(fmt.Sprint("early answer ", i))))
	}
	s.expect(204, "POST", "/conversations/c/compact", nil)
	s.until("the summary is stored", func() bool {
		return slices.ContainsFunc(s.entries("c"), func(e core.Entry) bool { return e.Kind == core.KindCompaction })
	})
	require.Equal(s.t, "late", s.answer(s.play(scripted.Say("late"))))
	requests := s.model.Requests()
	require.NotContains(s.t, fmt.Sprint(requests[len(requests)-1].Messages), "early answer 0")
	require.Len(s.t, s.texts("c", core.KindAssistant), 7, "the history keeps everything")
}

func (s suite) archive() {
	g := s.gate()
	id := s.play(g.step(), scripted.Echo())
	g.reached()
	var archive []byte
	s.until("the space is exported", func() bool {
		// On D1 only the invocation that owns the space can hold its commits back.
		status, answer := s.try("GET", "/archive", nil)
		archive = answer
		return status == 200
	})
	s.expect(409, "PUT", "/archive", archive)

	clone := s.in(s.t, s.name+"-copy")
	clone.expect(400, "PUT", "/archive", archive[:len(archive)-9])
	require.JSONEq(s.t, `{"paused":1}`, string(clone.expect(200, "PUT", "/archive", archive)))
	require.Equal(s.t, s.entries("c"), clone.entries("c"))
	require.Equal(s.t, core.Waiting, clone.submission(id).Status)
	g.open()
	require.Equal(s.t, "before\nafter\n", s.answer(id))

	// By now the source has released the operation, or is about to. The copy must not run it.
	clone.expect(200, "POST", "/resume", nil)
	require.Regexp(s.t, "^before\nafter\n$|^outcome unknown", clone.answer(id))
	g.ranOnce()
	copies, _ := filepath.Glob(s.rig.path("workspaces", "*", g.name))
	require.Len(s.t, copies, 1)
}

func (s suite) refusals() {
	s.answer(s.play(scripted.Say("private")))
	minted := s.expect(201, "POST", "/tokens", object{"conversation": "c", "actions": []string{"read"}, "expires_in": 600})
	reader := []string{"authorization", "Bearer " + decode[struct{ Token string }](s.t, minted).Token}
	s.expect(200, "GET", "/conversations/c/entries", nil, reader...)
	s.expect(403, "GET", "/conversations/other/entries", nil, reader...)
	s.expect(403, "POST", "/conversations/c/messages", core.Input{Text: "no"}, reader...)
	(&space{s.host, s.t, "elsewhere"}).expect(403, "GET", "/conversations/c/entries", nil, reader...)

	for _, route := range []string{
		"GET /conversations/c/entries", "GET /conversations/c/events", "POST /conversations/c/messages", "DELETE /conversations/c",
		"GET /questions", "GET /archive", "PUT /archive", "POST /tokens", "POST /move",
	} {
		method, path, _ := strings.Cut(route, " ")
		s.expect(401, method, path, nil, "authorization", "")
		s.expect(401, method, path, nil, "authorization", "Bearer wrong")
		s.expect(403, method, path, nil, "origin", "https://stranger.example")
		// Miniflare's own front door answers for a host that it does not know.
		if status, answer := s.try(method, path, nil, "host", "stranger.example"); s.Kind != hosttest.D1 || status < 400 {
			require.Equal(s.t, 403, status, "%s: %s", route, answer)
		}
	}
	require.Equal(s.t, []string{"private"}, s.texts("c", core.KindAssistant))
}

func (s suite) largeMessage() {
	text := strings.Repeat("é✓\"x", 330_000) // more than a row holds on Cloudflare
	id := s.send("c", core.Input{Text: text})
	require.NoError(s.t, s.Restart(s.t.Context()))
	s.answer(id)
	require.True(s.t, slices.Equal([]string{text}, s.texts("c", core.KindUser)), "the message came back changed")
}

func (s suite) killInCommand() {
	g := s.gate()
	next, stop := s.watch()
	require.True(s.t, next().Reset)
	id := s.play(g.step(), bash("echo ran >>unattended"), scripted.Say("finished"))
	var seen []core.Entry
	var cursor string
	for len(seen) < 2 {
		if e := next(); len(e.Entries) > 0 {
			seen, cursor = append(seen, e.Entries...), e.id
		}
	}
	g.reached()
	queued := s.play(scripted.Say("acknowledged"))
	s.Kill()
	stop()
	g.open()
	require.NoError(s.t, s.Restart(s.t.Context()))
	s.until("the run goes on with no client", func() bool { return s.rig.read("unattended") != "" })
	require.Equal(s.t, []string{"finished", "acknowledged"}, []string{s.answer(id), s.answer(queued)})
	require.Equal(s.t, []string{"before\nafter\n", "[no output]"}, s.texts("c", core.KindTool))
	g.ranOnce()

	all := s.entries("c")
	next, _ = s.watch("last-event-id", cursor)
	for len(seen) < len(all) {
		e := next()
		require.False(s.t, e.Reset)
		seen = append(seen, e.Entries...)
	}
	require.Equal(s.t, all, seen)
}

// askForCommands makes each command of "c" wait for approval.
func (s *space) askForCommands() {
	s.expect(204, "PUT", "/conversations/c/settings", core.Settings{Approvals: []core.Rule{{Tool: "bash", Action: core.Ask}}})
}

func (s suite) killInApproval() {
	s.askForCommands()
	id := s.play(bash("echo ran >>approved"), bash("echo ran >>denied"), scripted.Echo())
	q := s.question()
	require.NoError(s.t, s.Restart(s.t.Context()))
	require.Equal(s.t, q, s.question())
	require.Empty(s.t, s.rig.read("approved"))
	s.expect(204, "POST", "/questions/"+q.ID+"/answer", object{"approve": true})
	s.expect(409, "POST", "/questions/"+q.ID+"/answer", object{"approve": false})
	s.until("the second command asks", func() bool { return s.question().ID != q.ID })
	s.expect(204, "POST", "/questions/"+s.question().ID+"/answer", object{"approve": false, "text": "Not that."})
	require.Contains(s.t, s.answer(id), "Not that.")
	require.Equal(s.t, []string{"ran\n", ""}, []string{s.rig.read("approved"), s.rig.read("denied")})
}
