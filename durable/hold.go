package durable

import (
	"context"
	"errors"

	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

// A move holds a space still. The hold belongs to a session: it is read with the running tasks at
// the claim, and changing it starts a new session, exactly as a restart would.

type privilegeKey struct{}

// privileged lets the engine's own commits into a held space.
func privileged(ctx context.Context) context.Context {
	return context.WithValue(ctx, privilegeKey{}, true)
}

func isPrivileged(ctx context.Context) bool { return ctx.Value(privilegeKey{}) != nil }

// own claims the store, unless this engine has it.
func (e *Engine) own(ctx context.Context) error {
	return e.Update(privileged(ctx), func(*Tx) error { return nil })
}

// settled returns the session, claiming one if need be, once all its changes are durable. The
// caller holds the gate.
func (e *Engine) settled(ctx context.Context) (*session, error) {
	s := e.current()
	if s == nil {
		return e.claim(ctx)
	}
	e.mu.Lock()
	latest := s.latest()
	e.mu.Unlock()
	return s, await(ctx, s, latest)
}

// step stores the state that decide returns, and gives what waited in the inbox to a space that
// goes back to work.
func (e *Engine) step(ctx context.Context, decide func(s *session, m movestate.Move) (movestate.Move, error)) (movestate.Move, error) {
	_, m, err := e.shift(ctx, decide)
	if err == nil && !m.Holds() {
		e.drainOrReload()
	}
	return m, err
}

func (e *Engine) shift(ctx context.Context, decide func(s *session, m movestate.Move) (movestate.Move, error)) (*session, movestate.Move, error) {
	if err := e.enterToWrite(ctx); err != nil {
		return nil, movestate.Move{}, err
	}
	defer e.leave()
	s, err := e.settled(ctx)
	if err != nil {
		return nil, movestate.Move{}, err
	}
	was, err := e.latestMove(ctx)
	if err != nil {
		return nil, movestate.Move{}, err
	}
	m, err := decide(s, was)
	if err != nil || m == was {
		return s, m, err
	}
	s.cancel(ErrMoving)
	e.mu.Lock()
	e.session, e.broken, e.maybeHeld = nil, s, true
	e.disarm()
	e.mu.Unlock()
	// From here the caller's leaving must not strand the engine between two sessions.
	err = e.commit(&session{ctx: e.base, epoch: s.epoch}, shiftBatch(was, m))
	if errors.Is(err, storage.ErrFenced) {
		return nil, m, e.depose(err)
	} else if err != nil {
		go e.reopen(s)
		return nil, m, storageError(err)
	}
	e.log.Info("the space changed its state", "move", m.ID, "from", was.State, "to", m.State)
	next, err := e.claim(context.WithValue(e.base, loaderKey{}, true))
	if err != nil {
		go e.reopen(s)
	}
	return next, m, err
}

// loaderKey marks the one claim whose caller is alive to finish the loading that it finds.
type loaderKey struct{}

func heldWake(m movestate.Move) storage.Wake {
	if m.State == movestate.Loading {
		return storage.Busy // so that a host comes to clear up, if the loader dies
	}
	return storage.Held
}

func shiftBatch(was, m movestate.Move) *storage.Batch {
	b := &storage.Batch{Wake: heldWake(m)}
	emptied := m == movestate.Move{}
	if emptied || was.State == movestate.Retired {
		// All but the inbox, which is not the archive's.
		b.Clears = []storage.Range{{Start: "!", End: storage.Inbox}, {Start: storage.Inbox[:len(storage.Inbox)-1] + "0", End: "~"}}
	}
	if emptied {
		b.Wake = storage.Never
		return b
	}
	if !m.Holds() {
		// The empty message keeps the space due until the ones that were set aside are applied.
		b.Wake, b.Puts = storage.Busy, []storage.Row{{Key: storage.Inbox + "0", Value: []byte("{}")}}
	}
	raw, _ := marshal(m) // strings always encode
	b.Puts = append(b.Puts, storage.Row{Key: moveKey, Value: raw})
	return b
}

// takeHold acts on the state of a move that a claim has found, and reports whether the session
// must start no work.
func (e *Engine) takeHold(ctx context.Context, s *session, raw []byte) (bool, error) {
	m, err := decodeMove(raw)
	if err != nil || !m.Holds() {
		return false, err
	}
	if m.State == movestate.Loading && ctx.Value(loaderKey{}) == nil {
		if err := e.store.Commit(ctx, s.epoch, shiftBatch(m, movestate.Move{})); err != nil {
			return true, storageError(err)
		}
		e.log.Warn("dropped an archive whose loading was interrupted")
		s.wake = storage.Never
		return true, nil
	}
	s.hold, s.wake = m, heldWake(m)
	return true, nil
}

// viewable returns the session that a view reads through, which is none while the space is held.
func (e *Engine) viewable(ctx context.Context) (*session, error) {
	e.mu.Lock()
	s, maybeHeld := e.session, e.maybeHeld
	e.mu.Unlock()
	var m movestate.Move
	var err error
	if s != nil {
		m = s.hold
	} else if maybeHeld {
		m, err = e.latestMove(ctx)
	}
	switch {
	case err != nil:
		return nil, err
	case !m.Readable():
		return nil, refusalOf(m)
	case m.Holds():
		return nil, nil
	}
	return s, nil
}

// refuseIfHeld asks the store, for an engine that may not be the owner.
func (e *Engine) refuseIfHeld(ctx context.Context) error {
	m, err := e.latestMove(ctx)
	if err == nil && m.Holds() {
		return refusalOf(m)
	}
	return err
}

// setInboxAside keeps the messages that came as a hold began from making the space due.
func (e *Engine) setInboxAside(ctx context.Context) error {
	for more := true; more; {
		err := e.Update(privileged(ctx), func(tx *Tx) error {
			if more = false; !tx.s.hold.Holds() || tx.s.hold.State == movestate.Loading {
				return nil
			}
			for _, row := range tx.scan(storage.Scan{Range: storage.Prefix(storage.Inbox), Limit: 1}) {
				tx.set(row.key, cell{})
				tx.set(asidePrefix+row.key[len(storage.Inbox):], row.cell)
				more = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// enterToWrite takes the gate once no snapshot is being read.
func (e *Engine) enterToWrite(ctx context.Context) error {
	for {
		if err := e.enter(ctx); err != nil {
			return err
		}
		over := e.snapshot.Load()
		if over == nil {
			return nil
		}
		e.leave()
		select {
		case <-*over:
		case <-e.Done():
		case <-ctx.Done():
		}
	}
}
