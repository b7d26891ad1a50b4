package durable

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
)

// A task remembers every signal that it has received. Past a few, the older ones are filed as
// documents, or each step of a task that has had thousands would rewrite them all.
const signalsInRecord = 8

var filedKind = documentKind{name: "durable.signal", version: 1, shared: true}

// filedSignal is at a hash of the name, since an id and a name together can be too long for a key.
func filedSignal(id ID, name string) document {
	sum := sha256.Sum256([]byte(name))
	return document{&filedKind, string(id) + "/" + hex.EncodeToString(sum[:16])}
}

func (tx *Tx) fileOldSignals(r *record) {
	if len(r.Received) <= signalsInRecord {
		return
	}
	maps.DeleteFunc(r.Received, func(name string, value json.RawMessage) bool {
		if slices.Contains(r.Awaits, name) {
			return false
		}
		filedSignal(r.ID, name).set(tx, &value)
		r.Filed = true
		return true
	})
}

func (tx *Tx) dropFiled(r *record) {
	if r.Filed {
		document{&filedKind, string(r.ID) + "/"}.clear(tx)
		r.Filed = false
	}
}

// received returns the value of a signal that the task has awaited and got, or nil.
func (tx *Tx) received(r *record, name string) json.RawMessage {
	if value := r.Received[name]; value != nil || !r.Filed {
		return value
	}
	value, _ := filedSignal(r.ID, name).get(tx, new(json.RawMessage))
	return *value.(*json.RawMessage)
}

// received asks the store itself, because a phase may call it inside a transaction or outside one.
// Whatever was filed became durable before the phase began.
func (w *worker) received(name string) []byte {
	if value := w.record.Received[name]; value != nil || !w.record.Filed {
		return value
	}
	value, err := w.e.store.Get(w.ctx, filedSignal(w.record.ID, name).keyIn(""))
	if value != nil {
		_, _, value, err = splitDocument(value)
	}
	if err != nil {
		w.spoil(storageError(err))
	}
	return value
}
