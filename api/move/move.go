// Package move takes a space from one host to another over their HTTP APIs, unfinished work
// included. It keeps no state: after any failure, run it again with the same two spaces.
package move

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/movestate"
)

// Run freezes the source, stages the target, retires the source and activates the target, starting
// from whichever step an earlier run reached. The target must be empty, or have been retired. If
// progress is not nil, it hears of each state that is reached: "frozen", "staged", "retired", "active".
//
// If the target refuses the archive, the source goes back to work. After any other error the
// source may stay frozen until Run or [Cancel] succeeds.
func Run(ctx context.Context, from, to Space, progress func(state string)) error {
	reached := func(m movestate.Move, err error) (movestate.Move, error) {
		if err == nil && progress != nil {
			progress(string(m.State))
		}
		return m, err
	}
	source, target, err := survey(ctx, from, to)
	if err != nil {
		return err
	}
	if source.State != movestate.Retired {
		if source, err = reached(from.step(ctx, "POST", "/move", movestate.Move{To: to.URL})); err != nil {
			return fmt.Errorf("freezing the source: %w", err)
		}
		if target.ID != source.ID || target.State != movestate.Staged {
			target, err = stage(ctx, from, to, source.ID)
		}
		if _, err = reached(target, err); err != nil {
			return fmt.Errorf("staging the target: %w", err)
		}
		if source, err = reached(from.step(ctx, "POST", route(source.ID)+"/retire", movestate.Move{Receipt: target.Receipt})); err != nil {
			return fmt.Errorf("retiring the source: %w", err)
		}
	} else if target.ID != source.ID || target.Receipt != source.Receipt {
		return fmt.Errorf("%w to %q, and not to this target", durable.ErrMoved, source.To)
	}
	if _, err = reached(to.step(ctx, "POST", route(source.ID)+"/activate", movestate.Move{Receipt: source.Receipt})); err != nil {
		return fmt.Errorf("activating the target: %w", err)
	}
	return nil
}

// Cancel sends a frozen source back to work and empties the target of what was staged. Once the
// source has retired it is too late, and only [Run] can finish the move.
func Cancel(ctx context.Context, from, to Space) error {
	// The source comes first, so that it goes back to work even if the target is gone.
	source, err := from.step(ctx, "GET", "/move", nil)
	switch {
	case err != nil:
		return fmt.Errorf("the source: %w", err)
	case source.State == movestate.Retired:
		return fmt.Errorf("%w: the source has retired; run the move again to finish it", durable.ErrWrongStep)
	case source.State == movestate.Frozen:
		if _, err := from.step(ctx, "DELETE", route(source.ID), nil); err != nil {
			return fmt.Errorf("the source: %w", err)
		}
	}
	if _, _, err := survey(ctx, from, to); err != nil {
		return fmt.Errorf("the source is not frozen, but the target may still hold what was staged: %w", err)
	}
	return nil
}

func route(id string) string { return "/move/" + url.PathEscape(id) }

// survey asks both spaces where they stand, and drops what a cancelled move left in the target.
func survey(ctx context.Context, from, to Space) (source, target movestate.Move, err error) {
	if source, err = from.step(ctx, "GET", "/move", nil); err != nil {
		return source, target, fmt.Errorf("the source: %w", err)
	}
	target, err = to.step(ctx, "GET", "/move", nil)
	if err == nil && source.State == movestate.Cancelled && target.State == movestate.Staged && target.ID == source.ID {
		target, err = to.step(ctx, "DELETE", route(source.ID), nil)
	}
	if err != nil {
		return source, target, fmt.Errorf("the target: %w", err)
	}
	return source, target, nil
}

func stage(ctx context.Context, from, to Space, id string) (movestate.Move, error) {
	archive, err := from.send(ctx, "GET", "/archive", "", nil)
	if err != nil {
		return movestate.Move{}, err
	}
	target, err := decode(to.send(ctx, "PUT", route(id), "application/octet-stream", archive))
	_ = archive.Close() // before the next request to the source, whose commits wait for its reader
	if refusal := (*Error)(nil); errors.As(err, &refusal) && refusal.Status == 409 {
		// The target is taken. If another run of this move has got as far as retiring, the source refuses.
		_, thaw := from.step(ctx, "DELETE", route(id), nil)
		return target, errors.Join(err, thaw)
	}
	return target, err
}
