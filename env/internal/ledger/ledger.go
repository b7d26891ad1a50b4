// Package ledger is a journal of operations that is kept in the space itself, for environments
// that have no runner.
package ledger

import (
	"context"
	"errors"
	"fmt"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
)

// Record is an operation, kept until it is released.
type Record struct {
	Seq int64 `json:"seq"`
	// Digest is empty if a cancel came first.
	Digest string     `json:"digest,omitempty"`
	Result env.Result `json:"result"`
	// Begun marks an operation that acts outside the space, and whose end is not stored yet.
	Begun *Begun `json:"begun,omitempty"`
}

// Begun is what is known of an operation before it acts.
type Begun struct {
	// Path is the file that it replaces, and Content the digest of what it puts there.
	Path    string `json:"path,omitempty"`
	Content string `json:"content,omitempty"`
}

var (
	records = durable.NewDocument[Record]("virtual.op", 1).Shared()
	marks   = durable.NewDocument[int64]("virtual.mark", 1).Shared()
)

// Ledger journals the operations of one place.
type Ledger struct {
	Engine *durable.Engine
	Place  env.Place
}

// Once returns the stored record of op, or else stores that of act along with what act changes.
// A cancel gives no digest.
func (l Ledger) Once(ctx context.Context, op env.Op, digest string, act func(*durable.Tx) Record) (record Record, err error) {
	if op.Place != l.Place {
		return record, env.ErrReplaced
	}
	if err := envwire.CheckID(op); err != nil {
		return record, err
	}
	err = l.Engine.Update(ctx, func(tx *durable.Tx) error {
		var known bool
		if record, known = records.At(Key(op.ID)).Get(tx); known {
			if digest != "" && record.Digest != "" && digest != record.Digest {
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
		record = act(tx)
		record.Seq, record.Digest = op.ID.Seq, digest
		records.At(Key(op.ID)).Set(tx, record)
		return nil
	})
	if err != nil {
		return Record{}, Retryable(err)
	}
	return record, nil
}

// Finish stores the result of an operation that had begun, unless it was released meanwhile.
func (l Ledger) Finish(ctx context.Context, id env.ID, result env.Result) error {
	return Retryable(l.Engine.Update(ctx, func(tx *durable.Tx) error {
		if record, ok := records.At(Key(id)).Get(tx); ok {
			record.Result, record.Begun = result, nil
			records.At(Key(id)).Set(tx, record)
		}
		return nil
	}))
}

// Key names an operation.
func Key(id env.ID) string { return fmt.Sprintf("%s/%d.%d", id.Nonce, id.Seq, id.Sub) }

// Release is that of [env.Env].
func (l Ledger) Release(ctx context.Context, m env.Mark) error {
	if m.Place != l.Place {
		return env.ErrReplaced
	}
	if err := envwire.CheckName("nonce", m.Nonce); err != nil {
		return err
	}
	return Retryable(l.Engine.Update(ctx, func(tx *durable.Tx) error {
		if below, _ := marks.At(m.Nonce).Get(tx); m.Below <= max(below, 1) {
			return nil
		}
		marks.At(m.Nonce).Set(tx, m.Below)
		for _, item := range records.At(m.Nonce+"/").List(tx, durable.Page{}) {
			if item.Value.Seq < m.Below {
				records.At(item.Key).Delete(tx)
			}
		}
		return nil
	}))
}

// Retryable marks a failure of the store as one to ask again after.
func Retryable(err error) error {
	if errors.Is(err, durable.ErrStorage) {
		return fmt.Errorf("%w: %w", env.ErrUnreachable, err)
	}
	return err
}
