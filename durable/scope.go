package durable

import (
	"errors"
	"strings"

	"github.com/perdure/perdure/storage"
)

// copyDocuments gives another scope the current value of each document of this one that is not
// [Document.Local].
func (tx *Tx) copyDocuments(to string) {
	tx.saveEdits()
	from, target := documentPrefix+tx.scope+"/", documentPrefix+tx.In(to).scope+"/"
	for _, row := range tx.scan(storage.Scan{Range: storage.Prefix(from)}) {
		if _, local, _, err := splitDocument(row.raw); err != nil {
			tx.Fail(err)
		} else if !local {
			tx.set(target+strings.TrimPrefix(row.key, from), row.cell)
		}
	}
}

// eraseScope removes the scope's documents and tasks. Unfinished tasks go without cleaning up, so
// abort them and wait first. The log stays; see dropLog.
func (tx *Tx) eraseScope() {
	if tx.scope == "" {
		tx.Fail(errors.New("durable: the space's own scope cannot be erased"))
		return
	}
	for _, r := range tx.scopeTasks() {
		tx.own(r).erased = true
	}
	for _, r := range tx.changes.tasks {
		if r.ID.scope() == tx.scope {
			r.erased = true
			if !r.Status.Ended() {
				r.Ending = Aborted
				tx.finish(r)
			}
		}
	}
	tx.clear(storage.Prefix(documentPrefix + tx.scope + "/"))
	tx.clear(storage.Prefix(endedPrefix + tx.scope + ":"))
}
