//go:build !wasip1

// Package exttest runs extensions in a real space with a scripted model, for their tests.
package exttest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

// Rig is a space that can be killed and opened again. Its model makes the call that a user's
// message spells out as "!TOOL JSON", answers with that call's result, fails on "!fail", and
// otherwise says "ok".
type Rig struct {
	*core.Space
	T      testing.TB
	Config core.Config
	Model  *scripted.Model
	// Rows counts the rows that have been written or deleted.
	Rows atomic.Int64

	data   *memory.Store
	faulty *storagetest.Faulty
	// crashIn counts down the commits until fault strikes.
	crashIn atomic.Int64
	fault   storagetest.Fault
}

// New opens a rig. The config needs no store and no models.
func New(t testing.TB, config core.Config) *Rig {
	r := &Rig{T: t, Config: config, data: memory.New(), Model: scripted.New(scripted.Func(play))}
	r.Config.Models = core.OneModel(r.Model)
	r.Open()
	t.Cleanup(func() {
		r.Kill()
		checktest.Store(t, r.data.Reopen())
	})
	return r
}

// With is a config whose agent has just these extensions.
func With(extensions ...core.Extension) core.Config {
	return core.Config{Agent: core.Agent{Extensions: extensions}}
}

func play(_ context.Context, req scripted.Request) scripted.Step {
	last := req.Messages[len(req.Messages)-1]
	if last.Role == model.Tool {
		return scripted.Say(last.Text)
	}
	_, command, ok := strings.Cut("\n"+last.Text, "\n!")
	if tool, args, _ := strings.Cut(command, " "); tool == "fail" {
		return scripted.Fail(model.Fatal, "the key is wrong")
	} else if ok && len(req.Tools) > 0 {
		return scripted.Call(tool, args)
	}
	return scripted.Say("ok")
}

// Open opens the space on what is stored.
func (r *Rig) Open() {
	r.faulty = storagetest.NewFaulty(r.data.Reopen(), func(op storagetest.Op) (none storagetest.Fault) {
		if op.Batch == nil {
			return none
		}
		if r.Rows.Add(int64(len(op.Batch.Puts) + len(op.Batch.Deletes))); r.crashIn.Add(-1) == 0 {
			return r.fault
		}
		return none
	})
	r.Config.Store = r.faulty
	var err error
	r.Space, err = core.Open(context.Background(), r.Config)
	require.NoError(r.T, err)
}

// Kill ends the space with no chance to write.
func (r *Rig) Kill() {
	r.faulty.Crash()
	_ = r.Close() // its store is dead
}

// Restart is Kill and Open.
func (r *Rig) Restart() {
	r.Kill()
	r.Open()
}

// AtEveryCommit kills a new rig just before and just after each commit that work causes. It then
// opens the space again, repeats work, and calls check. Work must be safe to repeat.
func AtEveryCommit(t *testing.T, setup func() *Rig, work func(context.Context, *Rig) error, check func(*Rig)) {
	for n, struck := int64(1), true; struck; n++ {
		for _, fault := range []storagetest.Fault{storagetest.CrashBefore, storagetest.CrashAfter} {
			r := setup()
			r.fault = fault
			r.crashIn.Store(n)
			ctx, cancel := context.WithCancel(t.Context())
			go func(crashed <-chan struct{}) {
				select {
				case <-crashed:
					cancel()
				case <-ctx.Done():
				}
			}(r.faulty.Crashed())
			err := work(ctx, r)
			cancel()
			if struck = r.crashIn.Swap(0) <= 0; struck {
				r.Restart()
				err = work(t.Context(), r)
			}
			require.NoError(t, err, "commit %d", n)
			require.True(t, struck || n > 1, "the work made no commit")
			check(r)
			r.Kill()
		}
	}
}

// Once sends a message under a fixed request id, so that it can be repeated, and waits for its answer.
func (r *Rig) Once(ctx context.Context, conversation, text string) error {
	sub, err := r.Conversation(conversation).Send(ctx, core.Input{Text: text, RequestID: "once"})
	if err == nil {
		_, err = sub.Wait(ctx)
	}
	return err
}

