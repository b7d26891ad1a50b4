package storagetest

import (
	"strings"

	"github.com/perdure/perdure/storage"
)

// large is over Cloudflare's 2 MB row, and its characters straddle the ends of pieces.
func large(first string) string { return first + strings.Repeat("日😀", 300_000) }

func splitValues(t *trial) {
	raw := t.open()
	o := t.claim(t.split(raw), "first")
	rows := rowsOf("a", "small", "b", large("b"), "b!", "\x01 like a stub", "c", large("cc"), "d", "\x01")
	t.commit(o, storage.Batch{Puts: rows})
	reader := t.split(t.open())
	t.contains(reader, rows)
	t.commit(o, storage.Batch{Puts: rowsOf("b", strings.Repeat("x", storage.MaxValue+1))})
	t.holds(reader, "b", []byte(strings.Repeat("x", storage.MaxValue+1)))
	t.release(o)

	// The next owner has read none of them, and must still find their pieces.
	next := t.claim(t.split(t.open()), "next")
	t.commit(next, storage.Batch{Clears: []storage.Range{{Start: "b!", End: "c"}}, Deletes: []string{"d"}, Puts: rowsOf("b", "small")})
	t.holds(reader, "c", []byte(large("cc")))
	t.commit(next, storage.Batch{Clears: []storage.Range{storage.Prefix("c")}})
	t.contains(raw, rowsOf("a", "small", "b", "small"))
}

func splitInbox(t *trial) {
	raw := t.open()
	poster := t.split(raw)
	t.gives(poster.Post(t.ctx, "m", []byte(large("first"))), nil, "a large post")
	t.gives(poster.Post(t.ctx, "m", []byte(large("second"))), nil, "a large post again")
	o := t.claim(t.split(t.open()), "owner")
	t.contains(o, rowsOf(storage.Inbox+"m", large("first")))
	t.commit(o, storage.Batch{Deletes: []string{storage.Inbox + "m"}})
	t.contains(raw, nil)
	t.release(o)
}
