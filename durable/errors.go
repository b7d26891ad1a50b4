package durable

import (
	"context"
	"errors"
	"fmt"
)

var (
	// ErrClosed means that the engine was closed.
	ErrClosed = errors.New("the space is closed")
	// ErrStorage means that the store failed. A commit that fails so may still have landed. The
	// engine reloads, and carries on when the store is back.
	ErrStorage = errors.New("storage failed")
	// ErrNoTask means that no task has that id.
	ErrNoTask = errors.New("no such task")
	// ErrAborted matches the outcome of a task that was aborted.
	ErrAborted = errors.New("aborted")
	// ErrBlocked means that stored work or data needs code that this program does not have.
	ErrBlocked = errors.New("blocked")
	// ErrLimit means that an input is past a stated limit. Nothing was changed.
	ErrLimit = errors.New("over the limit")
	// ErrCrowded is an [ErrLimit] on how many may wait at once, so the same input may be taken later.
	ErrCrowded = fmt.Errorf("%w", ErrLimit)
)

func storageError(err error) error {
	if errors.Is(err, ErrStorage) || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrStorage, err)
}