// Say returns the answer to a message.
func (r *Rig) Say(conversation, text string) string {
	r.T.Helper()
	ctx, cancel := context.WithTimeout(r.T.Context(), time.Minute)
	defer cancel()
	answer, err := r.Conversation(conversation).Ask(ctx, text)
	require.NoError(r.T, err)
	return answer
}

// Prompt returns the system prompt that the conversation's next request has.
func (r *Rig) Prompt(conversation string) string {
	r.T.Helper()
	r.Say(conversation, "hello")
	requests := r.Model.Requests()
	return requests[len(requests)-1].Instructions
}

// Pending waits until the submission has a question for a person, and returns it.
func (r *Rig) Pending(sub *core.Submission) core.Question {
	r.T.Helper()
	for info, err := range r.Submission(sub.ID).Watch(r.T.Context()) {
		require.NoError(r.T, err)
		if len(info.Questions) > 0 {
			return info.Questions[0]
		}
	}
	r.T.Fatal("the run ended without a question")
	return core.Question{}
}

// Stored is the keys and values whose key holds a text.
func (r *Rig) Stored(inKey string) string {
	var all strings.Builder
	for row, err := range storage.All(r.T.Context(), r.data, storage.Scan{Range: storage.Prefix("")}) {
		require.NoError(r.T, err)
		if strings.Contains(row.Key, inKey) {
			all.WriteString(row.Key + "=" + string(row.Value) + "\n")
		}
	}
	return all.String()
}

// Try calls the endpoint "EXTENSION/NAME" through JSON, as the API does. A string is sent as it is.
func Try[Out any](ctx context.Context, r *Rig, endpoint string, in any) (out Out, err error) {
	raw, err := json.Marshal(in)
	require.NoError(r.T, err)
	if text, ok := in.(string); ok {
		raw = []byte(text)
	}
	extension, name, _ := strings.Cut(endpoint, "/")
	result, err := r.Request(ctx, extension, name, raw)
	if err != nil {
		return out, err
	}
	raw, err = json.Marshal(result)
	require.NoError(r.T, err)
	return out, json.Unmarshal(raw, &out)
}

// Call is [Try] for a call that must succeed.
func Call[Out any](r *Rig, endpoint string, in any) Out {
	r.T.Helper()
	out, err := Try[Out](r.T.Context(), r, endpoint, in)
	require.NoError(r.T, err)
	return out
}

// Workspace is a real runner on a new folder, whose connection can be cut.
type Workspace struct {
	env.Env
	t   testing.TB
	Dir string
	// Down makes every request hang, and Trips counts the requests.
	Down  atomic.Bool
	Trips atomic.Int64
}

// NewWorkspace opens a runner, and makes it the config's environment.
func NewWorkspace(t testing.TB, config *core.Config) *Workspace {
	w := &Workspace{t: t, Dir: t.TempDir()}
	r, err := runner.Open(runner.Config{Workspace: w.Dir, Journal: t.TempDir(), Sandbox: "none"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	w.Env, config.Env = r, func(*durable.Engine) env.Env { return w }
	return w
}

func (w *Workspace) connect(ctx context.Context) error {
	if w.Trips.Add(1); w.Down.Load() {
		<-ctx.Done()
		return env.ErrUnreachable
	}
	return nil
}

// Info implements [env.Env].
func (w *Workspace) Info(ctx context.Context) (env.Info, error) {
	if err := w.connect(ctx); err != nil {
		return env.Info{}, err
	}
	return w.Env.Info(ctx)
}

// Do implements [env.Env].
func (w *Workspace) Do(ctx context.Context, op env.Op, output func(string)) (env.Result, error) {
	if err := w.connect(ctx); err != nil {
		return env.Result{}, err
	}
	return w.Env.Do(ctx, op, output)
}

// Write saves a file, and the folders above it.
func (w *Workspace) Write(name, content string) {
	file := filepath.Join(w.Dir, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(file), 0o755))
	require.NoError(w.t, os.WriteFile(file, []byte(content), 0o644))
}
