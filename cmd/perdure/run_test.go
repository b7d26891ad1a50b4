//go:build unix

package main

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

func TestTheAnswerGoesToOutputAndProgressToError(t *testing.T) {
	u := newUser(t)
	o := u.start("run", job("echo made > file", "cat file")).exits(0)
	assert.Equal(t, "made\n", o.out)
	assert.Contains(t, o.err, "✓ bash cat file")

	piped := u.command("run", "--json", "-")
	piped.Stdin = strings.NewReader("\ufeff" + job("echo piped") + "\r\n")
	events := jsonLines(t, piped.begin().exits(0).out)
	var kinds []any
	for _, e := range events {
		if entry, ok := e["entry"].(object); ok {
			kinds = append(kinds, entry["kind"])
		}
	}
	assert.Equal(t, []any{"user", "assistant", "tool", "assistant"}, kinds)
	assert.Equal(t, "accepted", events[0]["type"])
	assert.Subset(t, events[len(events)-1], object{"type": "result", "status": "done", "answer": "piped\n"})
}

func TestWhatIsMissingGetsOneLine(t *testing.T) {
	u := newUser(t)
	assert.Contains(t, u.with("PERDURE_MODEL=").fails(1, "run", "hi"), "set PERDURE_MODEL")
	assert.Contains(t, u.with("PERDURE_MODEL=anthropic/x").fails(1, "run", "hi"), "set ANTHROPIC_API_KEY")
	assert.Contains(t, u.with("PERDURE_RUNNER_URL=http://127.0.0.1:1").fails(1, "run", "hi"), "PERDURE_RUNNER_TOKEN")
	assert.Contains(t, u.fails(1, "runner", "--root", u.dir), "set PERDURE_RUNNER_TOKEN")
	assert.Contains(t, u.fails(1, "run", "--workspace", "absent", "hi"), "is not a folder")
	assert.Contains(t, u.fails(1, "serve", "--listen", "0.0.0.0:0"), "beyond loopback")
	assert.Contains(t, u.fails(1, "serve", "--tls-cert", "absent", "--tls-key", "absent"), "TLS certificate")
	assert.Contains(t, u.fails(1, "export", "--space", "typo", "out"), "no space typo")
	assert.Contains(t, u.fails(2, "run", "--space", "../up", "hi"), "--space")
	assert.Contains(t, u.fails(2, "run", " "), "empty")
	assert.Contains(t, u.fails(2, "run", "--nonsense"), "--help")
	assert.Zero(t, u.model.Count())
	assert.Empty(t, u.ok("status"))
}

func TestAKilledRunResumesInItsOwnWorkspace(t *testing.T) {
	u := newUser(t)
	killed := u.start("run", "-c", "work", job(gated("a"), "pwd"))
	u.awaitFile("a.started")
	killed.signal(syscall.SIGKILL).wait()

	other := u.elsewhere()
	assert.Equal(t, "interrupted", other.state("work"))
	assert.Contains(t, other.with("OPENAI_BASE_URL=").fails(1, "resume"), "OPENAI_BASE_URL")
	u.write("a.go", "")
	assert.Equal(t, "interrupted", other.state("work"), "looking starts no work")
	assert.Equal(t, u.dir+"\n", other.ok("resume"))
	assert.Equal(t, "x\n", u.read("a.started"))
	assert.Empty(t, other.ok("resume"))
}

func TestTheSameRequestIDAttaches(t *testing.T) {
	u := newUser(t)
	args := []string{"run", "--request-id", "once", job(gated("a"))}
	first := u.start(args...)
	u.awaitFile("a.started")
	assert.Contains(t, first.signal(syscall.SIGTERM).exits(143).err, "perdure resume")
	second := u.start(args...)
	u.write("a.go", "")
	assert.Equal(t, "a\n", second.exits(0).out)
	assert.Equal(t, "a\n", u.ok(args...))
	assert.Equal(t, "x\n", u.read("a.started"))
	assert.Equal(t, 2, u.model.Count())
}

// A quick run can end before the command first looks at it. A repeated request id makes that certain.
func TestARunThatHasEndedIsShownWholeAndAlone(t *testing.T) {
	u := newUser(t)
	args := []string{"run", "-c", "work", "--request-id", "quick", job("echo quick")}
	u.ok("run", "-c", "work", say("before"))
	u.ok(args...)
	u.ok("run", "-c", "work", job("echo after"))

	o := u.start(args...).exits(0)
	assert.Equal(t, "quick\n", o.out)
	assert.Contains(t, o.err, "✓ bash echo quick")
	assert.NotContains(t, o.err, "after")
	var kinds []any
	for _, e := range jsonLines(t, u.ok(append(args, "--json")...)) {
		if entry, ok := e["entry"].(object); ok {
			kinds = append(kinds, entry["kind"])
		}
	}
	assert.Equal(t, []any{"user", "assistant", "tool", "assistant"}, kinds)
}

