package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

var (
	// ErrMoving means that the space is being moved or loaded. Nothing was acknowledged; try again later.
	ErrMoving = errors.New("the space is being moved")
	// ErrMoved means that the space lives elsewhere now.
	ErrMoved = errors.New("the space has moved")
	// ErrWrongStep means that a step of a move does not fit the state that the space is in.
	ErrWrongStep = errors.New("the move cannot take this step")
)

// refusalOf is what those who use a held space are told.
func refusalOf(m movestate.Move) error {
	if m.State == movestate.Retired {
		return fmt.Errorf("%w to %q", ErrMoved, m.To)
	}
	return fmt.Errorf("%w: it is %s; if no move is under way, run the move again or cancel it", ErrMoving, m.State)
}

func isRefusal(err error) bool { return errors.Is(err, ErrMoving) || errors.Is(err, ErrMoved) }

func wrongStep(m movestate.Move, step string) error {
	if m.State == "" {
		return fmt.Errorf("%w: cannot %s a space that is in no move", ErrWrongStep, step)
	}
	return fmt.Errorf("%w: cannot %s a space that is %s in the move %q", ErrWrongStep, step, m.State, m.ID)
}

func decodeMove(raw []byte) (m movestate.Move, err error) {
	if raw != nil && json.Unmarshal(raw, &m) != nil {
		return m, fmt.Errorf("%w: %s cannot be read", storage.ErrDamaged, moveKey)
	}
	return m, nil
}

// latestMove is zero if the space has been in no move. It claims nothing.
func (e *Engine) latestMove(ctx context.Context) (movestate.Move, error) {
	raw, err := e.store.Get(ctx, moveKey)
	if err != nil {
		return movestate.Move{}, storageError(err)
	}
	m, err := decodeMove(raw)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.session == nil {
		e.maybeHeld = m.Holds()
	}
	return m, err
}

// freezeMove is the first step of a move: work stops as in a restart, and changes fail with
// [ErrMoving]. If the space is frozen already, it returns that move.
func (e *Engine) freezeMove(ctx context.Context, to string) (movestate.Move, error) {
	const maxTo = 2048
	if len(to) > maxTo {
		return movestate.Move{}, fmt.Errorf("%w: the name of a move's target may have at most %d bytes", ErrLimit, maxTo)
	}
	return e.step(ctx, func(_ *session, m movestate.Move) (movestate.Move, error) {
		switch {
		case m.State == movestate.Frozen:
			m.To = to
			return m, nil
		case m.Holds():
			return m, wrongStep(m, "freeze")
		}
		return movestate.Move{ID: e.NewID(), State: movestate.Frozen, To: to}, nil
	})
}

// retireMove is the third step, after stageMove, and cannot be undone. The source keeps its rows,
// but only [Engine.Export] reads them.
func (e *Engine) retireMove(ctx context.Context, id, receipt string) (movestate.Move, error) {
	return e.step(ctx, func(_ *session, m movestate.Move) (movestate.Move, error) {
		if m.ID != id || !plain(receipt, "") || receipt == "" || len(receipt) > 64 ||
			m.State != movestate.Frozen && (m.State != movestate.Retired || m.Receipt != receipt) {
			return m, wrongStep(m, "retire")
		}
		m.State, m.Receipt = movestate.Retired, receipt
		return m, nil
	})
}

// activateMove is the last step: the target takes over, and its unfinished work goes on. The receipt
// must come from the retired source.
func (e *Engine) activateMove(ctx context.Context, id, receipt string) (movestate.Move, error) {
	return e.step(ctx, func(_ *session, m movestate.Move) (movestate.Move, error) {
		if m.ID != id || m.Receipt != receipt || m.State != movestate.Staged && m.State != movestate.Active {
			return m, wrongStep(m, "activate")
		}
		m.State = movestate.Active
		return m, nil
	})
}

// cancelMove sends a frozen source back to work, or empties a staged target. Cancel the source
// first: it refuses once it has retired, and then the target holds the only live space.
func (e *Engine) cancelMove(ctx context.Context, id string) (movestate.Move, error) {
	return e.step(ctx, func(_ *session, m movestate.Move) (movestate.Move, error) {
		switch {
		case m.State == "", m.ID == id && m.State == movestate.Staged:
			return movestate.Move{}, nil
		case m.ID == id && (m.State == movestate.Frozen || m.State == movestate.Cancelled):
			return movestate.Move{ID: id, State: movestate.Cancelled}, nil
		}
		return m, wrongStep(m, "cancel")
	})
}
