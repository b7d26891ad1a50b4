//go:build !wasip1

package sqlitefile

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/ncruces/go-sqlite3"

	"github.com/perdure/perdure/storage/d1"
)

const (
	// maxPrepared is well above the number of texts that storage/d1 uses.
	maxPrepared = 128
	// maxCells is more than a page of storage.PageBytes can hold, since keys and values are never empty.
	maxCells = 1<<20 + 2
	// maxSlab is the size of the blocks that the cells of a long result share.
	maxSlab = 64 << 10
)

// Exec implements d1.Executor.
func (f *File) Exec(ctx context.Context, q *d1.Query) (cells [][]byte, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := f.open(q.Write); err != nil {
		return nil, err
	}
	if q.Write && !f.indexHidden {
		defer f.hideIndex()
	}
	if len(q.Statements) == 1 {
		return f.query(q.Statements[0], q.MaxBytes)
	}
	if cells, err = f.transaction(q); err != nil && !f.conn.GetAutocommit() {
		err = errors.Join(err, f.run(d1.Statement{SQL: "ROLLBACK"}))
	}
	return cells, err
}

func (f *File) transaction(q *d1.Query) (cells [][]byte, err error) {
	begin := "BEGIN"
	if q.Write {
		begin = "BEGIN IMMEDIATE"
	}
	if err := f.run(d1.Statement{SQL: begin}); err != nil {
		return nil, err
	}
	for i, s := range q.Statements {
		if i < len(q.Statements)-1 {
			err = f.run(s)
		} else {
			cells, err = f.query(s, q.MaxBytes)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := f.run(d1.Statement{SQL: "COMMIT"}); err != nil {
		return nil, err
	}
	return cells, nil
}

func (f *File) run(s d1.Statement) error {
	stmt, err := f.bind(s)
	if err != nil {
		return err
	}
	return stmt.Exec()
}

func (f *File) query(s d1.Statement, maxBytes int) (cells [][]byte, err error) {
	stmt, err := f.bind(s)
	if err != nil {
		return nil, err
	}
	var slab []byte
	for size := 0; (maxBytes <= 0 || size < maxBytes) && stmt.Step(); {
		if len(cells) >= maxCells {
			return nil, errors.Join(fmt.Errorf("the result has over %d cells", maxCells), stmt.Reset())
		}
		for column := range stmt.ColumnCount() {
			text := stmt.ColumnRawBlob(column)
			if len(text) > cap(slab)-len(slab) {
				slab = make([]byte, 0, max(len(text), min(size, maxSlab)))
			}
			start := len(slab)
			slab = append(slab, text...)
			cells, size = append(cells, slab[start:len(slab):len(slab)]), size+len(text)
		}
	}
	failure := stmt.Err()
	if err := stmt.Reset(); failure == nil {
		failure = err
	}
	if failure != nil {
		return nil, failure
	}
	return cells, nil
}

func (f *File) bind(s d1.Statement) (*sqlite3.Stmt, error) {
	stmt, err := f.prepare(s.SQL)
	for i := 0; err == nil && i < len(s.Args); i++ {
		switch arg := s.Args[i].(type) {
		case int64:
			err = stmt.BindInt64(i+1, arg)
		case string:
			err = stmt.BindText(i+1, arg)
		case []byte:
			err = stmt.BindText(i+1, unsafe.String(unsafe.SliceData(arg), len(arg))) // BindRawText copies it twice
		default:
			err = fmt.Errorf("a parameter of type %T cannot be bound", arg)
		}
	}
	return stmt, err
}

func (f *File) prepare(sql string) (*sqlite3.Stmt, error) {
	if stmt := f.prepared[sql]; stmt != nil {
		return stmt, nil
	}
	if len(f.prepared) >= maxPrepared {
		if err := f.forgetPrepared(); err != nil {
			return nil, err
		}
	}
	stmt, tail, err := f.conn.Prepare(sql)
	if err != nil {
		return nil, err
	}
	if stmt == nil || strings.TrimSpace(tail) != "" {
		return nil, errors.Join(fmt.Errorf("%.80q is not one statement", sql), stmt.Close())
	}
	f.prepared[sql] = stmt
	return stmt, nil
}

func (f *File) forgetPrepared() (err error) {
	for _, stmt := range f.prepared {
		err = errors.Join(err, finalize(stmt))
	}
	clear(f.prepared)
	return err
}

// finalize survives a statement that ran out of memory, at which the driver panics once more.
func finalize(stmt *sqlite3.Stmt) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("closing a statement: %v", r)
		}
	}()
	return stmt.Close()
}
