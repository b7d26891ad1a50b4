package durable

import (
	"context"
	"iter"

	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/storage"
)

// Each scope has one append-only log of JSON records, numbered from 1. Its length is not stored,
// so an append writes one row.

func logKey(scope string) string { return logPrefix + scope + "/" }

// logEnd is the position of the last record in the scope's log, or zero.
func (tx *Tx) logEnd() int64 {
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

// startLog makes the next record of a new scope follow position end.
func (tx *Tx) startLog(end int64) {
	if tx.logs == nil {
		tx.logs = map[string]int64{}
	}
	tx.logs[logKey(tx.scope)] = end
}

// appendLog adds the record that encode returns for the next position: UTF-8 JSON, which the
// caller must not change afterwards.
func (tx *Tx) appendLog(encode func(position int64) []byte) int64 {
	key, position := logKey(tx.scope), tx.logEnd()+1
	tx.startLog(position)
	tx.set(key+sortable(position), cell{raw: encode(position)})
	tx.changes.topics = append(tx.changes.topics, key)
	return position
}

// logRecord returns the record at a position, or nil. The caller must not change it.
func (tx *Tx) logRecord(position int64) []byte {
	return tx.get(logKey(tx.scope) + sortable(position)).raw
}

// dropLog removes the records from first to last. Positions are used again only if the log's last
// record is dropped.
func (tx *Tx) dropLog(first, last int64) {
	if key := logKey(tx.scope); first <= last {
		tx.clear(storage.Range{Start: key + sortable(first), End: key + sortable(last) + "!"})
	}
}

// readLog yields durable records a page at a time, holding up no transaction.
func (e *Engine) readLog(ctx context.Context, span friend.LogSpan) iter.Seq2[[]byte, error] {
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
