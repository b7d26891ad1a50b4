package durable

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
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

// document is a [Document] without its type, so that its code is compiled once. Values are pointers.
type document struct {
	*documentKind
	key string
}

type documentKind struct {
	name                  string
	version               int
	shared, local, cached bool
	migrate               func(version int, old json.RawMessage, into any) error
}

// edit is a document that a transaction holds decoded.
type edit struct {
	key   string
	value any
	kind  *documentKind
}

// vary gives the document a kind of its own, to be changed.
func (d *document) vary() *documentKind {
	own := *d.documentKind
	d.documentKind = &own
	return &own
}

func (d document) prefix(tx *Tx) string { return document{documentKind: d.documentKind}.storageKey(tx) }

func (d document) storageKey(tx *Tx) string { return d.keyIn(tx.scope) }

func (d document) keyIn(scope string) string {
	if d.shared {
		scope = ""
	}
	return documentPrefix + scope + "/" + d.name + "/" + escape(d.key)
}

// edited returns the value that the transaction is editing, which has the type of like, or nil.
func (d document) edited(tx *Tx, key string, like any) any {
	value := tx.editing[key]
	if value != nil && reflect.TypeOf(value) != reflect.TypeOf(like) {
		tx.Fail(fmt.Errorf("durable: the document %s is used with two types", d.name))
		return like
	}
	return value
}

// get returns the value being edited, or else fills in fresh.
func (d document) get(tx *Tx, fresh any) (value any, ok bool) {
	key := d.storageKey(tx)
	if edited := d.edited(tx, key, fresh); edited != nil {
		return edited, true
	}
	raw := tx.rawDocument(key)
	if raw == nil {
		return fresh, false
	}
	if tx.s != nil {
		if known := tx.s.decoded[key]; known.kind == d.documentKind && bytes.Equal(known.raw, raw) {
			return known.value, true
		}
	}
	d.decode(tx, raw, fresh)
	tx.keepDecoded(edit{key, fresh, d.documentKind}, raw)
	return fresh, true
}

func (tx *Tx) rawDocument(key string) []byte {
	if len(key) > storage.MaxKey {
		return nil
	}
	tx.watcher.add(key)
	return tx.get(key).raw
}

// decoded is a value with the bytes that it stands for, which say whether it is still current.
type decoded struct {
	edit
	raw []byte
}

func (tx *Tx) keepDecoded(e edit, raw []byte) {
	const mostKept, largestKept = 512, 2048
	if !e.kind.cached || tx.s == nil || tx.err != nil || len(raw) > largestKept {
		return
	}
	if _, replaces := tx.s.decoded[e.key]; tx.s.decoded == nil || !replaces && len(tx.s.decoded) >= mostKept {
		tx.s.decoded = map[string]decoded{}
	}
	tx.s.decoded[e.key] = decoded{e, raw}
}

func (d document) edit(tx *Tx, fresh any) any {
	key := d.storageKey(tx)
	if edited := d.edited(tx, key, fresh); edited != nil {
		return edited
	}
	if tx.readOnly {
		tx.Fail(errReadOnly)
	}
	if raw := tx.rawDocument(key); raw != nil {
		d.decode(tx, raw, fresh)
	}
	if tx.editing == nil {
		tx.editing = map[string]any{}
	}
	tx.editing[key], tx.edits = fresh, append(tx.edits, edit{key, fresh, d.documentKind})
	return fresh
}

func (d document) set(tx *Tx, value any) {
	key := d.storageKey(tx)
	if edited := d.edited(tx, key, value); edited != nil {
		reflect.ValueOf(edited).Elem().Set(reflect.ValueOf(value).Elem())
	} else {
		e := edit{key, value, d.documentKind}
		tx.keepDecoded(e, tx.saveEdit(e))
	}
}

func (d document) delete(tx *Tx) {
	key := d.storageKey(tx)
	delete(tx.editing, key)
	tx.set(key, cell{})
}

func (d document) clear(tx *Tx) { tx.clear(storage.Prefix(d.storageKey(tx))) }

// list returns rows under the keys of members, not those of the store.
func (d document) list(tx *Tx, page Page) []keyed {
	prefix := d.prefix(tx)
	q := storage.Scan{Range: storage.Prefix(d.storageKey(tx)), Reverse: page.Reverse, Limit: page.Limit}
	if after := prefix + escape(page.After); page.After != "" && page.Reverse {
		q.End = min(q.End, after)
	} else if page.After != "" {
		q.Start = max(q.Start, after+"!")
	}
	tx.saveEditsIn(q.Range)
	rows := tx.scanUpTo(q, page.Bytes)
	for i := range rows {
		rows[i].key, _ = url.PathUnescape(rows[i].key[len(prefix):]) // escape wrote it
	}
	return rows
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

func (d document) decode(tx *Tx, raw []byte, into any) {
	version, _, data, err := splitDocument(raw)
	switch {
	case err != nil:
		tx.Fail(fmt.Errorf("%s: %w", d.name, err))
		return
	case version > d.version:
		err = fmt.Errorf("this program has only version %d", d.version)
	case version == d.version:
		err = json.Unmarshal(data, into)
	case d.migrate == nil:
		err = fmt.Errorf("version %d has no Migrate", d.version)
	default:
		err = d.migrate(version, data, into)
	}
	if err != nil {
		tx.Fail(fmt.Errorf("%w: version %d of the document %s cannot be read: %w", ErrBlocked, version, d.name, err))
	}
}

func (tx *Tx) saveEdits() { tx.saveEditsIn(storage.Prefix("")) }

func (tx *Tx) saveEditsIn(r storage.Range) {
	for _, e := range tx.edits {
		// One that was deleted since is no longer the value under its key.
		if !tx.readOnly && r.Contains(e.key) && tx.editing[e.key] == e.value {
			tx.saveEdit(e)
		}
	}
}

// saveEdit writes no row for a value that is known not to have changed.
func (tx *Tx) saveEdit(e edit) []byte {
	head := versionMark + strconv.Itoa(e.kind.version)
	if e.kind.local {
		head += localMark
	}
	raw := slices.Concat([]byte(head+valueMark), tx.encode(e.value), []byte("}"))
	if old, _ := tx.peek(e.key); !bytes.Equal(old.raw, raw) {
		tx.set(e.key, cell{raw: raw})
	}
	return raw
}
