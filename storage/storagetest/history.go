package storagetest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/perdure/perdure/storage"
)

// history drives a store and a plain map through the same random steps.
type history struct {
	*trial
	random *rand.Rand
	stores [2]storage.Store
	owner  owner
	claims int

	rows map[string][]byte
	wake storage.Wake
}

func (t *trial) history(seed uint64, steps int) {
	h := &history{trial: t, random: rand.New(rand.NewPCG(seed, 0)), rows: map[string][]byte{}}
	raw := t.open()
	h.stores = [2]storage.Store{t.split(raw), t.split(t.open())}
	h.owner, h.claims = t.claim(h.stores[0], "owner 1"), 1
	actions := []func(){h.write, h.write, h.write, h.get, h.scan, h.scan, h.post, h.handOver, h.writeStale}
	for step := range steps {
		t.where = fmt.Sprintf("seed %d, step %d: ", seed, step)
		actions[h.random.IntN(len(actions))]()
	}
	t.contains(h.owner, h.within(everything))
	t.commit(h.owner, storage.Batch{Clears: []storage.Range{storage.Prefix("")}})
	t.contains(raw, nil) // no piece outlives its value
}

// key draws from few enough keys that steps meet, many of them prefixes of others.
func (h *history) key() string {
	var key []byte
	for range 1 + h.random.IntN(3) {
		key = append(key, "!/a}"[h.random.IntN(4)])
	}
	return string(key)
}

// value is now and then one that Split stores in pieces.
func (h *history) value() []byte {
	first := []string{"", "", "é", "\x01"}[h.random.IntN(4)]
	return fmt.Append(nil, first, h.random.Uint32(), strings.Repeat("😀", h.random.IntN(3)*h.random.IntN(400)))
}

func (h *history) span() storage.Range {
	if h.random.IntN(2) == 0 {
		return storage.Prefix(h.key())
	}
	return storage.Range{Start: h.key(), End: h.key()}
}

func (h *history) reader() storage.Store { return h.stores[h.random.IntN(2)] }

func (h *history) within(r storage.Range) (rows []storage.Row) {
	for _, key := range slices.Sorted(maps.Keys(h.rows)) {
		if r.Contains(key) {
			rows = append(rows, storage.Row{Key: key, Value: h.rows[key]})
		}
	}
	return rows
}

func (h *history) batch() storage.Batch {
	b := storage.Batch{Wake: []storage.Wake{h.wake, storage.Never, storage.Busy, 1_900_000_000_000}[h.random.IntN(4)]}
	if h.random.IntN(5) == 0 {
		b.Clears = append(b.Clears, h.span())
	}
	used := map[string]bool{}
	for range h.random.IntN(4) * h.random.IntN(8) {
		switch key := h.key(); {
		case used[key]:
		case h.random.IntN(3) == 0:
			used[key], b.Deletes = true, append(b.Deletes, key)
		default:
			used[key], b.Puts = true, append(b.Puts, storage.Row{Key: key, Value: h.value()})
		}
	}
	return b
}

func (h *history) write() {
	// As an engine does, the owner reads the inbox before it removes anything from it.
	inbox := storage.Prefix(storage.Inbox)
	h.scanGives(h.owner, storage.Scan{Range: inbox}, h.within(inbox))
	b := h.batch()
	if h.random.IntN(2) == 0 {
		b.Clears = append(b.Clears, inbox)
	}
	h.commit(h.owner, b)
	for _, r := range b.Clears {
		maps.DeleteFunc(h.rows, func(key string, _ []byte) bool { return r.Contains(key) })
	}
	for _, key := range b.Deletes {
		delete(h.rows, key)
	}
	for _, row := range b.Puts {
		h.rows[row.Key] = row.Value
	}
	h.wake = b.Wake
}

func (h *history) writeStale() {
	b := h.batch()
	h.gives(h.reader().Commit(h.ctx, h.owner.epoch-1, &b), storage.ErrFenced, "a stale commit")
}

func (h *history) inboxPending() bool { return len(h.within(storage.Prefix(storage.Inbox))) > 0 }

func (h *history) get() {
	key := h.key()
	h.holds(h.reader(), key, h.rows[key])
	want := storage.Head{Epoch: storage.Epoch(h.claims), Wake: h.wake}
	if h.inboxPending() {
		want.Wake = storage.Busy
	}
	h.headIs(h.reader(), want)
}

func (h *history) scan() {
	scan := storage.Scan{Range: h.span(), Reverse: h.random.IntN(2) == 0, Limit: 1 + h.random.IntN(12)}
	want := h.within(scan.Range)
	if scan.Reverse {
		slices.Reverse(want)
	}
	h.scanGives(h.reader(), scan, want[:min(len(want), scan.Limit)])
}

func (h *history) post() {
	key, value := h.key()[:1], h.value()
	h.gives(h.reader().Post(h.ctx, key, value), nil, "a post")
	if h.rows[storage.Inbox+key] == nil {
		h.rows[storage.Inbox+key] = value
	}
}

func (h *history) handOver() {
	if h.inboxPending() {
		h.gives(h.owner.Release(h.ctx, h.owner.epoch), storage.ErrInboxPending, "letting go of a waiting message")
		return
	}
	h.release(h.owner)
	h.claims++
	h.owner = h.claim(h.reader(), fmt.Sprint("owner ", h.claims))
}
