package d1

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/perdure/perdure/storage"
)

// table is what the three kinds of store share: one space's rows in the table.
type table struct {
	exec   Executor
	prefix string
	layout
	// created is set once the table is known to exist.
	created, closed atomic.Bool

	// writing is held during a claim, commit or release, and guards the fields below. It is a
	// channel so that a wait for it can be cancelled.
	writing chan struct{}
	// epoch is that of this handle's last claim.
	epoch storage.Epoch
	// wake is what the head holds under that epoch, or unknownWake.
	wake storage.Wake
}

const unknownWake storage.Wake = -1

func newTable(exec Executor, prefix string, l layout) *table {
	return &table{exec: exec, prefix: prefix, layout: l, writing: make(chan struct{}, 1), wake: unknownWake}
}

func (t *table) lock(ctx context.Context) error {
	select {
	case t.writing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *table) unlock() { <-t.writing }

func (t *table) usable(ctx context.Context) error {
	if t.closed.Load() {
		return storage.ErrClosed
	}
	return ctx.Err()
}

func (t *table) run(ctx context.Context, q *Query) ([][]byte, error) {
	if err := t.usable(ctx); err != nil {
		return nil, err
	}
	cells, err := t.exec.Exec(ctx, q)
	return cells, classify(err)
}

// read treats a database that was never written as an empty one.
func (t *table) read(ctx context.Context, s Statement, maxBytes int) ([][]byte, error) {
	cells, err := t.run(ctx, &Query{Statements: []Statement{s}, MaxBytes: maxBytes})
	if errors.Is(err, errNoTable) {
		return nil, nil
	}
	return cells, err
}

// bounds keeps a range within the space and clear of its head.
func (t *table) bounds(r storage.Range) (start, end string) {
	return t.prefix + max(r.Start, " "), t.prefix + min(r.End, "\x7f")
}

func (t *table) Get(ctx context.Context, key string) ([]byte, error) {
	if key == "" {
		return nil, t.usable(ctx)
	}
	cells, err := t.read(ctx, statement(sqlGet, t.prefix+key), 0)
	if len(cells) == 0 {
		return nil, err
	}
	return cells[0], err
}

func (t *table) Scan(ctx context.Context, s storage.Scan) ([]storage.Row, bool, error) {
	sql := sqlScan
	if s.Reverse {
		sql = sqlScanReverse
	}
	start, end := t.bounds(s.Range)
	return t.page(ctx, statement(sql, start, end, int64(s.Limit)), s.Limit)
}

func (t *table) page(ctx context.Context, s Statement, limit int) (rows []storage.Row, more bool, err error) {
	if limit <= 0 {
		return nil, false, fmt.Errorf("a scan's limit must be positive, not %d", limit)
	}
	cells, err := t.read(ctx, s, storage.PageBytes)
	if err != nil || len(cells) == 0 {
		return nil, false, err
	}
	rows = make([]storage.Row, len(cells)/2)
	size := 0
	for i := range rows {
		key, value := cells[2*i], cells[2*i+1]
		if len(key) <= len(t.prefix) {
			return nil, false, fmt.Errorf("%w: a scan gave the key %q", storage.ErrDamaged, key)
		}
		rows[i] = storage.Row{Key: string(key[len(t.prefix):]), Value: value[:len(value):len(value)]}
		size += len(key) + len(value)
	}
	return rows, len(rows) == limit || size >= storage.PageBytes, nil
}

// head is the head row, and whether the inbox holds anything.
type head struct {
	storage.Head
	owner string
	inbox bool
}

func (h head) public() storage.Head {
	if h.inbox {
		h.Wake = storage.Busy
	}
	return h.Head
}

func (t *table) selectHead() Statement {
	start, end := t.bounds(storage.Prefix(storage.Inbox))
	return statement(sqlHead, start, end, t.prefix)
}

// parseHead reads "INBOX FORMAT EPOCH WAKE OWNER".
func parseHead(cells [][]byte) (head, error) {
	if len(cells) == 0 {
		return head{}, nil
	}
	fields := strings.SplitN(string(cells[0]), " ", 5)
	var n [4]int64
	for i := range n {
		var err error
		if n[i], err = strconv.ParseInt(fields[0], 10, 64); err != nil || len(fields) == 1 {
			return head{}, fmt.Errorf("%w: its head reads %.80q", storage.ErrDamaged, cells[0])
		}
		if i == 1 && n[i] > storage.Format {
			return head{}, fmt.Errorf("%w: it has format %d, and this one reads up to %d", storage.ErrNewerFormat, n[i], storage.Format)
		}
		fields = fields[1:]
	}
	return head{Head: storage.Head{Epoch: storage.Epoch(n[2]), Wake: storage.Wake(n[3])}, owner: fields[0], inbox: n[0] != 0}, nil
}

func (t *table) readHead(ctx context.Context) (head, error) {
	cells, err := t.read(ctx, t.selectHead(), 0)
	if err != nil {
		return head{}, err
	}
	return parseHead(cells)
}

func (t *table) Head(ctx context.Context) (storage.Head, error) {
	h, err := t.readHead(ctx)
	return h.public(), err
}

func (t *table) Close() error {
	t.closed.Store(true)
	return nil
}
