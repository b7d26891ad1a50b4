package core

import (
	"context"
	"fmt"

	"github.com/perdure/perdure/durable"
)

// Fork makes a conversation that shares this one's history up to the entry at a position, or all
// of it for zero. Nothing is copied but the settings and the current value of each document; tasks,
// queued messages and spending stay behind. Calls that have no result by that entry get a failed one.
func (c *Conversation) Fork(ctx context.Context, name string, at int64) (*Conversation, error) {
	fork := &Conversation{space: c.space, name: name, guest: c.guest}
	err := c.space.update(ctx, func(tx *durable.Tx) error {
		source, err := c.space.Conversation(c.name).edit(tx) // a guest who forks it gives it no input
		if err != nil {
			return err
		}
		last := internals.LogEnd(tx.In(source.ID))
		if at == 0 {
			at = last
		}
		if _, taken := conversationDoc(name).Get(tx); taken {
			return fmt.Errorf("%w: a conversation named %q exists", ErrConflict, name)
		} else if at < 0 || at > last || at <= source.Pruned && source.Pruned > 0 {
			return fmt.Errorf("entry %d %w", at, ErrNotFound)
		}
		rec, err := fork.ensure(tx)
		if err != nil {
			return err
		}
		return inheritHistory(tx, source, rec, at)
	})
	if err != nil {
		return nil, err
	}
	return fork, nil
}

func inheritHistory(tx *durable.Tx, source, fork *conversationRecord, at int64) error {
	fork.Settings, fork.Title, fork.Pruned = source.Settings, source.Title, source.Pruned
	fork.Gauge.Window, fork.Isolated = source.Gauge.Window, fork.Isolated || source.Isolated
	for _, span := range source.spans(1, at) {
		fork.Ancestors = append(fork.Ancestors, ancestor{span.Scope, span.Last})
	}
	if len(fork.Ancestors) > MaxForkDepth {
		return fmt.Errorf("%w: forks may be nested at most %d deep", ErrLimit, MaxForkDepth)
	}
	takeHold(tx, fork)
	fork.Boundary = source.Boundary
	for fork.Boundary > at {
		b, _ := source.boundary(tx, fork.Boundary)
		if fork.Boundary = b.Previous; source.Pruned > 0 && fork.Boundary <= source.Pruned {
			return fmt.Errorf("the context of entry %d was pruned: %w", at, ErrNotFound)
		}
	}
	if b, _ := source.boundary(tx, fork.Boundary); b.From <= source.Pruned {
		return fmt.Errorf("the context of entry %d was pruned: %w", at, ErrNotFound)
	}
	internals.CopyDocuments(tx.In(source.ID), fork.ID)
	own := tx.In(fork.ID)
	internals.StartLog(own, at)
	appendData(own, KindFork, struct {
		At int64 `json:"at"`
	}{at})
	fork.closeCalls(tx, func(int) Result { return failedResult("The conversation was forked before this call had its result.") })
	return nil
}
