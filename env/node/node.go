// Package node is the environment of a module that runs in Node: a folder and a shell, reached
// through Node's own primitives. It has no sandbox, so each command asks for approval unless a rule
// allows it.
//
// The journal is kept in the space, and an operation is stored as begun before it acts. Commands end
// with the instance. After a kill, one that had begun has an unknown outcome and is not run again.
package node

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/internal/ledger"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/files"
)

type environment struct {
	ledger.Ledger
	port Port
	root string
	// turn is held while an operation is admitted, and for the whole of a file's change.
	turn    sync.Mutex
	running map[env.ID]*command // under turn
}

// New returns the environment of the folder root, which is an absolute path with no link in it.
func New(engine *durable.Engine, port Port, root string) env.Env {
	return &environment{
		Ledger: ledger.Ledger{Engine: engine, Place: env.Place{Address: "node:" + root, Journal: "space"}},
		port:   port, root: root, running: map[env.ID]*command{},
	}
}

func (e *environment) Info(context.Context) (env.Info, error) {
	return env.Info{Place: e.Place, Shell: true, Sandbox: env.SandboxNone}, nil
}

func (e *environment) workspace(ctx context.Context) files.Workspace {
	return files.Workspace{FS: disk{ctx, e.port, e.root}, Roots: []string{e.root}, Workers: 8}
}

func (e *environment) Do(ctx context.Context, op env.Op, output func(string)) (env.Result, error) {
	args, err := op.Decode()
	if err != nil {
		return files.Refusal("%v", err), nil
	}
	if op.Kind == env.KindMCP || !env.Changes(op.Kind) {
		return e.workspace(ctx).Look(ctx, args)
	}
	// A caller that leaves must not part a stored beginning from its act.
	steady := context.WithoutCancel(ctx)
	result, running, err := e.admit(steady, op, envwire.Digest(args), func() (ledger.Record, func() error) {
		if bash, ok := args.(env.Bash); ok {
			return e.planCommand(steady, op.ID, bash)
		}
		return e.planChange(steady, op.ID, args)
	})
	if running != nil {
		return running.attach(ctx, op.Patience, output)
	}
	return result, err
}

func (e *environment) Cancel(ctx context.Context, op env.Op) (env.Result, error) {
	result, running, err := e.admit(ctx, op, "", func() (ledger.Record, func() error) {
		return ledger.Record{Result: envwire.Cancelled}, nil
	})
	if running != nil {
		running.stop(errCancelled)
		return running.attach(ctx, 0, nil)
	}
	return result, err
}

// A plan is an operation's first record and, if that is not its result, the act to follow it.
type plan func() (ledger.Record, func() error)

// admit returns the result of op, or its running command. It follows the plan only for a new id.
func (e *environment) admit(ctx context.Context, op env.Op, digest string, plan plan) (env.Result, *command, error) {
	e.turn.Lock()
	defer e.turn.Unlock()
	first, act := plan()
	fresh := false
	lookUp := func() (ledger.Record, error) {
		return e.Once(ctx, op, digest, func(*durable.Tx) ledger.Record { fresh = true; return first })
	}
	record, err := lookUp()
	if err == nil && fresh && act != nil {
		if err = act(); err == nil {
			record, err = lookUp()
		}
	}
	if err != nil || record.Begun == nil {
		return record.Result, nil, err
	}
	if running := e.running[op.ID]; running != nil {
		return env.Result{}, running, nil
	}
	if record.Begun.Path != "" && e.landed(ctx, op, record.Begun) {
		return record.Result, nil, nil
	}
	return env.Result{}, nil, fmt.Errorf("%w: Node stopped after the operation had begun", env.ErrUnknown)
}

func (e *environment) planChange(ctx context.Context, id env.ID, args env.Args) (ledger.Record, func() error) {
	change := e.workspace(ctx).Prepare(args)
	if change.Result.Failed {
		return ledger.Record{Result: change.Result}, nil
	}
	target, err := disk{ctx, e.port, e.root}.target(change.Path)
	if err != nil {
		return ledger.Record{Result: files.Failure(change.Path, err)}, nil
	}
	content := []byte(change.New)
	begun := &ledger.Begun{Path: target.Path, Content: fmt.Sprintf("%x", sha256.Sum256(content))}
	return ledger.Record{Result: change.Result, Begun: begun}, func() error {
		replace := message{Do: "replace", Path: target.Path, Temp: tempFor(id, target.Path), Mode: target.Mode}
		if _, _, err := e.port.call(ctx, replace, content); err != nil {
			return e.Finish(ctx, id, files.Failure(change.Path, err))
		}
		return e.Finish(ctx, id, change.Result)
	}
}

func tempFor(id env.ID, target string) string {
	return path.Join(path.Dir(target), ".perdure-"+strings.ReplaceAll(ledger.Key(id), "/", ".")+".tmp")
}

// landed reports whether a file that was being replaced at a kill has its new content.
func (e *environment) landed(ctx context.Context, op env.Op, begun *ledger.Begun) bool {
	if !op.Inherited {
		_, _, _ = e.port.call(ctx, message{Do: "remove", Path: tempFor(op.ID, begun.Path)}, nil) // it is only litter
	}
	hash := sha256.New()
	_, err := io.Copy(hash, io.LimitReader(&file{disk: disk{ctx, e.port, e.root}, path: begun.Path}, files.MaxFile+1))
	return err == nil && fmt.Sprintf("%x", hash.Sum(nil)) == begun.Content
}
