// Package virtual is the environment whose files are kept in the space itself. It has the file
// tools and no shell, needs no runner, and moves with the space's archive. A change and the record
// of its operation are one commit, so it happens once.
package virtual

import (
	"context"
	"errors"
	"fmt"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/files"
)

// Root is the absolute path of the workspace, for models that prefer one.
const Root = "/workspace"

// place never changes: the journal is wherever the space is.
var place = env.Place{Address: "virtual", Journal: "space"}

// operation is kept until it is released. Its digest is empty if a cancel came first.
type operation struct {
	Seq    int64      `json:"seq"`
	Digest string     `json:"digest,omitempty"`
	Result env.Result `json:"result"`
}

var (
	operations = durable.NewDocument[operation]("virtual.op", 1).Shared()
	marks      = durable.NewDocument[int64]("virtual.mark", 1).Shared()
)

type environment struct{ engine *durable.Engine }

// New returns the workspace of the engine's space, which all of its conversations share.
func New(engine *durable.Engine) env.Env { return environment{engine} }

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
		err := e.engine.View(ctx, func(tx *durable.Tx) error { read(tx); return nil })
		if err != nil {
			fail(err) // not the model's to see
		}
		return err
	}).Look(ctx, args)
	if err != nil {
		return env.Result{}, retryable(context.Cause(ctx))
	}
	return result, nil
}

func (e environment) Cancel(ctx context.Context, op env.Op) (env.Result, error) {
	return e.once(ctx, op, "", func(*durable.Tx) env.Result { return envwire.Cancelled })
}

// once returns the stored result of op, or else stores that of act along with what act changes.
func (e environment) once(ctx context.Context, op env.Op, digest string, act func(*durable.Tx) env.Result) (result env.Result, err error) {
	if op.Place != place {
		return result, env.ErrReplaced
	}
	if err := envwire.CheckID(op); err != nil {
		return result, err
	}
	err = e.engine.Update(ctx, func(tx *durable.Tx) error {
		record := operations.At(key(op.ID))
		if known, ok := record.Get(tx); ok {
			if result = known.Result; digest != "" && known.Digest != "" && digest != known.Digest {
				return env.ErrConflict
			}
			return nil
		}
		if below, _ := marks.At(op.ID.Nonce).Get(tx); op.ID.Seq < below {
			return envwire.ErrReleased
		}
		if op.Inherited {
			return fmt.Errorf("%w: the change had not been made when the space was copied", env.ErrUnknown)
		}
		result = act(tx)
		record.Set(tx, operation{op.ID.Seq, digest, result})
		return nil
	})
	if err != nil {
		return env.Result{}, retryable(err)
	}
	return result, nil
}

func key(id env.ID) string { return fmt.Sprintf("%s/%d.%d", id.Nonce, id.Seq, id.Sub) }

func (e environment) Release(ctx context.Context, m env.Mark) error {
	if m.Place != place {
		return env.ErrReplaced
	}
	if err := envwire.CheckName("nonce", m.Nonce); err != nil {
		return err
	}
	return retryable(e.engine.Update(ctx, func(tx *durable.Tx) error {
		if below, _ := marks.At(m.Nonce).Get(tx); m.Below <= max(below, 1) {
			return nil
		}
		marks.At(m.Nonce).Set(tx, m.Below)
		for _, item := range operations.At(m.Nonce+"/").List(tx, durable.Page{}) {
			if item.Value.Seq < m.Below {
				operations.At(item.Key).Delete(tx)
			}
		}
		return nil
	}))
}

func retryable(err error) error {
	if errors.Is(err, durable.ErrStorage) {
		return fmt.Errorf("%w: %w", env.ErrUnreachable, err)
	}
	return err
}
