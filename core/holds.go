package core

import (
	"math"
	"slices"

	"github.com/perdure/perdure/durable"
)

// hold keeps the entries that a fork inherits. It is stored at the fork's nearest ancestor alone,
// whose own hold serves for the rest, so that a fork of any depth writes the same few rows.
type hold struct {
	Name string `json:"name,omitempty"` // none once the fork is erased and only its forks need this
	Last int64  `json:"last"`
	// Above is how many older ancestors are held too. A pruned source passes on fewer than it has.
	Above int `json:"above,omitempty"`
	// Forked says that another fork has needed this hold.
	Forked bool `json:"forked,omitempty"`
}

// remains stand for an erased conversation whose entries forks keep.
type remains struct {
	Source string `json:"source,omitempty"` // the id of its nearest ancestor
}

func holdDoc(source, fork string) durable.Document[hold] { return holdDocs.At(source + "/" + fork) }

// takeHold stores the hold of a new fork.
func takeHold(tx *durable.Tx, fork *conversationRecord) {
	n := len(fork.Ancestors)
	if n == 0 {
		return
	}
	source := fork.Ancestors[n-1]
	holdDoc(source.ID, fork.ID).Set(tx, hold{Name: fork.Name, Last: source.Last, Above: n - 1})
	if n > 1 {
		passed := holdDoc(fork.Ancestors[n-2].ID, source.ID)
		if h, _ := passed.Get(tx); !h.Forked {
			passed.Edit(tx).Forked = true
		}
	}
}

// furthestHold returns the furthest that any hold on a conversation reaches, in entries and in ancestors.
// It stops looking once it has found as much as enough.
func furthestHold(tx *durable.Tx, id string, enough hold) (most hold) {
	for page := (durable.Page{Limit: 4}); ; page.Limit *= 4 {
		items := holdDocs.At(id+"/").List(tx, page)
		for _, item := range items {
			page.After, most.Last, most.Above = item.Key, max(most.Last, item.Value.Last), max(most.Above, item.Value.Above)
		}
		if len(items) < page.Limit || most.Last >= enough.Last && most.Above >= enough.Above {
			return most
		}
	}
}

// dropPruned removes the entries of tx's conversation up to a position, except those that forks
// hold. These go when the forks do.
func dropPruned(tx *durable.Tx, pruned int64) {
	last := lastInherited(tx, tx.Scope())
	internals.DropLog(tx, last+1, pruned)
	if last > 0 {
		prunedDoc.Set(tx, pruned)
	} else if _, stored := prunedDoc.Get(tx); stored {
		prunedDoc.Delete(tx)
	}
}

// lastInherited is the position up to which forks need a conversation's entries, or zero.
func lastInherited(tx *durable.Tx, id string) int64 {
	return furthestHold(tx, id, hold{Last: math.MaxInt64}).Last
}

// heirs names the living forks, of any depth, that inherit entries of these conversations.
func heirs(tx *durable.Tx, ids []string) (names []string) {
	var visit func(id string, above int)
	visit = func(id string, above int) {
		for _, item := range holdDocs.At(id+"/").List(tx, durable.Page{}) {
			if h := item.Value; h.Above >= above {
				if h.Name != "" {
					names = append(names, h.Name)
				}
				if h.Forked {
					visit(item.Key[len(id)+1:], above+1)
				}
			}
		}
	}
	for _, id := range ids {
		visit(id, 0)
	}
	slices.Sort(names)
	return names
}

// dropUninherited removes the entries of an erased conversation that no living fork has, and then
// those that its ancestors have erased or pruned and only it kept.
func dropUninherited(tx *durable.Tx, rec *conversationRecord) {
	id, left, needed := rec.ID, remains{}, furthestHold(tx, rec.ID, hold{Last: math.MaxInt64})
	if n := len(rec.Ancestors); n > 0 {
		left.Source = rec.Ancestors[n-1].ID
	}
	for {
		internals.DropLog(tx.In(id), needed.Last+1, math.MaxInt64)
		if needed.Last > 0 {
			remainsDocs.At(id).Set(tx, left)
		} else {
			remainsDocs.At(id).Delete(tx)
		}
		own := holdDoc(left.Source, id)
		was, holds := own.Get(tx)
		if !holds {
			return
		} else if needed.Above == 0 {
			own.Delete(tx)
		} else {
			own.Set(tx, hold{Last: was.Last, Above: needed.Above - 1, Forked: true})
		}
		id = left.Source
		var erased bool
		left, erased = remainsDocs.At(id).Get(tx)
		pruned, _ := prunedDoc.Get(tx.In(id))
		if !erased && pruned == 0 {
			return
		}
		if needed = furthestHold(tx, id, was); needed.Last >= was.Last && needed.Above >= was.Above {
			return // others need all that this one did
		} else if !erased {
			dropPruned(tx.In(id), pruned)
			return
		}
	}
}
