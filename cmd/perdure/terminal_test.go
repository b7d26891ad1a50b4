//go:build unix

package main

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/model/scripted"
)

type terminal struct {
	*process
	keys *os.File
	seen int
}

func (u user) atTerminal(args ...string) *terminal {
	keys, tty, err := pty.Open()
	require.NoError(u.t, err)
	require.NoError(u.t, pty.Setsize(keys, &pty.Winsize{Rows: 24, Cols: 100}))
	p := u.command(args...)
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr = tty, tty, tty, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	p.begin()
	require.NoError(u.t, tty.Close())
	u.t.Cleanup(func() { _ = keys.Close() })
	go func() { _, _ = io.Copy(&p.out, keys) }()
	return &terminal{process: p, keys: keys}
}

// expect waits for text after what was expected before.
func (t *terminal) expect(text string) *terminal {
	t.t.Helper()
	t.until("the terminal shows "+text, func() bool {
		i := strings.Index(t.out.String()[t.seen:], text)
		if i >= 0 {
			t.seen += i + len(text)
		}
		return i >= 0
	})
	return t
}

func (t *terminal) press(keys string) *terminal {
	_, err := t.keys.WriteString(keys)
	require.NoError(t.t, err)
	return t
}

func TestRunAsksAtATerminal(t *testing.T) {
	u := newUser(t, bash("echo one >> log"), bash("echo two >> log"),
		scripted.Call("ask_user", object{"question": "Which?", "choices": []string{"red", "blue"}}), scripted.Echo())
	term := u.atTerminal("run", "--sandbox=none", "go")
	term.expect("echo one >> log").expect("Allow it?").press("\r").expect("Allow it?").press("y\r")
	term.expect("echo two >> log").expect("Allow it?").press("yes but later\r")
	term.expect("2. blue").expect("Type your answer").press("2\r").exits(0)
	assert.Equal(t, "one\n", u.read("log"))
	assert.Equal(t, "blue\n", u.ok("resume", jsonLines(t, u.ok("status", "--json"))[0]["name"].(string)))
}

func TestTextCannotDriveTheTerminal(t *testing.T) {
	const hostile = "\x1b]0;title\a\x1b[2J\u009b31m\u202e\rover"
	step := bash(`printf '\033]0;title\007' # ` + hostile)
	step.Text = hostile
	u := newUser(t, step, scripted.Say(hostile+" end"))
	term := u.atTerminal("run", "-c", "work", "go "+hostile)
	term.expect(`\x1b[2J\x9b31m\u202e\x0dover end`).exits(0)
	piped := u.start("run", "go").exits(0)
	events := u.ok("logs", "--json", "work")
	assert.Contains(t, events, `\u009b31m\u202e`)
	for _, shown := range []string{term.out.String(), piped.out + piped.err, events, u.ok("logs", "work"), u.ok("status"), u.ok("search", "end")} {
		for _, piece := range []string{"\x1b]", "\x1b[2J", "\a", "\u009b", "\u202e", "\rover"} {
			assert.NotContains(t, shown, piece)
		}
	}
}

func TestChatSteersStopsAndContinues(t *testing.T) {
	u := newUser(t, bash(gated("a")), scripted.Say("# Title\nsome **bold** text"), bash(gated("b")), scripted.Say("welcome back"))
	term := u.atTerminal("chat").expect("> ").press("start\r")
	u.awaitFile("a.started")
	term.expect("working").press("\x1b[200~turn\rleft\x1b[201~\r").expect("Stored for the next step")
	u.write("a.go", "")
	term.expect("\x1b[1mTitle").expect("some \x1b[1mbold\x1b[0m text").press("more\r")
	assert.Equal(t, "turn\nleft", u.model.Requests()[1].Last("user").Text)
	u.awaitFile("b.started")
	term.expect("working").press("\x03").expect("cancelled").press("\x04").expect("To come back").exits(0)

	u.atTerminal("chat", "--continue").expect("Title").expect("cancelled").press("hello\r").expect("welcome back").press("/quit\r").exits(0)
	assert.Contains(t, u.elsewhere().fails(1, "chat", "--continue"), "no conversation yet")

	piped := u.withModel(scripted.Say("one"), scripted.Say("two")).command("chat")
	piped.Stdin = strings.NewReader("first\r\n\r\nsecond")
	assert.Equal(t, "one\ntwo\n", piped.begin().exits(0).out)
}
