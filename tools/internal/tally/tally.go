// Package tally holds a collection to its limit without reading it for each new member.
package tally

import "github.com/perdure/perdure/durable"

// Tally is a stored count that is never below a collection's size. Deletions do not lower it: the
// members are counted when it is missing or reaches the limit.
type Tally struct {
	Doc   durable.Document[int64]
	Limit int
	Count func(*durable.Tx) int
}

// Add counts a member that is about to be stored. If there is no room, it changes nothing.
func (t Tally) Add(tx *durable.Tx) (ok bool) {
	n, stored := t.Doc.Get(tx)
	if !stored || n >= int64(t.Limit) {
		n = int64(t.Count(tx))
	}
	if n >= int64(t.Limit) {
		return false
	}
	t.Doc.Set(tx, n+1)
	return true
}
