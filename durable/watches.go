package durable

import (
	"slices"

	"github.com/perdure/perdure/storage"
)

// watches indexes the watchers of an engine, under its mutex, so that a commit that clears no range
// costs nothing for those that it does not concern. A range is filed under the prefix that all its keys share.
type watches struct {
	all               map[*watcher]struct{}
	byTopic, byPrefix groups
	// prefixLengths are those that have been in byPrefix. There are few, and a topic is cut to each.
	prefixLengths []int
	round         int64
}

type groups map[string]*group

type group struct {
	watchers map[*watcher]struct{}
	poked    int64 // the latest round in which it was
}

func (gs groups) add(name string, w *watcher) {
	if gs[name] == nil {
		gs[name] = &group{watchers: map[*watcher]struct{}{}}
	}
	gs[name].watchers[w] = struct{}{}
}

func (gs groups) remove(name string, w *watcher) {
	if g := gs[name]; g != nil {
		if delete(g.watchers, w); len(g.watchers) == 0 {
			delete(gs, name)
		}
	}
}

func (gs groups) poke(name string, round int64) {
	if g := gs[name]; g != nil && g.poked != round {
		g.poked = round
		for w := range g.watchers {
			w.poke()
		}
	}
}

func (ws *watches) enter(w *watcher) {
	if ws.all == nil {
		ws.all, ws.byTopic, ws.byPrefix = map[*watcher]struct{}{}, groups{}, groups{}
	}
	ws.all[w] = struct{}{}
}

func (ws *watches) leave(w *watcher) {
	for _, topic := range w.topics {
		ws.byTopic.remove(topic, w)
	}
	for _, r := range w.ranges {
		ws.byPrefix.remove(sharedPrefix(r), w)
	}
	delete(ws.all, w)
	w.topics, w.ranges = w.topics[:0], w.ranges[:0]
}

func (ws *watches) addTopic(w *watcher, topic string) {
	ws.byTopic.add(topic, w)
	w.topics = append(w.topics, topic)
}

func (ws *watches) addRange(w *watcher, r storage.Range) {
	prefix := sharedPrefix(r)
	if !slices.Contains(ws.prefixLengths, len(prefix)) {
		ws.prefixLengths = append(ws.prefixLengths, len(prefix))
	}
	ws.byPrefix.add(prefix, w)
	w.ranges = append(w.ranges, r)
}

func sharedPrefix(r storage.Range) string {
	n := 0
	for n < len(r.Start) && n < len(r.End) && r.Start[n] == r.End[n] {
		n++
	}
	return r.Start[:n]
}

func (ws *watches) notify(c *changes) {
	switch {
	case len(ws.all) == 0:
	case len(c.clears) > 0 && !c.clearsOnlyDocuments():
		ws.pokeAll() // the topics of tasks and logs are not their keys
	default:
		ws.pokeCleared(c)
		ws.poke(c.topics...)
		for key := range c.cells {
			ws.pokeOnce(key)
		}
	}
}

func (c *changes) clearsOnlyDocuments() bool {
	documents := storage.Prefix(documentPrefix)
	return documents.Start <= c.clears[0].Start && c.clears[len(c.clears)-1].End <= documents.End
}

func (ws *watches) pokeCleared(c *changes) {
	if len(c.clears) == 0 {
		return
	}
	for w := range ws.all {
		touched := slices.ContainsFunc(w.topics, c.cleared)
		for _, r := range w.ranges {
			overlapping, _ := c.clearsIn(r)
			touched = touched || len(overlapping) > 0
		}
		if touched {
			w.poke()
		}
	}
}

// poke begins a round.
func (ws *watches) poke(topics ...string) {
	ws.round++
	for _, topic := range topics {
		ws.pokeOnce(topic)
	}
}

// pokeOnce leaves out the groups that this round has reached.
func (ws *watches) pokeOnce(topic string) {
	ws.byTopic.poke(topic, ws.round)
	for _, n := range ws.prefixLengths {
		if n <= len(topic) {
			ws.byPrefix.poke(topic[:n], ws.round)
		}
	}
}

func (ws *watches) pokeAll() {
	for w := range ws.all {
		w.poke()
	}
}
