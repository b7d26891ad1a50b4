package storage

import (
	"context"
	"iter"
)

// pageRows is the most rows that [All] asks for at once.
const pageRows = 1024

// All yields the rows of s.Range, reading a page at a time; s.Limit bounds the total, and zero means
// no bound. An error is the last thing yielded. Pages are not one snapshot: a commit may land
// between two of them.
func All(ctx context.Context, store Store, s Scan) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		page, left := s, s.Limit
		for {
			page.Limit = pageRows
			if s.Limit > 0 {
				page.Limit = min(left, pageRows)
			}
			rows, more, err := store.Scan(ctx, page)
			if err != nil {
				yield(Row{}, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if left -= len(rows); !more || len(rows) == 0 || left == 0 {
				return
			}
			page = page.After(rows[len(rows)-1].Key)
		}
	}
}

// After returns the scan that continues s past key, the last one of a page.
func (s Scan) After(key string) Scan {
	if s.Reverse {
		s.End = key
	} else {
		s.Start = key + " " // no key holds a lower byte
	}
	return s
}
