package storagetest

import (
	"fmt"
	"strings"
	"sync"

	"github.com/perdure/perdure/storage"
)

func newStoreIsEmpty(t *trial) {
	s := t.open()
	t.headIs(s, storage.Head{})
	t.holds(s, "a", nil)
	t.contains(s, nil)
	for _, epoch := range []storage.Epoch{0, 1} {
		t.gives(s.Commit(t.ctx, epoch, &storage.Batch{Puts: rowsOf("a", "1")}), storage.ErrFenced, "a commit before any claim")
	}
	t.gives(s.Release(t.ctx, 1), nil, "a release before any claim")
	t.headIs(s, storage.Head{})
	t.contains(t.claim(s, "first"), nil)
	t.headIs(s, storage.Head{Epoch: 1})
}

func valuesReadBack(t *trial) {
	var rows []storage.Row
	for i, value := range []string{
		"007", "1e3", "1.0", "null", " ", "\ufeffa mark first", "a\r\nb\r", "'); DROP TABLE perdure; --", "?1 :a $b %_",
		"é日本語😀\u2028\uffff\ufffd", "\x01\x1f\x7f", strings.Repeat("😀", storage.MaxValue/4),
	} {
		rows = append(rows, rowsOf(fmt.Sprintf("k%02d", i), value)...)
	}
	rows = append(rows, rowsOf(strings.Repeat("z", storage.MaxKey), "the longest key")...)
	t.commit(t.claim(t.open(), "writer"), storage.Batch{Puts: rows})
	reader := t.open()
	for _, row := range rows {
		t.holds(reader, row.Key, row.Value)
	}
	t.contains(reader, rows)
}

func keysSortAsBytes(t *trial) {
	var rows []storage.Row
	for c := '!'; c <= '}'; c++ {
		for _, tail := range []string{"", "!", "10", "9", "A", "a", "}"} {
			rows = append(rows, rowsOf(string(c)+tail, "v"+string(c)+tail)...)
		}
	}
	o := t.claim(t.open(), "writer")
	t.commit(o, storage.Batch{Puts: reversed(rows)})
	t.contains(o, rows)
	t.scanGives(o, storage.Scan{Range: storage.Prefix("!")}, rows[:7])
	inner := storage.Range{Start: rows[3].Key, End: rows[9].Key}
	t.scanGives(o, storage.Scan{Range: inner}, rows[3:9])
	t.scanGives(o, storage.Scan{Range: inner, Reverse: true, Limit: 2}, reversed(rows[7:9]))
	for _, empty := range []storage.Range{{Start: "b", End: "b"}, {Start: "c", End: "b"}, {}} {
		t.commit(o, storage.Batch{Clears: []storage.Range{empty}})
		t.scanGives(o, storage.Scan{Range: empty}, nil)
		t.scanGives(o, storage.Scan{Range: empty, Reverse: true}, nil)
	}
	t.contains(o, rows)
}

func batchOrder(t *trial) {
	o := t.claim(t.open(), "writer")
	t.commit(o, storage.Batch{Puts: rowsOf("a", "1", "b", "1", "b1", "1", "c", "1", "d", "1")})
	for range 2 {
		t.commit(o, storage.Batch{
			Clears: []storage.Range{{Start: "b", End: "c"}}, Deletes: []string{"d", "absent"}, Puts: rowsOf("b1", "2", "a", "2"),
		})
		t.contains(o, rowsOf("a", "2", "b1", "2", "c", "1"))
	}
	t.commit(o, storage.Batch{Clears: []storage.Range{everything}, Wake: 5000, Scrub: true})
	t.contains(o, nil)
	t.headIs(o, storage.Head{Epoch: o.epoch, Wake: 5000})
}

func wideBatch(t *trial) {
	var rows []storage.Row
	var keys []string
	for i := range 2503 {
		rows = append(rows, rowsOf(fmt.Sprintf("r/%05d", i), fmt.Sprint(i))...)
		keys = append(keys, rows[i].Key)
	}
	o := t.claim(t.open(), "writer")
	t.commit(o, storage.Batch{Puts: rows})
	t.contains(o, rows)
	t.commit(o, storage.Batch{Deletes: keys[2:]})
	t.contains(o, rows[:2])
}

func badRowRefusesBatch(t *trial) {
	o := t.claim(t.open(), "writer")
	for _, bad := range rowsOf("k", "", "k", "\xff", "k", "a\x00b", "", "v", "é", "v", "k", strings.Repeat("x", storage.MaxValue+1)) {
		err := o.Commit(t.ctx, o.epoch, &storage.Batch{Puts: append(rowsOf("a", "1"), bad)})
		t.gives(err, storage.ErrInvalid, fmt.Sprintf("putting %.20q", bad))
	}
	t.gives(o.Post(t.ctx, "k", nil), storage.ErrInvalid, "posting nothing")
	t.contains(o, nil)
}

func pagesAreBounded(t *trial) {
	o := t.claim(t.open(), "writer")
	var rows []storage.Row
	for i := range 8 {
		rows = append(rows, rowsOf(fmt.Sprint("k", i), strings.Repeat(fmt.Sprint(i), storage.PageBytes*2/5))...)
	}
	t.commit(o, storage.Batch{Puts: rows})
	for _, scan := range []storage.Scan{{Limit: 100}, {Limit: 100, Reverse: true}, {Limit: 1}} {
		scan.Range = everything
		page, more, err := o.Scan(t.ctx, scan)
		t.gives(err, nil, "a scan")
		t.expect(more && len(page) > 0 && len(page) <= min(scan.Limit, 3), "%+v gave %d large rows, more=%t", scan, len(page), more)
	}
	t.contains(o, rows)
}

func valuesAreCopied(t *trial) {
	o := t.claim(t.open(), "writer")
	rows := rowsOf("a", "one", "b", "two")
	t.commit(o, storage.Batch{Puts: rows})
	clear(rows[0].Value)
	got, err := o.Get(t.ctx, "a")
	t.gives(err, nil, "a get")
	clear(got)
	scan := storage.Scan{Range: everything, Limit: 10}
	page, _, err := o.Scan(t.ctx, scan)
	t.gives(err, nil, "a scan")
	t.sameRows(page, rowsOf("a", "one", "b", "two"), scan)
	clear(append(page[0].Value, "grown"...))
	t.expect(string(page[1].Value) == "two", "appending to one value changed the next to %q", page[1].Value)
	t.contains(o, rowsOf("a", "one", "b", "two"))
}

func concurrentUse(t *trial) {
	o := t.claim(t.open(), "writer")
	errs := make([]error, 8)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() {
			for n := 0; n < 5 && errs[i] == nil; n++ {
				errs[i] = writeAndReadPair(t, o, fmt.Sprint(i, "-", n))
			}
		})
	}
	wg.Wait()
	for _, err := range errs {
		t.gives(err, nil, "concurrent use")
	}
}

// writeAndReadPair checks that a reader never sees half a batch.
func writeAndReadPair(t *trial, o owner, value string) error {
	if err := o.Commit(t.ctx, o.epoch, &storage.Batch{Puts: rowsOf("left", value, "right", value)}); err != nil {
		return err
	}
	pair, _, err := o.Scan(t.ctx, storage.Scan{Range: everything, Limit: 10})
	if err == nil && (len(pair) != 2 || string(pair[0].Value) != string(pair[1].Value)) {
		return fmt.Errorf("a scan saw half a batch: %q", pair)
	}
	return err
}
