//go:build !wasip1

package exttest

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner"
)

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

// Always is a config's Env for an environment that outlives each opening.
func Always(environment env.Env) func(*durable.Engine) env.Env {
	return func(*durable.Engine) env.Env { return environment }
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
	w.Env = Runner(t, &runner.Config{Workspace: w.Dir, Journal: t.TempDir(), Sandbox: "none"})
	config.Env = Always(w)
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
