package durable

import (
	"context"
	"encoding/json"
	"iter"
)

// Document is typed JSON that changes in commits. Each scope has its own value, and a fork of a
// conversation starts with a copy of the current one. [Document.At] makes a collection of it.
type Document[T any] struct{ doc document }

// NewDocument names a document, and panics if the name is not valid. Raise the version when T
// changes in a way that older code must not read.
func NewDocument[T any](name string, version int) Document[T] {
	mustName("document", name)
	return Document[T]{document{documentKind: &documentKind{name: name, version: version}}}
}

// Shared makes it one value for the whole space, whatever the transaction's scope.
func (d Document[T]) Shared() Document[T] {
	d.doc.vary().shared = true
	return d
}

// Local makes a fork start without the value.
func (d Document[T]) Local() Document[T] {
	d.doc.vary().local = true
	return d
}

// Cached keeps small values decoded, for a document that is read far more often than it changes.
// Readers then share its maps, slices and pointers, and must not change what Get returns, or a
// value after Set.
func (d Document[T]) Cached() Document[T] {
	d.doc.vary().cached = true
	return d
}

// Migrate says how to read the values of earlier versions. Without it, reading one fails with
// [ErrBlocked], as reading a later version always does.
func (d Document[T]) Migrate(fn func(version int, old json.RawMessage) (T, error)) Document[T] {
	d.doc.vary().migrate = func(version int, old json.RawMessage, into any) (err error) {
		*into.(*T), err = fn(version, old)
		return err
	}
	return d
}

// At is the member of the collection with that key, which may be any text of up to 250 bytes.
func (d Document[T]) At(key string) Document[T] {
	d.doc.key = key
	return d
}

// Get returns the value, and false if there is none.
func (d Document[T]) Get(tx *Tx) (T, bool) {
	value, ok := d.doc.get(tx, new(T))
	return *value.(*T), ok
}

// Edit returns the value, or a new zero one, to be changed in place until the transaction ends.
func (d Document[T]) Edit(tx *Tx) *T { return d.doc.edit(tx, new(T)).(*T) }

// Set replaces the value without reading it.
func (d Document[T]) Set(tx *Tx, value T) { d.doc.set(tx, &value) }

// Delete removes the value.
func (d Document[T]) Delete(tx *Tx) { d.doc.delete(tx) }

// Clear removes every member whose key starts with this one's.
func (d Document[T]) Clear(tx *Tx) { d.doc.clear(tx) }

// Item is one member of a collection.
type Item[T any] struct {
	Key   string
	Value T
}

// Page selects part of a collection.
type Page struct {
	// After is the last key of the previous page.
	After   string
	Reverse bool
	// Limit is the most members to return; zero means all.
	Limit int
	// Bytes, if positive, ends the page early once about that much has been read.
	Bytes int
}

// List returns the members whose keys start with this one's. They are in order of key, where
// anything but letters, digits and "./:@-_" sorts first.
func (d Document[T]) List(tx *Tx, page Page) []Item[T] {
	rows := d.doc.list(tx, page)
	items := make([]Item[T], len(rows))
	for i := range rows {
		items[i].Key = rows[i].key
		d.doc.decode(tx, rows[i].raw, &items[i].Value)
	}
	return items
}

// Read returns the value, or the zero value if there is none.
func (d Document[T]) Read(ctx context.Context, v Viewer) (value T, err error) {
	err = v.View(ctx, func(tx *Tx) error {
		value, _ = d.Get(tx)
		return nil
	})
	return value, err
}

// Watch yields the value now and after each commit that may have changed it.
func (d Document[T]) Watch(ctx context.Context, v Viewer) iter.Seq2[T, error] {
	return Follow(ctx, v, func(tx *Tx) T {
		value, _ := d.Get(tx)
		return value
	})
}
