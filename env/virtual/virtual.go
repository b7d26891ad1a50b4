// Package virtual is the environment whose files are kept in the space itself. It has the file
// tools and no shell, needs no runner, and moves with the space's archive. A change and the record
// of its operation are one commit, so it happens once.
package virtual

import (
	"context"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/internal/ledger"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/files"
)

// Root is the absolute path of the workspace, for models that prefer one.
const Root = "/workspace"

// place never changes: the journal is wherever the space is.
var place = env.Place{Address: "virtual", Journal: "space"}

type environment struct{ ledger.Ledger }

// New returns the workspace of the engine's space, which all of its conversations share.
func New(engine *durable.Engine) env.Env {
	return environment{ledger.Ledger{Engine: engine, Place: place}}
}

func (environment) Info(context.Context) (env.Info, error) {
	return env.Info{Place: place, Sandbox: env.SandboxNone}, nil
}

func (e environment) Do(ctx context.Context, op env.Op, _ func(string)) (env.Result, error) {
	args, err := op.Decode()
	if err != nil {
		return files.Refusal("%v", err), nil
	}
	if !env.Changes(op.Kind) {
		return e.look(ctx, args)
	}
	return e.once(ctx, op, envwire.Digest(args), func(tx *durable.Tx) env.Result {
		if op.Kind == env.KindBash {
			return files.Refusal("This workspace has no shell, only the file tools.")
		}
		change := workspace(func(read func(*durable.Tx)) error { read(tx); return nil }).Prepare(args)
		if change.Result.Failed {
			return change.Result
		}
		if err := store(tx, change); err != nil {
			return files.Failure(change.Path, err)
		}
		return change.Result
	})
}

// look reads each file in a view of its own, so that a long search holds up no commit.
func (e environment) look(ctx context.Context, args env.Args) (env.Result, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	result, err := workspace(func(read func(*durable.Tx)) error {
		err := e.Engine.View(ctx, func(tx *durable.Tx) error { read(tx); return nil })
		if err != nil {
			fail(err) // not the model's to see
		}
		return err
	}).Look(ctx, args)
	if err != nil {
		return env.Result{}, ledger.Retryable(context.Cause(ctx))
	}
	return result, nil
}

func (e environment) Cancel(ctx context.Context, op env.Op) (env.Result, error) {
	return e.once(ctx, op, "", func(*durable.Tx) env.Result { return envwire.Cancelled })
}

func (e environment) once(ctx context.Context, op env.Op, digest string, act func(*durable.Tx) env.Result) (env.Result, error) {
	record, err := e.Once(ctx, op, digest, func(tx *durable.Tx) ledger.Record { return ledger.Record{Result: act(tx)} })
	return record.Result, err
}