// A run that is continued has no message of its own to mark where it starts.
func TestAContinuedRunThatHasEndedIsShown(t *testing.T) {
	u := newUser(t, bash("echo late").AfterFailing(1, &model.Error{Kind: model.Fatal, Message: "refused"}), scripted.Echo())
	u = u.with("PERDURE_TOKEN=a-token-for-tests")
	address, err := url.Parse(u.start("serve", "--listen", "127.0.0.1:0").url())
	require.NoError(t, err)
	slow := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.SetURL(address); strings.Contains(r.In.URL.Path, "/submissions/") {
			r.Out.URL.RawQuery = "wait=60"
		}
	}})
	defer slow.Close()

	assert.Contains(t, u.start("run", "--url", slow.URL, "-c", "work", "go").exits(1).err, "refused")
	o := u.start("resume", "--url", slow.URL, "work").exits(0)
	assert.Equal(t, "late\n", o.out)
	assert.Contains(t, o.err, "✓ bash echo late")
	assert.NotContains(t, o.err, "refused")
}

func TestCtrlCAbortsTheRunAndItsCommand(t *testing.T) {
	u := newUser(t)
	p := u.start("run", "-c", "work", job(gated("a")))
	u.awaitFile("a.started")
	assert.Empty(t, p.signal(syscall.SIGINT).exits(130).out)
	u.write("a.go", "")
	assert.Equal(t, "cancelled", u.state("work"))
	assert.Empty(t, u.ok("resume"))
	assert.Equal(t, "next\n", u.ok("run", "-c", "work", say("next")))
	assert.Empty(t, u.read("a.ended"))
}

func TestCtrlCOnAQueuedRunLeavesTheOneBeforeIt(t *testing.T) {
	u := newUser(t)
	first := u.start("run", "-c", "work", job(gated("a")))
	u.awaitFile("a.started")
	assert.Contains(t, u.fails(1, "run", "--reject", "-c", "work", say("never")), "busy")
	queued := u.start("run", "-c", "work", say("never"))
	u.until("it is queued", func() bool { return strings.Contains(queued.err.String(), "It waits") })
	queued.signal(syscall.SIGINT).exits(130)
	u.write("a.go", "")
	assert.Equal(t, "a\n", first.exits(0).out)
}

// Two processes use one space. One owns the work, and the other takes over when that one dies.
func TestCommandsShareASpaceAndTakeOver(t *testing.T) {
	u := newUser(t)
	other := u.elsewhere()
	other.write("rules.toml", "[[approvals]]\ntool = 'bash'\nargs = {command = 'rm *'}\naction = 'deny'\n")
	owner := u.start("run", "-c", "first", job(gated("a"), "pwd > where"))
	u.awaitFile("a.started")
	guest := other.start("run", "--config", "rules.toml", job("rm rules.toml", gated("b"), "pwd"))
	other.awaitFile("b.started")
	assert.NotEmpty(t, other.read("rules.toml"), "the guest's rules hold in the owner")
	assert.Contains(t, other.fails(1, "run", "-c", "first", "hi"), "is at work in "+u.dir)

	owner.signal(syscall.SIGKILL).wait()
	other.write("b.go", "")
	o := guest.exits(0)
	assert.Equal(t, other.dir+"\n", o.out)
	assert.Contains(t, o.err, "goes on in the background", "the guest took over a run that is not its own")
	u.write("a.go", "")
	u.awaitFile("where")
	assert.Equal(t, []string{u.dir + "\n", "x\n", "x\n"}, []string{u.read("where"), u.read("a.started"), other.read("b.started")})
}

func TestRunsQueueBehindTheCap(t *testing.T) {
	u := newUser(t).with(`PERDURE_SETTINGS={"max_runs":1}`)
	assert.Equal(t, "one\n", u.ok("run", "-b", "-c", "one", job(gated("a"))))
	u.ok("run", "-b", "-c", "two", job("echo second"))
	u.awaitFile("a.started")
	assert.Equal(t, []any{"running", "queued"}, []any{u.state("one"), u.state("two")})
	logs := u.start("logs", "-f", "two")
	u.ok("abort", "one")
	assert.Contains(t, logs.exits(0).out, "✓ bash echo second")
	assert.Equal(t, []any{"cancelled", "done"}, []any{u.state("one"), u.state("two")})
}

func TestARunThatNeedsAPersonStaysStored(t *testing.T) {
	u := newUser(t)
	prompt := scripted.Script(bash("echo one >> log"), bash("echo two >> log"), scripted.Call("ask_user", object{"question": "Which?"}), scripted.Echo())
	first := u.question(u.start("run", "--json", "--sandbox=none", "-c", "work", prompt).exits(3))
	assert.Empty(t, u.read("log"))
	u.awaitNoProcess("default")

	other := u.elsewhere()
	assert.Contains(t, other.fails(2, "answer", first, "yes"), "perdure approve "+first)
	other.ok("approve", first)
	assert.Contains(t, other.fails(1, "approve", first), "no question")
	other.ok("deny", u.question(other.start("resume", "--json", "work").exits(3)), "not", "that")
	other.ok("answer", u.question(other.start("resume", "--json").exits(3)), "the", "blue")
	assert.Contains(t, other.ok("resume", "work"), "the blue")
	assert.Equal(t, "one\n", u.read("log"))
	assert.Contains(t, other.ok("logs"), "denied it. not that")
}

