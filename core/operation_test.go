//go:build linux

package core_test

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/storage/storagetest"
	"github.com/perdure/perdure/tools"
)

// shop is a rig on the real clock, whose tools go over HTTP to a real runner.
type shop struct {
	*rig
	workspace, journal string
	handler            atomic.Pointer[http.Handler] // nil while the runner is away
}

func newShop(t *testing.T, sandbox string, tune func(*core.Config), steps ...scripted.Step) *shop {
	s := &shop{rig: &rig{T: t, ctx: t.Context(), model: scripted.New(steps...), data: checktest.Memory(t)}, workspace: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h := s.handler.Load(); h != nil {
			(*h).ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	t.Cleanup(server.Close)
	s.replaceRunner(sandbox)
	environment, err := remote.New(remote.Config{URL: server.URL, Token: "runner-token"})
	require.NoError(t, err)
	s.cfg = core.Config{
		Agent: core.Agent{Extensions: []core.Extension{tools.Coding()}}, Models: core.OneModel(s.model),
		Env: func(*durable.Engine) env.Env { return environment }, HTTP: nethttp.NewClient(nethttp.Options{}),
	}
	if tune != nil {
		tune(&s.cfg)
	}
	s.open()
	t.Cleanup(func() { _ = s.space.Close() })
	return s
}

// replaceRunner puts a runner with a new journal at the same address.
func (s *shop) replaceRunner(sandbox string) {
	s.journal = s.TempDir()
	r, err := runner.Open(runner.Config{Workspace: s.workspace, Journal: s.journal, Sandbox: sandbox})
	require.NoError(s.T, err)
	s.Cleanup(func() { _ = r.Close() })
	h, err := r.Handler(runner.ServeConfig{Token: "runner-token"})
	require.NoError(s.T, err)
	s.handler.Store(&h)
}

func (s *shop) kill() {
	s.store.Crash()
	_ = s.space.Close()
}

func (s *shop) file(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.workspace, name))
	return string(text)
}

func (s *shop) until(what string, done func() bool) {
	s.Helper()
	require.Eventually(s.T, done, time.Minute, 5*time.Millisecond, what)
}

func (s *shop) started() { s.until("the command starts", func() bool { return s.file("log") != "" }) }

func (s *shop) letGo() {
	require.NoError(s.T, os.WriteFile(filepath.Join(s.workspace, "go"), nil, 0o600))
}

func (s *shop) waitingFor(id, reason string) (found core.SubmissionInfo) {
	s.Helper()
	for info, err := range s.space.Submission(id).Watch(s.ctx) {
		require.NoError(s.T, err)
		if found = info; strings.Contains(info.Reason, reason) {
			break
		}
	}
	require.Contains(s.T, found.Reason, reason)
	return found
}

func (s *shop) journalHolds(text string) (found bool) {
	_ = filepath.WalkDir(s.journal, func(path string, d fs.DirEntry, _ error) error {
		if d != nil && d.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			found = found || strings.Contains(string(content), text)
		}
		return nil
	})
	return found
}

func bash(command string) scripted.Step { return scripted.Call("bash", env.Bash{Command: command}) }

var gated = bash("echo before; echo ran >> log; until [ -e go ]; do sleep 0.01; done; echo after; exit 3")

// The host is killed, more often than the crash allowance, while one command runs.
func TestACommandIsReattachedHoweverOftenTheHostDies(t *testing.T) {
	s := newShop(t, "", nil, gated, scripted.Echo())
	id := s.send("go")
	s.started()
	for range 15 {
		s.kill()
		s.open()
		for u, err := range s.conv.Watch(s.ctx, core.WatchOptions{}) {
			require.NoError(t, err)
			if len(u.Live.Calls) > 0 && u.Live.Calls[0].Output == "before\n" {
				break
			}
		}
	}
	s.letGo()
	assert.Regexp(t, `^before\nafter\n.*3`, s.answer(id))
	assert.Equal(t, "ran\n", s.file("log"))
	assert.JSONEq(t, `{"exit_code":3}`, string(s.entries(s.conv)[2].Message.Details))
	s.until("the journal forgets", func() bool { return !s.journalHolds("before") })
}

// The host is killed before or after each commit of a run that runs commands and changes files.
func TestEffectsHappenOnceWhereverTheHostDies(t *testing.T) {
	script := core.NewTool("script", "", func(ctx context.Context, call *core.Call, _ struct{}) (string, error) {
		if _, err := call.Do(ctx, env.Bash{Command: "echo c >> log"}); err != nil {
			return "", err
		}
		result, err := call.Invoke(ctx, "bash", env.Bash{Command: "echo d >> log; cat log file"})
		return result.Text, err
	}).Safe()
	for _, fault := range []storagetest.Fault{storagetest.CrashBefore, storagetest.CrashAfter} {
		for n, crashed := 2, true; crashed; n++ {
			s := newShop(t, "", func(cfg *core.Config) { cfg.Agent.Tools = []core.Tool{script} },
				scripted.Parallel(bash("echo a >> log"), scripted.Call("write", env.Write{Path: "file", Content: "x\n"}),
					scripted.Call("edit", env.Edit{Path: "file", OldText: "x", NewText: "xy"})),
				bash("echo b >> log"), scripted.Call("script", "{}"), scripted.Echo())
			s.store.SetPlan(storagetest.Nth("Commit", n, fault))
			id := s.send("go")
			ctx, cancel := context.WithCancel(s.ctx)
			go func(store *storagetest.Faulty) {
				select {
				case <-store.Crashed():
				case <-ctx.Done():
				}
				cancel()
			}(s.store)
			_, err := s.space.Submission(id).Wait(ctx)
			crashed = err != nil
			cancel()
			s.kill()
			s.open()
			require.Equal(t, "a\nb\nc\nd\nxy\n", s.answer(id), "commit %d", n)
		}
	}
}

