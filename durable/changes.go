package durable

import (
	"maps"
	"slices"
	"sort"
	"sync"

	"github.com/perdure/perdure/internal/order"
	"github.com/perdure/perdure/storage"
)

// cell is the value of one key. The zero cell is an absent key. A task is kept decoded and is
// encoded once per batch, however often the batch changed it.
type cell struct {
	raw  []byte
	task *record
	seq  int64 // in the cache only: the length of a log
}

func (c cell) absent() bool { return c.raw == nil && c.task == nil }

func (c cell) bytes() []byte {
	if c.task != nil {
		return c.task.encode()
	}
	return c.raw
}

// changes is what one transaction wrote, or several merged into one batch.
type changes struct {
	cells  map[string]cell
	clears []storage.Range // in order, and none overlaps another
	scrub  bool
	wake   storage.Wake

	// What follows the commit, in order.
	tasks  []*record
	topics []string
	after  []func()

	done chan struct{}
	err  error // set before done is closed
}

func (c *changes) empty() bool {
	return len(c.cells) == 0 && len(c.clears) == 0 && len(c.after) == 0 && len(c.tasks) == 0 && !c.scrub
}

func (c *changes) lookup(key string) (cell, bool) {
	if c == nil {
		return cell{}, false
	}
	if v, ok := c.cells[key]; ok {
		return v, true
	}
	return cell{}, c.cleared(key)
}

func (c *changes) cleared(key string) bool {
	i := c.firstClearPast(key)
	return i < len(c.clears) && c.clears[i].Contains(key)
}

func (c *changes) firstClearPast(key string) int {
	return sort.Search(len(c.clears), func(i int) bool { return c.clears[i].End > key })
}

// clearsIn returns the clears that overlap r, and the index at which they start.
func (c *changes) clearsIn(r storage.Range) ([]storage.Range, int) {
	first := c.firstClearPast(r.Start)
	end := first
	for end < len(c.clears) && c.clears[end].Start < r.End {
		end++
	}
	return c.clears[first:end], first
}

func (c *changes) set(key string, v cell) {
	if c.cells == nil {
		c.cells = spareCells.Get().(map[string]cell)
	}
	c.cells[key] = v
}

// spareCells holds emptied maps. Making one for each transaction was most of what a step allocated.
var spareCells = sync.Pool{New: func() any { return map[string]cell{} }}

// recycle gives up the cells of changes that nothing reads any more.
func (c *changes) recycle() {
	const largestSpare = 8
	if c.cells != nil && len(c.cells) <= largestSpare {
		clear(c.cells)
		spareCells.Put(c.cells)
	}
	c.cells = nil
}

func (c *changes) clear(r storage.Range) {
	maps.DeleteFunc(c.cells, func(key string, _ cell) bool { return r.Contains(key) })
	c.addClear(r)
}

func (c *changes) addClear(r storage.Range) {
	joined, at := c.clearsIn(r)
	for _, other := range joined {
		r = storage.Range{Start: min(r.Start, other.Start), End: max(r.End, other.End)}
	}
	if len(joined) == 0 {
		c.clears = append(c.clears, r)
		copy(c.clears[at+1:], c.clears[at:])
	} else {
		c.clears = append(c.clears[:at+1], c.clears[at+len(joined):]...)
	}
	c.clears[at] = r
}

// dropCleared removes from cells the keys that c clears, in one pass however many ranges there are.
func (c *changes) dropCleared(cells map[string]cell) {
	if len(c.clears) > 0 {
		maps.DeleteFunc(cells, func(key string, _ cell) bool { return c.cleared(key) })
	}
}

// merge lays later over c.
func (c *changes) merge(later *changes) {
	later.dropCleared(c.cells)
	for _, r := range later.clears {
		c.addClear(r)
	}
	for key, v := range later.cells {
		c.set(key, v)
	}
	c.scrub = c.scrub || later.scrub
	c.wake = later.wake
	c.tasks = append(c.tasks, later.tasks...)
	c.topics = append(c.topics, later.topics...)
	c.after = append(c.after, later.after...)
}

// within copies the part of c that bears on r.
func (c *changes) within(r storage.Range) *changes {
	part := &changes{}
	if c == nil {
		return part
	}
	overlapping, _ := c.clearsIn(r)
	part.clears = append(part.clears, overlapping...)
	for key, v := range c.cells {
		if r.Contains(key) {
			part.set(key, v)
		}
	}
	return part
}

// batch is sorted, which is kind to a B-tree and makes a history repeatable.
func (c *changes) batch() *storage.Batch {
	b := &storage.Batch{Clears: c.clears, Wake: c.wake, Scrub: c.scrub, Puts: make([]storage.Row, 0, len(c.cells))}
	for key, v := range c.cells {
		if v.absent() {
			b.Deletes = append(b.Deletes, key)
		} else {
			b.Puts = append(b.Puts, storage.Row{Key: key, Value: v.bytes()})
		}
	}
	slices.Sort(b.Deletes)
	order.By(b.Puts, func(row *storage.Row) string { return row.Key })
	return b
}
