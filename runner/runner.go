//go:build !wasip1

// Package runner runs an agent's commands and file operations, each at most once, in a sandbox.
//
// A [Runner] is an [env.Env] for a harness in the same process, and [Runner.Serve] offers it over
// HTTP to package env/remote. Commands run under detached supervisors and outlive both. A
// supervisor is the current program started again; importing this package is all that takes.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/files"
	"github.com/perdure/perdure/runner/internal/grants"
	"github.com/perdure/perdure/runner/internal/journal"
	"github.com/perdure/perdure/runner/internal/record"
)

// LocalAddress is the [env.Place.Address] of a runner that is used in its own process.
const LocalAddress = "local"

// Runner is an environment on this machine.
type Runner struct {
	config  Config
	journal journal.Journal
	// folder is the workspace, or the root of all workspaces, with no symbolic link in its path.
	folder    string
	grants    *grants.Set
	level     func() (env.Sandbox, error)
	callbacks *callbacks
	servers   keeper[*mcpServer]
	scripts   keeper[*scriptRun]
	// counted is set once this runner has counted the journal's operations.
	counted atomic.Bool
}

var _ env.Env = (*Runner)(nil)

// Open opens or creates the journal and returns its runner.
func Open(config Config) (*Runner, error) {
	config, err := config.settled()
	if err != nil {
		return nil, err
	}
	r := &Runner{config: config, journal: journal.Journal{Dir: grants.Actual(config.Journal)}}
	if err := r.placeFolders(); err != nil {
		return nil, err
	}
	if _, err := r.journal.Identity(); err != nil {
		return nil, err
	}
	r.level = sync.OnceValues(r.findLevel)
	r.callbacks = newCallbacks(r)
	return r, nil
}

// Close ends the runner's own background work. Commands go on, for a later runner to attach to;
// MCP servers and scripts end.
func (r *Runner) Close() error {
	r.callbacks.close()
	r.servers.close()
	r.scripts.close()
	return nil
}

// Info describes the runner. The first call tries the sandbox out, which takes a few milliseconds.
func (r *Runner) Info(context.Context) (env.Info, error) {
	id, err := r.journal.Identity()
	if err != nil {
		return env.Info{}, unavailable(err)
	}
	level, _ := r.level()
	return env.Info{Place: env.Place{Address: LocalAddress, Journal: id}, Shell: true, Sandbox: level}, nil
}

// Do implements [env.Env].
func (r *Runner) Do(ctx context.Context, op env.Op, output func(text string)) (env.Result, error) {
	if env.Changes(op.Kind) && op.Place.Address != LocalAddress {
		return env.Result{}, env.ErrReplaced
	}
	var watch *watcher
	if output != nil {
		watch = &watcher{send: func(text string, _ int64) { output(text) }}
	}
	return r.do(ctx, op, watch)
}

// Cancel implements [env.Env].
func (r *Runner) Cancel(ctx context.Context, op env.Op) (env.Result, error) {
	if op.Place.Address != LocalAddress {
		return env.Result{}, env.ErrReplaced
	}
	return r.cancel(ctx, op)
}

// Release implements [env.Env]. It removes all that the journal holds of those operations.
func (r *Runner) Release(ctx context.Context, m env.Mark) error {
	if m.Place.Address != LocalAddress {
		return env.ErrReplaced
	}
	return r.release(ctx, m)
}

func (r *Runner) do(ctx context.Context, op env.Op, watch *watcher) (env.Result, error) {
	args, err := op.Decode()
	if err != nil {
		return files.Refusal("%v", err), nil
	}
	if !env.Changes(op.Kind) {
		return r.look(ctx, op, args)
	}
	return (&operation{runner: r, Op: op, args: args, digest: envwire.Digest(args), watch: watch}).attend(ctx)
}

func (r *Runner) cancel(ctx context.Context, op env.Op) (env.Result, error) {
	op = env.Op{ID: op.ID, Workspace: op.Workspace, Place: op.Place, Inherited: op.Inherited}
	if op.Inherited {
		return env.Result{}, fmt.Errorf("%w: a copy cannot cancel an operation of its source", env.ErrUnknown)
	}
	return (&operation{runner: r, Op: op}).attend(ctx)
}

func (r *Runner) release(ctx context.Context, m env.Mark) error {
	if err := errors.Join(envwire.CheckName("nonce", m.Nonce), r.checkJournal(m.Place)); err != nil || m.Below <= 1 {
		return err
	}
	// The mark comes first: once a record is gone, only the mark keeps its id from running again.
	below, err := r.journal.Raise(ctx, m.Nonce, m.Below)
	if err != nil {
		return unavailable(err)
	}
	ids, err := r.journal.List()
	for _, id := range ids {
		if id.Nonce == m.Nonce && id.Seq < below {
			err = errors.Join(err, r.forget(id))
		}
	}
	return unavailable(err)
}

// forget removes an operation. If the harness gave up on it unfinished, what remains of it ends too.
func (r *Runner) forget(id env.ID) error {
	rec, err := r.journal.Open(id, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if state, _ := rec.Load(); state.Result == nil {
		_ = rec.Add(record.State{Cancel: true}) // at worst, the command runs to its timeout
		if abandoned, _ := record.TryLock(rec.File); abandoned && state.Change != nil {
			r.removeTemp(state.Workspace, state.Change.Temp)
		}
	}
	journal.Release(rec.File)
	return r.journal.Remove(id)
}

func (r *Runner) removeTemp(workspace, temp string) {
	if root, err := os.OpenRoot(r.workspaceFolder(workspace)); err == nil {
		_ = errors.Join(root.Remove(temp), root.Close()) // it may never have been made
	}
}

func (r *Runner) checkJournal(place env.Place) error {
	id, err := r.journal.Identity()
	if err == nil && id != place.Journal {
		return env.ErrReplaced
	}
	return unavailable(err)
}

// unavailable marks a failure of the runner's own machine, such as a full disk, as worth a retry.
func unavailable(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return fmt.Errorf("%w: %w", env.ErrUnreachable, err)
}
