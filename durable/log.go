package durable

import (
	"context"
	"iter"

	"github.com/perdure/perdure/storage"
)

// Each scope has one append-only log of JSON records, numbered from 1. Its length is not stored,
// so an append writes one row.

func logKey(scope string) string { return logPrefix + scope + "/" }

// LogEnd is the position of the last record in the scope's log, or zero.
func (tx *Tx) LogEnd() int64 {
	key := logKey(tx.scope)
	tx.watcher.add(key)
	if end, ok := tx.logs[key]; ok {
		return end
	}
	if v, ok := tx.peek(key); ok && v.seq > 0 {
		return v.seq
	}
	last := tx.scan(storage.Scan{Range: storage.Prefix(key), Reverse: true, Limit: 1})
	if len(last) == 0 {
		return 0
	}
	end := parseSortable(last[0].key[len(key):])
	if !tx.changes.cleared(last[0].key) {
		tx.remember(key, cell{seq: end})
	}
	return end
}

// StartLog makes the next record of a new scope follow position end.
func (tx *Tx) StartLog(end int64) {
	if tx.logs == nil {
		tx.logs = map[string]int64{}
	}
	tx.logs[logKey(tx.scope)] = end
}

// AppendLog adds the record that encode returns for the next position: UTF-8 JSON, which the
// caller must not change afterwards.
func (tx *Tx) AppendLog(encode func(position int64) []byte) int64 {
	key, position := logKey(tx.scope), tx.LogEnd()+1
	tx.StartLog(position)
	tx.set(key+sortable(position), cell{raw: encode(position)})
	tx.changes.topics = append(tx.changes.topics, key)
	return position
}

// LogRecord returns the record at a position, or nil. The caller must not change it.
func (tx *Tx) LogRecord(position int64) []byte {
	return tx.get(logKey(tx.scope) + sortable(position)).raw
}

// DropLog removes the records from first to last. Positions are used again only if the log's last
// record is dropped.
func (tx *Tx) DropLog(first, last int64) {
	if key := logKey(tx.scope); first <= last {
		tx.clear(storage.Range{Start: key + sortable(first), End: key + sortable(last) + "!"})
	}
}

// LogSpan selects records from First to Last.
type LogSpan struct {
	Scope       string
	First, Last int64
	Reverse     bool
}

// ReadLog yields durable records a page at a time, holding up no transaction.
func (e *Engine) ReadLog(ctx context.Context, span LogSpan) iter.Seq2[[]byte, error] {
	key := logKey(span.Scope)
	q := storage.Scan{Range: storage.Range{Start: key + sortable(span.First), End: key + sortable(span.Last) + "!"}, Reverse: span.Reverse}
	return func(yield func([]byte, error) bool) {
		if span.First > span.Last {
			return
		}
		for row, err := range storage.All(ctx, e.store, q) {
			if err != nil {
				yield(nil, storageError(err))
				return
			}
			if !yield(row.Value, nil) {
				return
			}
		}
	}
}
