package durable

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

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

// MoveState is how far a move has come in one of its two spaces.
type MoveState string

// The states of a move. A space works as usual only in the last two, or with no state at all.
const (
	Frozen    MoveState = "frozen"    // the source can be read, and nothing in it changes
	Loading   MoveState = "loading"   // an archive is coming in, for a move or a copy
	Staged    MoveState = "staged"    // the target holds the whole archive, and runs none of it
	Retired   MoveState = "retired"   // the source has given the space up for good
	Active    MoveState = "active"    // the target has taken over
	Cancelled MoveState = "cancelled" // the source has gone back to work
)

// Move is the latest move that a space took part in. Each of its steps can be repeated.
type Move struct {
	ID    string    `json:"id,omitempty"`
	State MoveState `json:"state,omitempty"`
	// To says, for people, where the source is going.
	To string `json:"to,omitempty"`
	// Receipt is drawn by the target that was staged. The source retires for one receipt, so only
	// one target can ever take over.
	Receipt string `json:"receipt,omitempty"`
}

func (m Move) holds() bool { return m.State != "" && m.State != Active && m.State != Cancelled }

func (m Move) readable() bool { return !m.holds() || m.State == Frozen }

// refusal is what those who use a held space are told.
func (m Move) refusal() error {
	if m.State == Retired {
		return fmt.Errorf("%w to %q", ErrMoved, m.To)
	}
	return fmt.Errorf("%w: it is %s; if no move is under way, run the move again or cancel it", ErrMoving, m.State)
}

func isRefusal(err error) bool { return errors.Is(err, ErrMoving) || errors.Is(err, ErrMoved) }

func (m Move) wrongStep(step string) error {
	if m.State == "" {
		return fmt.Errorf("%w: cannot %s a space that is in no move", ErrWrongStep, step)
	}
	return fmt.Errorf("%w: cannot %s a space that is %s in the move %q", ErrWrongStep, step, m.State, m.ID)
}

func decodeMove(raw []byte) (m Move, err error) {
	if raw != nil && json.Unmarshal(raw, &m) != nil {
		return m, fmt.Errorf("%w: %s cannot be read", storage.ErrDamaged, moveKey)
	}
	return m, nil
}

// Move returns the state of the space's latest move, which is zero if there was none. It claims nothing.
func (e *Engine) Move(ctx context.Context) (Move, error) {
	raw, err := e.store.Get(ctx, moveKey)
	if err != nil {
		return Move{}, storageError(err)
	}
	m, err := decodeMove(raw)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.session == nil {
		e.maybeHeld = m.holds()
	}
	return m, err
}

// Freeze is the first step of a move: work stops as in a restart, and changes fail with
// [ErrMoving]. If the space is frozen already, it returns that move.
func (e *Engine) Freeze(ctx context.Context, to string) (Move, error) {
	const maxTo = 2048
	if len(to) > maxTo {
		return Move{}, fmt.Errorf("%w: the name of a move's target may have at most %d bytes", ErrLimit, maxTo)
	}
	return e.step(ctx, func(_ *session, m Move) (Move, error) {
		switch {
		case m.State == Frozen:
			m.To = to
			return m, nil
		case m.holds():
			return m, m.wrongStep("freeze")
		}
		return Move{ID: e.NewID(), State: Frozen, To: to}, nil
	})
}

// Retire is the third step, after [Engine.Stage], and cannot be undone. The source keeps its rows,
// but only [Engine.Export] reads them.
func (e *Engine) Retire(ctx context.Context, id, receipt string) (Move, error) {
	return e.step(ctx, func(_ *session, m Move) (Move, error) {
		if m.ID != id || !plain(receipt, "") || receipt == "" || len(receipt) > 64 ||
			m.State != Frozen && (m.State != Retired || m.Receipt != receipt) {
			return m, m.wrongStep("retire")
		}
		m.State, m.Receipt = Retired, receipt
		return m, nil
	})
}

// Activate is the last step: the target takes over, and its unfinished work goes on. The receipt
// must come from the retired source.
func (e *Engine) Activate(ctx context.Context, id, receipt string) (Move, error) {
	return e.step(ctx, func(_ *session, m Move) (Move, error) {
		if m.ID != id || m.Receipt != receipt || m.State != Staged && m.State != Active {
			return m, m.wrongStep("activate")
		}
		m.State = Active
		return m, nil
	})
}

// CancelMove sends a frozen source back to work, or empties a staged target. Cancel the source
// first: it refuses once it has retired, and then the target holds the only live space.
func (e *Engine) CancelMove(ctx context.Context, id string) (Move, error) {
	return e.step(ctx, func(_ *session, m Move) (Move, error) {
		switch {
		case m.State == "", m.ID == id && m.State == Staged:
			return Move{}, nil
		case m.ID == id && (m.State == Frozen || m.State == Cancelled):
			return Move{ID: id, State: Cancelled}, nil
		}
		return m, m.wrongStep("cancel")
	})
}
