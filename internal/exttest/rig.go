//go:build !wasip1

// Package exttest runs extensions in a real space with a scripted model, for their tests.
package exttest

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

// Rig is a space that can be killed and opened again. Its store is checked when the test ends.
type Rig struct {
	*core.Space
	T testing.TB
	// Config is read at each opening.
	Config core.Config
	Model  *scripted.Model
	// Rows counts the rows that have been written or deleted.
	Rows atomic.Int64

	data   *memory.Store
	faulty *storagetest.Faulty
	// crashIn counts down the commits until fault strikes.
	crashIn atomic.Int64
	fault   storagetest.Fault
	log     logBuffer
}

// New opens a rig whose model makes the call that a user's message spells out as "!TOOL JSON",
// answers with that call's result, fails on "!fail", and otherwise says "ok". The config needs no
// store and no models.
func New(t testing.TB, config core.Config) *Rig {
	return newRig(t, config, scripted.New(scripted.Func(play)))
}

// Scripted opens a rig whose model takes the steps given to [Rig.Start], and whose tools reach the
// network. The environment may be nil.
func Scripted(t testing.TB, environment env.Env, agent core.Agent) *Rig {
	config := core.Config{Agent: agent, HTTP: nethttp.NewClient(nethttp.Options{})}
	if environment != nil {
		config.Env = Always(environment)
	}
	return newRig(t, config, scripted.New())
}

func newRig(t testing.TB, config core.Config, m *scripted.Model) *Rig {
	r := &Rig{T: t, Config: config, data: memory.New(), Model: m}
	r.Config.Models = core.OneModel(m)
	r.Config.Logger = slog.New(slog.NewTextHandler(&r.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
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

// Restart is Kill, what happens meanwhile, and Open.
func (r *Rig) Restart(meanwhile ...func()) {
	r.Kill()
	for _, event := range meanwhile {
		event()
	}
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

// Logged is the whole log, of every opening.
func (r *Rig) Logged() string {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.log.text.String()
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}