// The runner is replaced by one with another journal: first under a command, then between two.
func TestAReplacedRunnerMeansUnknownOnlyForWhatMayHaveRun(t *testing.T) {
	var s *shop
	s = newShop(t, "", nil, gated, scripted.Func(func(context.Context, scripted.Request) scripted.Step {
		s.replaceRunner("")
		return bash("echo fresh")
	}), scripted.Echo())
	defer s.letGo()
	id := s.send("go")
	s.started()
	s.kill()
	s.replaceRunner("")
	s.open()
	assert.Equal(t, "fresh\n", s.answer(id))
	assert.Contains(t, s.results()[0], "outcome unknown")
	assert.Equal(t, "ran\n", s.file("log"))
}

// A run is aborted while a command runs, and the host is killed right after.
func TestAnAbortStopsTheCommandAndKeepsItsOutput(t *testing.T) {
	s := newShop(t, "", nil, gated)
	id := s.send("go")
	s.started()
	require.NoError(t, s.conv.Abort(s.ctx))
	s.kill()
	s.open()
	s.failure(id, core.Cancelled)
	assert.Regexp(t, `^before\n.*(?i)cancel`, s.results()[0])
	s.until("the journal forgets", func() bool { return !s.journalHolds("before") })
}

func TestDeletingAConversationClearsTheJournal(t *testing.T) {
	s := newShop(t, "", nil, gated)
	s.send("go")
	s.started()
	s.until("the journal has the output", func() bool { return s.journalHolds("before") })
	// The host dies as soon as the deletion is stored.
	s.store.SetPlan(storagetest.Nth("Commit", s.store.Count("Commit")+1, storagetest.CrashAfter))
	ctx, cancel := context.WithCancel(s.ctx)
	go func(conv *core.Conversation) { _, _ = conv.Erase(ctx) }(s.conv)
	<-s.store.Crashed()
	cancel()
	s.kill()
	s.open()
	s.until("the journal forgets", func() bool { return !s.journalHolds("before") })
}

func TestALongCommandParksUntilTheRunnerCallsBack(t *testing.T) {
	var current atomic.Pointer[core.Space]
	var called atomic.Int32
	callbacks := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		token := r.URL.Path[1:]
		assert.ErrorIs(t, current.Load().Callback(r.Context(), token+"x"), core.ErrNotFound)
		called.Add(1)
		assert.NoError(t, current.Load().Callback(r.Context(), token))
	}))
	defer callbacks.Close()
	s := newShop(t, "", func(cfg *core.Config) { cfg.Park, cfg.CallbackURL = 50*time.Millisecond, callbacks.URL+"/" }, gated, scripted.Echo())
	id := s.send("go")
	assert.Equal(t, core.Running, s.waitingFor(id, "waiting for a command").Status)
	require.NoError(t, s.space.Engine().Idle(s.ctx))
	s.kill()
	s.open()
	current.Store(s.space)
	s.letGo()
	assert.Contains(t, s.answer(id), "before\nafter\n")
	assert.EqualValues(t, 1, called.Load())
	assert.Equal(t, "ran\n", s.file("log"))
}

func TestACallWaitsForARunnerThatIsAway(t *testing.T) {
	t.Parallel()
	s := newShop(t, "", nil, bash("echo back"), scripted.Echo())
	away := s.handler.Swap(nil)
	id := s.send("go")
	assert.Equal(t, core.Waiting, s.waitingFor(id, env.ErrUnreachable.Error()).Status)
	s.kill()
	s.handler.Store(away)
	s.open()
	assert.Equal(t, "back\n", s.answer(id))
}

func TestAShellWithoutASandboxAsksFirst(t *testing.T) {
	s := newShop(t, "none", nil, scripted.Call("ls", "{}"), bash("echo ran >> log"))
	id := s.send("go")
	q := s.waitingFor(id, "waiting for an answer").Questions[0]
	assert.Equal(t, "bash", q.Tool)
	assert.Empty(t, s.file("log"))
	require.NoError(t, s.space.Answer(s.ctx, q.ID, core.Answer{Approve: true}))
	s.answer(id)
	assert.Equal(t, "ran\n", s.file("log"))
}

func TestAnImageThatIsReadReachesTheModel(t *testing.T) {
	s := newShop(t, "", nil, scripted.Call("read", env.Read{Path: "dot.gif"}), scripted.Step{Hang: true, Times: 1})
	const gif = "GIF89a\x01\x00\x01\x00\x00\x00\x00;"
	require.NoError(t, os.WriteFile(filepath.Join(s.workspace, "dot.gif"), []byte(gif), 0o600))
	id := s.send("go")
	s.until("the second request", func() bool { return s.model.Count() == 2 })
	s.kill()
	s.open()
	s.answer(id)
	image := s.lastRequest().Messages[2].Images[0]
	assert.Equal(t, []string{"image/gif", gif}, []string{image.MediaType, string(image.Data)})
}
