package durable

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/perdure/perdure/internal/order"
	"github.com/perdure/perdure/storage"
)

// MaxValueBytes is the most bytes in one document, log record or task record.
const MaxValueBytes = 64 << 20

var errReadOnly = errors.New("durable: a view cannot write")

// Tx is one transaction, valid until its function returns. A call that fails marks it and the
// commit reports that, so each line needs no check of its own.
//
// A transaction has a scope, which names the documents, log and tasks that it reaches by default.
// A conversation is a scope; the space itself is the empty one.
type Tx struct {
	*state
	scope  string
	parent ID // the task whose phase is committing, if any
}

// state is shared by the views of one transaction in different scopes.
type state struct {
	e        *Engine
	s        *session // nil while the store is not claimed
	ctx      context.Context
	readOnly bool
	err      error
	watcher  *watcher

	changes changes
	edits   []edit
	editing map[string]any // the edits that still stand, by key
	byID    map[ID]*record // indexes changes.tasks, once there are many
	logs    map[string]int64
	timer   int64
	// aborting holds the unfinished children of each task in the tree that is being aborted.
	aborting map[ID][]*record
	// lookups counts the tasks that a view has asked for, and ahead holds those that it read in one go.
	lookups int
	ahead   map[ID]keyed
}

func (e *Engine) newTx(ctx context.Context, s *session, scope string) *Tx {
	both := &struct {
		tx Tx
		state
	}{state: state{e: e, s: s, ctx: ctx}}
	if s != nil {
		both.timer = s.timer // written only by holders of the gate
	}
	both.tx = Tx{state: &both.state, scope: scope}
	return &both.tx
}

func (tx *Tx) run(fn func(tx *Tx) error) error {
	err := fn(tx)
	if err == nil && tx.err == nil && !tx.readOnly {
		tx.saveEdits()
		tx.saveTasks()
	}
	// A failed read comes first: fn went on with a zero value, so its own error is a symptom.
	if tx.err != nil {
		return tx.err
	}
	return err
}

// In returns the same transaction in another scope, a name of letters, digits, '-' and '_'.
func (tx *Tx) In(scope string) *Tx {
	if scope == tx.scope {
		return tx
	}
	if !plain(scope, "") {
		tx.Fail(fmt.Errorf("durable: %q is not a valid scope", scope))
	}
	return &Tx{state: tx.state, scope: scope}
}

// detached returns the same transaction, in which a phase creates tasks that are not its children.
func (tx *Tx) detached() *Tx { return &Tx{state: tx.state, scope: tx.scope} }

// Scope is the transaction's scope.
func (tx *Tx) Scope() string { return tx.scope }

// Now is the engine's clock.
func (tx *Tx) Now() time.Time { return tx.e.Now() }

// Fail marks the transaction, so that nothing of it is stored. The first error is kept.
func (tx *Tx) Fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

// Err is the error that has marked the transaction, or nil.
func (tx *Tx) Err() error { return tx.err }

// OnCommit calls fn once the changes are durable, in commit order. It must not block or call the engine.
func (tx *Tx) OnCommit(fn func()) { tx.changes.after = append(tx.changes.after, fn) }

// Scrub asks the store to leave no trace, in free pages or its log, of what this commit removes.
func (tx *Tx) Scrub() { tx.changes.scrub = true }

// peek finds key without reading the store.
func (tx *Tx) peek(key string) (cell, bool) {
	if v, ok := tx.changes.lookup(key); ok || tx.s == nil {
		return v, ok
	}
	tx.e.mu.Lock()
	defer tx.e.mu.Unlock()
	if v, ok := tx.s.pending.lookup(key); ok {
		return v, true
	}
	if v, ok := tx.s.flushing.lookup(key); ok {
		return v, true
	}
	return tx.s.cache.get(key)
}

func (tx *Tx) get(key string) cell {
	if v, ok := tx.peek(key); ok || tx.err != nil {
		return v
	}
	raw, err := tx.e.store.Get(tx.ctx, key)
	if err != nil {
		tx.Fail(storageError(err))
		return cell{}
	}
	tx.remember(key, cell{raw: raw})
	return cell{raw: raw}
}

func (tx *Tx) remember(key string, v cell) {
	if tx.s != nil {
		tx.e.mu.Lock()
		defer tx.e.mu.Unlock()
		tx.s.cache.put(key, v)
	}
}

func (tx *Tx) set(key string, v cell) {
	switch {
	case tx.readOnly:
		tx.Fail(errReadOnly)
	case len(key) > storage.MaxKey:
		tx.Fail(fmt.Errorf("%w: a key of %d bytes, where the most is %d", ErrLimit, len(key), storage.MaxKey))
	case len(v.raw) > MaxValueBytes || v.task != nil && v.task.size() > MaxValueBytes:
		tx.Fail(fmt.Errorf("%w: a stored value may have at most %d MiB", ErrLimit, MaxValueBytes>>20))
	default:
		tx.changes.set(key, v)
	}
}

func (tx *Tx) clear(r storage.Range) {
	if tx.readOnly {
		tx.Fail(errReadOnly)
		return
	}
	maps.DeleteFunc(tx.editing, func(key string, _ any) bool { return r.Contains(key) })
	tx.changes.clear(r)
}

type keyed struct {
	key string
	cell
}

// scan reads a range as this transaction sees it: the store under the changes not yet in it. A
// limit of zero means all of it.
func (tx *Tx) scan(q storage.Scan) []keyed { return tx.scanUpTo(q, 0) }

// scanUpTo also ends once it has read that many bytes, unless they are zero.
func (tx *Tx) scanUpTo(q storage.Scan, bytes int) []keyed {
	if tx.err != nil {
		return nil
	}
	tx.watcher.addRange(q.Range)
	over := &changes{}
	if tx.s != nil {
		tx.e.mu.Lock()
		over = tx.s.flushing.within(q.Range)
		over.merge(tx.s.pending.within(q.Range))
		tx.e.mu.Unlock()
	}
	over.merge(tx.changes.within(q.Range))

	var rows []keyed
	limit, size := q.Limit, 0
	if len(over.clears) > 0 {
		q.Limit = 0
	} else if limit > 0 {
		q.Limit += len(over.cells)
	}
	for row, err := range storage.All(tx.ctx, tx.e.store, q) {
		if err != nil {
			tx.Fail(storageError(err))
			return nil
		}
		if _, hidden := over.lookup(row.Key); !hidden {
			rows, size = append(rows, keyed{row.Key, cell{raw: row.Value}}), size+len(row.Value)
			if len(rows) == limit || bytes > 0 && size >= bytes {
				limit = len(rows)
				break
			}
		}
	}
	for key, v := range over.cells {
		if !v.absent() {
			rows = append(rows, keyed{key, v})
		}
	}
	order.By(rows, func(row *keyed) string { return row.key })
	if q.Reverse {
		slices.Reverse(rows)
	}
	if limit > 0 && len(rows) > limit {
		rows = rows[:limit]
	}
	return rows
}
