//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/model/scripted/chatserver"
	"github.com/perdure/perdure/storage/sqlite"
)

const patience = 3 * time.Minute

// user runs the real program, in a folder, with a scripted model behind a real server.
type user struct {
	t        *testing.T
	program  string
	home     local.Home
	dir      string
	env      []string
	model    *scripted.Model
	modelURL string
}

// slots keeps a few tests at a time, each of which starts many processes.
var slots = make(chan struct{}, 4)

func newUser(t *testing.T, steps ...scripted.Step) user {
	t.Parallel()
	slots <- struct{}{}
	t.Cleanup(func() { <-slots })
	program, err := hosttest.BuildProgram("./cmd/perdure")
	require.NoError(t, err)
	u := user{t: t, program: program, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=xterm"}}
	return u.withModel(steps...).onAnotherMachine()
}

func (u user) withModel(steps ...scripted.Step) user {
	u.model = scripted.New(steps...)
	server := httptest.NewServer(nethttp.Handler(chatserver.Handler(u.model)))
	u.t.Cleanup(server.Close)
	u.modelURL = server.URL + "/v1"
	return u.with("PERDURE_MODEL=openai-compatible/scripted", "OPENAI_BASE_URL="+u.modelURL)
}

// onAnotherMachine has a home of its own, whose stores are checked when the test ends.
func (u user) onAnotherMachine() user {
	u = u.elsewhere()
	u.home = local.Home(u.t.TempDir())
	u.t.Cleanup(func() {
		spaces, _ := sqlite.Spaces(u.home.Spaces())
		for _, space := range spaces {
			if u.t.Failed() {
				u.killOwner(space)
				continue
			}
			u.awaitNoProcess(space)
		}
		if !u.t.Failed() {
			checktest.Folder(u.t, u.home.Spaces())
		}
	})
	return u.with("PERDURE_HOME=" + string(u.home))
}

func (u user) awaitNoProcess(space string) {
	u.until("the background process has ended", func() bool {
		return !slices.ContainsFunc([]string{".worker", ".lock"}, func(suffix string) bool {
			lock := flock.New(u.home.RunFile(space, suffix))
			free, err := lock.TryLock()
			return lock.Close() != nil || !free && err == nil
		})
	})
}

func (u user) killOwner(space string) {
	if pid := u.home.Owner(space).PID; pid != 0 {
		require.NoError(u.t, syscall.Kill(pid, syscall.SIGKILL))
	}
}

func (u user) elsewhere() user {
	dir, err := filepath.EvalSymlinks(u.t.TempDir())
	require.NoError(u.t, err)
	u.dir = dir
	return u
}

func (u user) with(variables ...string) user {
	u.env = slices.Concat(u.env, variables)
	return u
}

func (u user) until(what string, condition func() bool) {
	u.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(u.t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

func (u user) write(name, content string) {
	require.NoError(u.t, os.WriteFile(filepath.Join(u.dir, name), []byte(content), 0o600))
}

// read returns "" for a file that is not there.
func (u user) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(u.dir, name))
	return string(content)
}

func (u user) awaitFile(name string) {
	u.t.Helper()
	u.until(name+" is written", func() bool { return u.read(name) != "" })
}

type buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type process struct {
	user
	*exec.Cmd
	out, err buffer
	ended    chan struct{}
}

func (u user) command(args ...string) *process {
	p := &process{user: u, Cmd: exec.Command(u.program, args...), ended: make(chan struct{})}
	p.Dir, p.Env, p.Stdout, p.Stderr = u.dir, u.env, &p.out, &p.err
	return p
}

func (p *process) begin() *process {
	require.NoError(p.t, p.Start())
	go func() {
		defer close(p.ended)
		_ = p.Wait() // the state has the outcome
	}()
	p.t.Cleanup(func() { p.signal(syscall.SIGKILL).wait() })
	return p
}

func (u user) start(args ...string) *process { return u.command(args...).begin() }

func (p *process) signal(sig syscall.Signal) *process {
	_ = p.Process.Signal(sig) // it may have ended
	return p
}

type outcome struct {
	status   int
	out, err string
}

func (p *process) wait() outcome {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(patience):
		p.t.Fatalf("%v did not end:\n%s%s", p.Args, &p.out, &p.err)
	}
	return outcome{p.ProcessState.ExitCode(), p.out.String(), p.err.String()}
}

// exits requires a status.
func (p *process) exits(status int) outcome {
	p.t.Helper()
	o := p.wait()
	require.Equal(p.t, status, o.status, "%v\n%s%s", p.Args, o.out, o.err)
	return o
}

// ok returns the standard output of a command that must succeed.
func (u user) ok(args ...string) string {
	u.t.Helper()
	return u.start(args...).exits(0).out
}

// fails returns the one line with which a command must fail.
func (u user) fails(status int, args ...string) string {
	u.t.Helper()
	o := u.start(args...).exits(status)
	require.Empty(u.t, o.out)
	require.Equal(u.t, 1, strings.Count(o.err, "\n"), o.err)
	return o.err
}

// url waits for the address that a server prints.
func (p *process) url() string {
	p.t.Helper()
	p.until("the server is ready", func() bool {
		select {
		case <-p.ended:
			p.t.Fatalf("%v ended: %s", p.Args, &p.err)
		default:
		}
		return strings.HasSuffix(p.out.String(), "\n")
	})
	return strings.TrimSpace(p.out.String())
}

type object = map[string]any

func jsonLines(t *testing.T, text string) (values []object) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value object
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

func (u user) state(conversation string) any {
	u.t.Helper()
	return jsonLines(u.t, u.ok("status", "--json", conversation))[0]["state"]
}

// question returns the id of the first question in the result of a run with --json.
func (u user) question(o outcome) string {
	events := jsonLines(u.t, o.out)
	return events[len(events)-1]["questions"].([]any)[0].(object)["id"].(string)
}

func bash(command string) scripted.Step { return scripted.Call("bash", object{"command": command}) }

// job is a prompt that runs the commands in turn, and answers with the last one's output.
func job(commands ...string) string {
	var steps []scripted.Step
	for _, command := range commands {
		steps = append(steps, bash(command))
	}
	return scripted.Script(append(steps, scripted.Echo())...)
}

// gated is a command that notes its start in NAME.started, and waits for the file NAME.go.
func gated(name string) string {
	return fmt.Sprintf("echo x >> %[1]s.started; until [ -e %[1]s.go ]; do sleep 0.05; done; echo x >> %[1]s.ended; echo %[1]s", name)
}

func installed(t *testing.T, path string) string {
	root, err := hosttest.Root()
	require.NoError(t, err)
	return filepath.Join(root, "node_modules", path)
}

func say(text string) string { return scripted.Script(scripted.Say(text)) }
