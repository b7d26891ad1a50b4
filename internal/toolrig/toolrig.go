//go:build !wasip1

// Package toolrig tests extensions in a space that can be killed and reopened, with a real runner
// and a scripted model.
package toolrig

import (
	"bytes"
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

// Rig is a space on a store that outlives it. Its model plays the script in each message.
type Rig struct {
	testing.TB
	// Agent and Env are read at each opening.
	Agent core.Agent
	Env   env.Env
	Model *scripted.Model
	Space *core.Space

	data  *memory.Store
	store *storagetest.Faulty
	mu    sync.Mutex
	log   bytes.Buffer
}

// New opens a space. The environment may be nil.
func New(t testing.TB, environment env.Env, agent core.Agent) *Rig {
	r := &Rig{TB: t, Agent: agent, Env: environment, Model: scripted.New(), data: memory.New()}
	r.open()
	t.Cleanup(func() { _ = r.Space.Close() })
	return r
}

// Runner opens a runner, on new folders unless the configuration has them.
func Runner(t testing.TB, config *runner.Config) *runner.Runner {
	if config.Journal == "" {
		config.Workspace, config.Journal = t.TempDir(), filepath.Join(t.TempDir(), "journal")
	}
	r, err := runner.Open(*config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func (r *Rig) open() {
	r.store = storagetest.NewFaulty(r.data.Reopen(), nil)
	config := core.Config{
		Agent: r.Agent, Store: r.store, Models: core.OneModel(r.Model), HTTP: nethttp.NewClient(nethttp.Options{}),
		Logger: slog.New(slog.NewTextHandler(logWriter{r}, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	if r.Env != nil {
		config.Env = func(*durable.Engine) env.Env { return r.Env }
	}
	var err error
	r.Space, err = core.Open(r.Context(), config)
	require.NoError(r, err)
}

// Restart kills the host, so that it stores nothing more, does what happens meanwhile, and starts another.
func (r *Rig) Restart(meanwhile ...func()) {
	r.store.Crash()
	_ = r.Space.Close()
	for _, event := range meanwhile {
		event()
	}
	r.open()
}

// Start has the model take these steps in the conversation "main".
func (r *Rig) Start(steps ...scripted.Step) string {
	sub, err := r.Space.Conversation("main").Send(r.Context(), core.Input{Text: scripted.Script(append(steps, scripted.Say("done"))...)})
	require.NoError(r, err)
	return sub.ID
}

// Finish waits for a submission's answer, and returns the last tool result before it.
func (r *Rig) Finish(id string) (last model.Message) {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
	defer cancel()
	_, err := r.Space.Submission(id).Wait(ctx)
	require.NoError(r, err)
	for entry, err := range r.Space.Conversation("main").All(ctx, 0) {
		require.NoError(r, err)
		if entry.Kind == core.KindTool {
			last = *entry.Message
		}
	}
	return last
}

// Call has the model make one call, and returns its result.
func (r *Rig) Call(tool string, args any) model.Message {
	r.Helper()
	return r.Finish(r.Start(scripted.Call(tool, args)))
}

// Request is the latest that the model got.
func (r *Rig) Request() scripted.Request {
	requests := r.Model.Requests()
	return requests[len(requests)-1]
}

// Eventually waits for a condition.
func (r *Rig) Eventually(what string, condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, 2*time.Minute, 5*time.Millisecond, what)
}

// Stored is every key and value in the store.
func (r *Rig) Stored() string {
	var all strings.Builder
	for row, err := range storage.All(r.Context(), r.data, storage.Scan{Range: storage.Prefix("")}) {
		require.NoError(r, err)
		all.WriteString(row.Key + "=" + string(row.Value) + "\n")
	}
	return all.String()
}

// Logged is the whole log.
func (r *Rig) Logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

type logWriter struct{ *Rig }

func (w logWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}
