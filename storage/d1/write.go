package d1

import (
	"context"
	"errors"

	"github.com/perdure/perdure/storage"
)

// change runs statements, creating the table if need be, and returns the head as they leave it.
func (t *table) change(ctx context.Context, statements ...Statement) (head, error) {
	statements = append(statements, t.selectHead())
	if t.created.Load() {
		cells, err := t.run(ctx, &Query{Statements: statements, Write: true})
		if err == nil {
			return parseHead(cells)
		}
		if !errors.Is(err, errNoTable) { // a Durable Object's deleteAll drops it
			return head{}, err
		}
	}
	cells, err := t.run(ctx, &Query{Statements: append([]Statement{{SQL: t.create}}, statements...), Write: true})
	if err != nil {
		return head{}, err
	}
	t.created.Store(true)
	return parseHead(cells)
}

// claim takes the space unless another's lease runs past now. The caller holds t.writing.
func (t *table) claim(ctx context.Context, c storage.Claim, now, leaseEnd int64) (storage.Head, error) {
	s, refusal := statement(sqlClaim, t.prefix, c.Owner, int64(storage.Format), leaseEnd, now), storage.ErrOwned
	if c.Renew {
		s, refusal = statement(sqlReclaim, leaseEnd, t.prefix, c.Owner, int64(storage.Format)), storage.ErrFenced
	}
	h, err := t.change(ctx, s)
	if err != nil {
		return storage.Head{}, err
	}
	if h.Epoch == 0 || h.owner != c.Owner {
		return storage.Head{}, refusal
	}
	t.epoch, t.wake = h.Epoch, h.Wake
	return h.public(), nil
}

func (t *table) post(ctx context.Context, key string, value []byte, also ...Statement) error {
	row := storage.Row{Key: storage.Inbox + key, Value: value}
	if err := row.Check(); err != nil {
		return err
	}
	_, err := t.change(ctx, append(also, t.putIfAbsent(t.prefix+row.Key, value))...)
	return err
}

// putIfAbsent writes nothing in a store of a newer format.
func (t *table) putIfAbsent(key string, value any) Statement {
	return statement(sqlPost, key, value, t.prefix, int64(storage.Format))
}

func (t *table) changesWake(epoch storage.Epoch, b *storage.Batch) bool {
	return epoch != t.epoch || b.Wake != t.wake
}

// commit applies b and then the further statements, and returns the last one's cells. The caller
// holds t.writing.
func (t *table) commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch, also ...Statement) ([][]byte, error) {
	if err := b.Check(); err != nil {
		return nil, err
	}
	statements := t.statements(epoch, b)
	if t.changesWake(epoch, b) {
		statements = append(statements, statement(sqlSetWake, int64(b.Wake), t.prefix, int64(b.Wake)))
		t.wake = unknownWake
	}
	cells, err := t.run(ctx, &Query{Statements: append(statements, also...), Write: true})
	if errors.Is(err, errNoTable) {
		return nil, storage.ErrFenced
	}
	if err == nil && epoch == t.epoch {
		t.wake = b.Wake
	}
	return cells, err
}

func (t *table) statements(epoch storage.Epoch, b *storage.Batch) []Statement {
	out := make([]Statement, 0, 2+len(b.Clears)+(len(b.Deletes)+len(b.Puts))/t.group)
	for _, r := range b.Clears {
		start, end := t.bounds(r)
		out = append(out, statement(sqlClear, start, end))
	}
	args := make([]any, 0, len(b.Deletes)+2*len(b.Puts)+2)
	for _, key := range b.Deletes {
		if key != "" { // that would be the head
			args = append(args, t.prefix+key)
		}
	}
	for len(args) > 0 {
		n := groupSize(len(args), t.group)
		out, args = append(out, Statement{grouped().remove[n], args[:n:n]}), args[n:]
	}
	if len(b.Puts) == 0 {
		return append(out, statement(sqlFence, t.prefix, t.prefix, int64(epoch)))
	}
	args = append(args, t.prefix+b.Puts[0].Key, b.Puts[0].Value, t.prefix, int64(epoch))
	for _, row := range b.Puts[1:] {
		args = append(args, t.prefix+row.Key, row.Value)
	}
	n := groupSize(len(b.Puts), t.group)
	out, args = append(out, Statement{grouped().fencedPut[n], args[: 2*n+2 : 2*n+2]}), args[2*n+2:]
	for len(args) > 0 {
		n := groupSize(len(args)/2, t.group)
		out, args = append(out, Statement{grouped().put[n], args[: 2*n : 2*n]}), args[2*n:]
	}
	return out
}
