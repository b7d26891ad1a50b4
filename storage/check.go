package storage

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"
)

var (
	// ErrClosed means that the handle was used after Close.
	ErrClosed = errors.New("the store is closed")
	// ErrInvalid means that a key or value breaks the contract. Nothing was written.
	ErrInvalid = errors.New("the key or value cannot be stored")
)

// pieceKeyRoom is how much longer than [MaxKey] the key of a piece may be.
const pieceKeyRoom = 64

// Check reports, with [ErrInvalid], a row that would not read back the same from every back end.
// Back ends call it before they write.
func (r Row) Check() error {
	if r.Key == "" || len(r.Key) > MaxKey+pieceKeyRoom {
		return fmt.Errorf("%w: a key of %d bytes; it must have 1 to %d", ErrInvalid, len(r.Key), MaxKey)
	}
	for i := range len(r.Key) {
		if r.Key[i] < ' ' || r.Key[i] > '~' {
			return fmt.Errorf("%w: key %q is not printable ASCII", ErrInvalid, r.Key)
		}
	}
	if len(r.Value) == 0 || len(r.Value) > MaxValue {
		return fmt.Errorf("%w: the value of %q has %d bytes; it must have 1 to %d", ErrInvalid, r.Key, len(r.Value), MaxValue)
	}
	// SQLite's text functions and some of its bindings stop at a NUL.
	if !utf8.Valid(r.Value) || bytes.IndexByte(r.Value, 0) >= 0 {
		return fmt.Errorf("%w: the value of %q is not UTF-8, or holds a NUL", ErrInvalid, r.Key)
	}
	return nil
}

// Check calls [Row.Check] on each row that the batch puts.
func (b *Batch) Check() error {
	for _, row := range b.Puts {
		if err := row.Check(); err != nil {
			return err
		}
	}
	return nil
}
