package durable

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/perdure/perdure/internal/archive"
	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

var (
	// ErrBadArchive means that an archive is cut off, damaged or no archive at all. None of it was kept.
	ErrBadArchive = archive.ErrBad
	// ErrNotEmpty means that an archive was offered to a space that holds something.
	ErrNotEmpty = errors.New("an archive can be loaded only into an empty space")
)

// rowsAtOnce bounds one commit of an import, as [storage.PageBytes] does.
const rowsAtOnce = 1024

// Import loads a copy of a space into this one, which must be empty or retired. The copy's
// unfinished tasks are paused until [Engine.Resume]. If adopt is not nil, it changes whatever must
// differ in a copy, before anyone sees it. After an error or a crash the space is empty.
func (e *Engine) Import(ctx context.Context, r io.Reader, adopt func(tx *Tx) error) error {
	_, err := e.loadArchive(ctx, r, "", func(s *session) (movestate.Move, error) {
		err := e.drainInbox(privileged(ctx))
		if err == nil && adopt != nil {
			err = e.update(privileged(ctx), s, "", adopt)
		}
		return movestate.Move{State: movestate.Active}, err
	})
	return err
}

// stageMove is the second step of a move, after freezeMove: it loads the frozen source's archive
// into this space, which must be empty or retired, and runs none of it.
func (e *Engine) stageMove(ctx context.Context, id string, r io.Reader) (movestate.Move, error) {
	if m, err := e.latestMove(ctx); err != nil || m.ID == id && m.State == movestate.Staged {
		return m, err
	} else if id == "" {
		return m, fmt.Errorf("%w: staging needs the id of the move", ErrWrongStep)
	}
	return e.loadArchive(ctx, r, id, func(*session) (movestate.Move, error) {
		return movestate.Move{ID: id, State: movestate.Staged, Receipt: e.NewID()}, nil
	})
}

// loadArchive stores the rows under a hold, which only the last commit lifts.
func (e *Engine) loadArchive(ctx context.Context, r io.Reader, move string, finish func(*session) (movestate.Move, error)) (movestate.Move, error) {
	source := &paced{move: r.Read, giveUp: func() {}}
	in, err := archive.NewReader(source)
	if err != nil {
		return movestate.Move{}, err
	} else if move != "" && in.Move != move {
		return movestate.Move{}, fmt.Errorf("%w: the archive is not of a space that is frozen for the move %.40q", ErrWrongStep, move)
	}
	s, _, err := e.shift(ctx, func(_ *session, m movestate.Move) (movestate.Move, error) {
		if m.State == movestate.Retired {
			return movestate.Move{ID: move, State: movestate.Loading}, nil
		} else if m.Holds() {
			return m, fmt.Errorf("%w, and this one is %s in the move %q", ErrNotEmpty, m.State, m.ID)
		}
		return movestate.Move{ID: move, State: movestate.Loading}, e.checkEmpty(ctx)
	})
	if err != nil {
		return movestate.Move{}, err
	}
	// A session that ends while it is loading leaves it to the next claim to empty the space.
	end := func(ctx context.Context, to movestate.Move) (movestate.Move, error) {
		return e.step(ctx, func(current *session, m movestate.Move) (movestate.Move, error) {
			if current != s {
				return m, fmt.Errorf("%w: the loading of the archive was interrupted", ErrStorage)
			}
			return to, nil
		})
	}
	source.giveUp = func() { _, _ = end(e.base, movestate.Move{}) }
	var m movestate.Move
	// Once more, for a message that another host posted, and acknowledged, just before the hold.
	if err = e.checkEmpty(ctx); err == nil {
		err = e.storeRows(ctx, s, in, move == "")
	}
	if err == nil {
		m, err = finish(s)
	}
	if err == nil {
		m, err = end(ctx, m)
	}
	if err != nil {
		source.giveUp()
	}
	return m, err
}

func (e *Engine) checkEmpty(ctx context.Context) error {
	for row, err := range storage.All(ctx, e.store, storage.Scan{Range: storage.Prefix(""), Limit: 2}) {
		if err != nil {
			return storageError(err)
		} else if row.Key != moveKey {
			return ErrNotEmpty
		}
	}
	return nil
}

func (e *Engine) storeRows(ctx context.Context, s *session, in *archive.Reader, paused bool) error {
	var rows []storage.Row
	for size, last := 0, false; !last; {
		row, err := in.Next()
		if last = err == io.EOF; err == nil { //nolint:errorlint // a wrapped EOF is an archive that was cut off
			row, err = importedRow(row, paused)
		}
		if err != nil && !last {
			return err
		}
		if row.Key != "" {
			rows, size = append(rows, row), size+len(row.Value)
		}
		if !last && len(rows) < rowsAtOnce && size < storage.PageBytes {
			continue
		}
		if err := e.update(privileged(ctx), s, "", func(tx *Tx) error {
			for _, row := range rows {
				tx.changes.set(row.Key, cell{raw: row.Value})
			}
			return nil
		}); err != nil {
			return err
		}
		rows, size = rows[:0], 0
	}
	return nil
}

// importedRow returns a row as it is to be stored, or the zero row to leave it out.
func importedRow(row storage.Row, paused bool) (storage.Row, error) {
	r, err := decodeRow(row)
	switch {
	case err != nil || row.Key == moveKey:
		return row, fmt.Errorf("%w: it is damaged: no space holds a row like %.80q", ErrBadArchive, row.Key)
	case strings.HasPrefix(row.Key, storage.Inbox):
		row.Key = asidePrefix + row.Key[len(storage.Inbox):]
	case paused && strings.HasPrefix(row.Key, timerPrefix):
		return storage.Row{}, nil
	case paused && r != nil && !r.Status.Ended():
		r.pause(pausedInterrupted)
		return storage.Row{Key: waitingPrefix + string(r.ID), Value: r.encode()}, nil
	}
	return row, nil
}
