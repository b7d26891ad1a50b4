package durable

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strconv"

	"github.com/perdure/perdure/storage"
)

// A stored document is {"v":VERSION,"d":VALUE}, with localMark after the version if forks leave it behind.
const (
	versionMark = `{"v":`
	localMark   = `,"local":true`
	valueMark   = `,"d":`
)

// Document is typed JSON that changes in commits. Each scope has its own value, and a fork of a
// conversation starts with a copy of the current one. [Document.At] makes a collection of it.
type Document[T any] struct {
	name    string
	version int
	key     string
	shared  bool
	local   bool
	migrate func(version int, old json.RawMessage) (T, error)
}

// edit is a document that a transaction holds decoded.
type edit struct {
	key   string
	value any // a pointer
	head  string
}

// NewDocument names a document, and panics if the name is not valid. Raise the version when T
// changes in a way that older code must not read.
func NewDocument[T any](name string, version int) Document[T] {
	mustName("document", name)
	return Document[T]{name: name, version: version}
}

// Shared makes it one value for the whole space, whatever the transaction's scope.
func (d Document[T]) Shared() Document[T] {
	d.shared = true
	return d
}

// Local makes a fork start without the value.
func (d Document[T]) Local() Document[T] {
	d.local = true
	return d
}

// Migrate says how to read the values of earlier versions. Without it, reading one fails with
// [ErrBlocked], as reading a later version always does.
func (d Document[T]) Migrate(fn func(version int, old json.RawMessage) (T, error)) Document[T] {
	d.migrate = fn
	return d
}

// At is the member of the collection with that key, which may be any text of up to 250 bytes.
func (d Document[T]) At(key string) Document[T] {
	d.key = key
	return d
}

func (d Document[T]) prefix(tx *Tx) string {
	if d.shared {
		return documentPrefix + "/" + d.name + "/"
	}
	return documentPrefix + tx.scope + "/" + d.name + "/"
}

func (d Document[T]) storageKey(tx *Tx) string { return d.prefix(tx) + escape(d.key) }

func (d Document[T]) edited(tx *Tx, key string) *T {
	for _, e := range slices.Backward(tx.edits) {
		if e.key == key {
			value, ok := e.value.(*T)
			if !ok {
				tx.Fail(fmt.Errorf("durable: the document %s is used with two types", d.name))
			}
			return value
		}
	}
	return nil
}

// Get returns the value, and false if there is none.
func (d Document[T]) Get(tx *Tx) (value T, ok bool) {
	key := d.storageKey(tx)
	if edited := d.edited(tx, key); edited != nil {
		return *edited, true
	}
	if len(key) > storage.MaxKey {
		return value, false
	}
	tx.watcher.add(key)
	raw := tx.get(key).raw
	if raw == nil {
		return value, false
	}
	return d.decode(tx, raw), true
}

// Edit returns the value, or a new zero one, to be changed in place until the transaction ends.
func (d Document[T]) Edit(tx *Tx) *T {
	key := d.storageKey(tx)
	if edited := d.edited(tx, key); edited != nil {
		return edited
	}
	if tx.readOnly {
		tx.Fail(errReadOnly)
	}
	value, _ := d.Get(tx)
	tx.edits = append(tx.edits, edit{key, &value, d.head()})
	return &value
}

// Set replaces the value without reading it.
func (d Document[T]) Set(tx *Tx, value T) {
	key := d.storageKey(tx)
	if edited := d.edited(tx, key); edited != nil {
		*edited = value
		return
	}
	tx.saveEdit(edit{key, value, d.head()})
}

// Delete removes the value.
func (d Document[T]) Delete(tx *Tx) {
	key := d.storageKey(tx)
	tx.edits = slices.DeleteFunc(tx.edits, func(e edit) bool { return e.key == key })
	tx.set(key, cell{})
}

// Clear removes every member whose key starts with this one's.
func (d Document[T]) Clear(tx *Tx) { tx.clear(storage.Prefix(d.storageKey(tx))) }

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
}

// List returns the members whose keys start with this one's. They are in order of key, where
// anything but letters, digits and "./:@-_" sorts first.
func (d Document[T]) List(tx *Tx, page Page) []Item[T] {
	if !tx.readOnly {
		tx.saveEdits()
	}
	prefix := d.prefix(tx)
	q := storage.Scan{Range: storage.Prefix(d.storageKey(tx)), Reverse: page.Reverse, Limit: page.Limit}
	if after := prefix + escape(page.After); page.After != "" && page.Reverse {
		q.End = min(q.End, after)
	} else if page.After != "" {
		q.Start = max(q.Start, after+"!")
	}
	rows := tx.scan(q)
	items := make([]Item[T], len(rows))
	for i, row := range rows {
		key, _ := url.PathUnescape(row.key[len(prefix):]) // escape wrote it
		items[i] = Item[T]{key, d.decode(tx, row.raw)}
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

func (d Document[T]) head() string {
	head := versionMark + strconv.Itoa(d.version)
	if d.local {
		head += localMark
	}
	return head + valueMark
}

func splitDocument(raw []byte) (version int, local bool, value []byte, err error) {
	head, value, found := bytes.Cut(raw, []byte(valueMark))
	head, local = bytes.CutSuffix(bytes.TrimPrefix(head, []byte(versionMark)), []byte(localMark))
	version, err = strconv.Atoi(string(head))
	if !found || err != nil || len(value) < 2 {
		return 0, false, nil, fmt.Errorf("%w: a document has no version", storage.ErrDamaged)
	}
	return version, local, value[:len(value)-1], nil
}

func (d Document[T]) decode(tx *Tx, raw []byte) (value T) {
	version, _, data, err := splitDocument(raw)
	switch {
	case err != nil:
		tx.Fail(fmt.Errorf("%s: %w", d.name, err))
		return value
	case version > d.version:
		err = fmt.Errorf("this program has only version %d", d.version)
	case version == d.version:
		err = json.Unmarshal(data, &value)
	case d.migrate == nil:
		err = fmt.Errorf("version %d has no Migrate", d.version)
	default:
		value, err = d.migrate(version, data)
	}
	if err != nil {
		tx.Fail(fmt.Errorf("%w: version %d of the document %s cannot be read: %w", ErrBlocked, version, d.name, err))
	}
	return value
}

func (tx *Tx) saveEdits() {
	for _, e := range tx.edits {
		tx.saveEdit(e)
	}
}

// saveEdit writes no row for a value that is known not to have changed.
func (tx *Tx) saveEdit(e edit) {
	raw := slices.Concat([]byte(e.head), tx.encode(e.value), []byte("}"))
	if old, _ := tx.peek(e.key); !bytes.Equal(old.raw, raw) {
		tx.set(e.key, cell{raw: raw})
	}
}
