package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/perdure/perdure/storage"
)

// The inbox takes no more once so many messages, or bytes, wait for the owner.
const (
	maxInbox      = 1000
	maxInboxBytes = 8 << 20
)

// posted is an inbox message: a signal, or a value for the engine's onPost.
type posted struct {
	To     ID              `json:"to,omitempty"`
	Signal string          `json:"signal,omitempty"`
	Value  json.RawMessage `json:"value"`
}

// lastPosted keeps one process's messages in order within a millisecond.
var lastPosted atomic.Int64

// post stores a message for the space's owner, whoever that is, which applies it exactly once. It is
// for an update that failed with [storage.ErrOwned].
func (e *Engine) post(ctx context.Context, p posted) error {
	value, err := marshal(p)
	if err != nil {
		return err
	}
	if err := e.refuseIfCrowded(ctx); err != nil {
		return err
	}
	if err := e.refuseIfHeld(ctx); err != nil {
		return err
	}
	key := sortable(e.Now().UnixMilli()) + sortable(lastPosted.Add(1)) + e.NewID()
	if err := e.store.Post(ctx, key, value); err != nil {
		return storageError(err)
	}
	// The owner may have left just now. Either way the message is stored and the space is due.
	if err := e.Wake(ctx); err != nil {
		e.log.Warn("could not apply the inbox", "error", err)
	}
	// A move that began meanwhile may have left without the message, which must then not be acknowledged.
	return e.refuseIfHeld(ctx)
}

func (e *Engine) refuseIfCrowded(ctx context.Context) error {
	count, size := 0, 0
	for row, err := range storage.All(ctx, e.store, storage.Scan{Range: storage.Prefix(storage.Inbox), Limit: maxInbox}) {
		if err != nil {
			return storageError(err)
		}
		if count, size = count+1, size+len(row.Value); count == maxInbox || size >= maxInboxBytes {
			return fmt.Errorf("%w: %d messages, of %d KiB in all, are waiting for the space's owner", ErrCrowded, count, size>>10)
		}
	}
	return nil
}

// wholeInbox includes the messages that a move set aside, which are the oldest.
func wholeInbox() storage.Range { return storage.Range{Start: asidePrefix, End: storage.Inbox + "~"} }

// posted returns the messages for onPost that the owner has not applied yet, oldest first.
func (tx *Tx) posted() [][]byte {
	var messages [][]byte
	for _, row := range tx.scan(storage.Scan{Range: wholeInbox(), Limit: maxInbox}) {
		var p posted
		if json.Unmarshal(row.raw, &p) == nil && p.Signal == "" && p.Value != nil {
			messages = append(messages, p.Value)
		}
	}
	return messages
}

// catchUp applies what other engines have posted, so that the next update comes after all that
// they have acknowledged. It does nothing unless the engine is [Options.Shared].
func (e *Engine) catchUp(ctx context.Context) error {
	if !e.opts.Shared {
		return nil
	}
	return e.drainInbox(ctx)
}

// drainOrReload is for a moment after which nothing else would look at the inbox. If the store
// fails, the reloading comes back here.
func (e *Engine) drainOrReload() {
	err := e.drainInbox(e.base)
	if s := e.current(); s != nil && errors.Is(err, ErrStorage) {
		_ = e.fail(s, err) // it is logged
	}
}

// drainInbox applies each message in the commit that removes it.
func (e *Engine) drainInbox(ctx context.Context) error {
	for {
		var key string
		var refusal error
		err := e.Update(ctx, func(tx *Tx) error {
			for _, row := range tx.scan(storage.Scan{Range: wholeInbox(), Limit: 1}) {
				key = row.key
				tx.set(key, cell{})
				if err := tx.applyPosted(row.raw); err != nil {
					tx.Fail(err)
				}
				refusal = tx.err
			}
			return nil
		})
		if refusal == nil && isRefusal(err) {
			return e.setInboxAside(ctx)
		}
		if refusal != nil && ctx.Err() == nil && !errors.Is(err, ErrStorage) && !errors.Is(err, ErrBlocked) {
			e.log.Warn("dropped an inbox message that could not be applied", "key", key)
			err = e.Update(ctx, func(tx *Tx) error {
				tx.set(key, cell{})
				return nil
			})
		}
		if err != nil || key == "" {
			return err
		}
	}
}

func (tx *Tx) applyPosted(raw []byte) error {
	var p posted
	switch err := json.Unmarshal(raw, &p); {
	case err != nil:
		return err
	case p.Signal != "":
		tx.signal(p.To, p.Signal, p.Value)
		return nil
	case p.Value == nil:
		return nil
	case tx.e.onPost == nil:
		return errors.New("durable: this engine takes no posted messages")
	default:
		return tx.e.onPost(tx, p.Value)
	}
}