func TestAFailedRunSaysWhyAndCanGoOn(t *testing.T) {
	failure := scripted.Fail(model.Fatal, "the quota is used up")
	failure.Times = 1
	u := newUser(t, failure)
	assert.Contains(t, u.fails(1, "run", "-c", "work", "hi"), "the quota is used up")
	assert.Equal(t, "failed", u.state("work"))
	u.ok("resume", "work")
	assert.Equal(t, "done", u.state("work"))
}

func TestACommandWithoutTheKeyFailsNobodysRun(t *testing.T) {
	u := newUser(t)
	u.ok("run", "-c", "old", say("hi"))
	killed := u.start("run", "-c", "work", job(gated("a")))
	u.awaitFile("a.started")
	killed.signal(syscall.SIGKILL).wait()
	u.write("a.go", "")
	u.with("OPENAI_BASE_URL=").ok("delete", "old")
	u.awaitNoProcess("default")
	assert.Equal(t, "interrupted", u.state("work"))
	assert.Equal(t, "a\n", u.ok("resume"))
}

func TestStoresAndKeysAreOutOfReach(t *testing.T) {
	u := newUser(t).with("OPENAI_API_KEY=sk-private")
	assert.NotContains(t, u.ok("run", job("env; cat "+u.home.Path("token")+" && echo read")), "read\n")
	assert.NotContains(t, u.ok("logs"), "sk-private")
	require.NoError(t, os.WriteFile(u.home.Path(".env"), []byte("ANTHROPIC_API_KEY="+exposedKey), 0o600))
	assert.Contains(t, u.fails(1, "run", "--workspace", filepath.Dir(string(u.home)), "hi"), "where stores and keys are kept")
}

func TestAModuleRunsUnderWazeroAndResumes(t *testing.T) {
	u := newUser(t)
	module := hosttest.Module(t, hosttest.StockAgent)
	killed := u.start("run", "--module", module, "-c", "work", job(gated("a"), "pwd"))
	u.awaitFile("a.started")
	assert.Contains(t, u.fails(1, "run", "hi"), "with the agent "+module)
	killed.signal(syscall.SIGKILL).wait()
	u.write("a.go", "")
	assert.Equal(t, u.dir+"\n", u.elsewhere().ok("resume", "work"))
	assert.Equal(t, "x\n", u.read("a.started"))

	u.write("browser", "#!/bin/sh\necho \"$1\" > link\n")
	require.NoError(t, syscall.Chmod(filepath.Join(u.dir, "browser"), 0o700))
	desktop := u.with("BROWSER=./browser").start("desktop", "--module", module)
	address := desktop.url()
	u.awaitFile("link")
	token, err := u.home.Token()
	require.NoError(t, err)
	assert.NotContains(t, u.read("link"), token)
	assert.Equal(t, "/#space=default&token="+token, get(t, strings.TrimSpace(u.read("link")), "").Header["location"])
	assert.Empty(t, get(t, strings.TrimSpace(u.read("link")), "").Header["location"], "the link works once")
	assert.Equal(t, u.dir+"\n", u.elsewhere().with("PERDURE_TOKEN="+token).ok("run", "--url", address, job("pwd")))
	desktop.signal(syscall.SIGTERM).exits(0)
}

func TestFlagsTailorAMessageAndItsConversation(t *testing.T) {
	u := newUser(t, scripted.Say(`{"colour":7}`), scripted.Say(`{"colour":"red"}`))
	u.write("dot.gif", "GIF89a\x01\x00\x01\x00\x00\x00\x00;")
	u.write("answer.json", "\ufeff{\"type\":\"object\",\r\n\"properties\":{\"colour\":{\"type\":\"string\"}}}")
	answer := u.ok("run", "-c", "art", "--image", "dot.gif", "--answer-schema", "answer.json",
		"--instructions", "You are a critic.", "--tools", "read,gr*", "--thinking", "high", "What colour?")
	assert.JSONEq(t, `{"colour":"red"}`, answer)
	assert.Equal(t, "image/gif", u.model.Requests()[0].Messages[0].Images[0].MediaType)

	u.ok("run", "-c", "art", "And now?")
	later := u.model.Requests()[2]
	assert.True(t, strings.HasPrefix(later.Instructions, "You are a critic."), "the settings stay with the conversation")
	assert.Len(t, later.Tools, 2)

	assert.Contains(t, u.fails(1, "run", "--image", "answer.json", "hi"), "answer.json is not an image")
	assert.Contains(t, u.fails(1, "run", "--answer-schema", "dot.gif", "hi"), "dot.gif")
	assert.Contains(t, u.fails(1, "run", "--thinking", "deep", "hi"), "off, low, medium or high")
}
