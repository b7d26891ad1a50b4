package recall

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
)

// The index is a list of segments that never change. Each covers spans of entries, and keeps its
// postings in shards by term, so that a search reads one small row for each term and segment. It
// holds no message text, and can always be made again: to forget a conversation, its segments are
// dropped whole, and the next search indexes the other conversations that were in them.
var (
	indexDoc  = durable.NewDocument[index]("recall.index", 1).Shared()
	spanDocs  = durable.NewDocument[[]span]("recall.spans", 1).Shared() // at SEGMENT
	shardDocs = durable.NewDocument[[]byte]("recall.shard", 1).Shared() // at SEGMENT/SHARD
)

// These bound a segment, and so the memory of indexing and searching.
const (
	segmentPostings = 128 << 10
	segmentSlots    = 64 << 10
	segmentSpans    = 4096
	shardPostings   = 4096
)

type index struct {
	// Revision changes with every write and erasure, so that work on an older state is not stored.
	Revision int64 `json:"revision"`
	// Through is a time in Unix milliseconds. Conversations that are idle since before it are covered.
	Through  int64     `json:"through,omitempty"`
	Segments []segment `json:"segments,omitempty"`
}

type segment struct {
	ID       int64 `json:"id"`
	Postings int   `json:"postings"`
	// Slots counts the entries that it covers, Messages those that have terms, and Length their terms.
	Slots    int `json:"slots"`
	Messages int `json:"messages"`
	Length   int `json:"length"`
	// Bits is how many top bits of a term choose its shard.
	Bits int `json:"bits"`
	// Members is the hash of each span's conversation id, four bytes each.
	Members []byte `json:"members"`
}

// span says that a conversation's entries from From to Last are covered. Those before First were
// pruned, and each of the others has a slot, counted from Slot.
type span struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	From  int64  `json:"from"`
	First int64  `json:"first"`
	Last  int64  `json:"last"`
	Slot  int    `json:"slot"`
	// Stamp is set if Last was the end of the idle conversation. See stampOf.
	Stamp int64 `json:"stamp,omitempty"`
}

// A posting is a term in a message: 32 bits of term, 20 of slot, 4 of count and 8 of the
// message's length on a log scale. So postings sort by term and then by slot.
type posting uint64

const (
	slotShift   = 12
	maxCount    = 15
	lengthSteps = 12 // for each doubling
)

func (p posting) term() uint32 { return uint32(p >> 32) }
func (p posting) slot() int    { return int(uint32(p) >> slotShift) }
func (p posting) count() int   { return int(p >> 8 & maxCount) }

func (s segment) key() string { return strconv.FormatInt(s.ID, 10) }

func (s segment) shardOf(term uint32) int { return int(uint64(term) >> (32 - s.Bits)) }

func (s segment) shard(n int) durable.Document[[]byte] {
	return shardDocs.At(s.key() + "/" + strconv.Itoa(n))
}

func (s segment) hasMember(wanted func(member uint32) bool) bool {
	for i := 0; i+4 <= len(s.Members); i += 4 {
		if wanted(binary.BigEndian.Uint32(s.Members[i:])) {
			return true
		}
	}
	return false
}

func (s segment) drop(tx *durable.Tx) {
	spanDocs.At(s.key()).Delete(tx)
	shardDocs.At(s.key() + "/").Clear(tx)
}

// eachPosting decodes a shard, which is the differences between its postings as varints.
func eachPosting(shard []byte, fn func(posting)) {
	for p := posting(0); ; {
		delta, size := binary.Uvarint(shard)
		if size <= 0 {
			return
		}
		p, shard = p+posting(delta), shard[size:]
		fn(p)
	}
}

// forget is the hook for a conversation that is erased or pruned.
func forget(tx *durable.Tx, conv core.ConversationInfo) {
	ix, member := indexDoc.Edit(tx), hash(conv.ID)
	ix.Revision++
	ix.Segments = slices.DeleteFunc(ix.Segments, func(s segment) bool {
		holds := s.hasMember(func(m uint32) bool { return m == member })
		if holds {
			s.drop(tx)
			ix.Through = 0
		}
		return holds
	})
}

// draft is a segment in memory.
type draft struct {
	segment
	spans    []span
	postings []posting
	terms    []posting // scratch
}

func (d *draft) full() bool {
	return len(d.postings) >= segmentPostings || d.Slots >= segmentSlots || len(d.spans) >= segmentSpans
}

// cover extends the draft over a conversation's entries from one position up to, but not
// including, the next that it will add, and returns the span.
func (d *draft) cover(conv *core.ConversationInfo, from, next int64) *span {
	if n := len(d.spans); n == 0 || d.spans[n-1].ID != conv.ID || d.spans[n-1].Last+1 != next {
		d.spans = append(d.spans, span{ID: conv.ID, Name: conv.Name, From: from, First: next, Last: next - 1, Slot: d.Slots})
	}
	return &d.spans[len(d.spans)-1]
}

// add gives the next slot to a text.
func (d *draft) add(text string) {
	d.terms = d.terms[:0]
	eachTerm(text, false, func(term uint32, _ int) { d.terms = append(d.terms, posting(term)<<32) })
	slices.Sort(d.terms)
	rest := posting(d.Slots)<<slotShift | posting(min(math.Round(math.Log2(float64(max(len(d.terms), 1)))*lengthSteps), 255))
	for first, end := 0, 0; first < len(d.terms); first = end {
		for end < len(d.terms) && d.terms[end] == d.terms[first] {
			end++
		}
		d.postings = append(d.postings, d.terms[first]|rest|posting(min(end-first, maxCount))<<8)
	}
	d.Slots, d.Length, d.Messages = d.Slots+1, d.Length+len(d.terms), d.Messages+min(len(d.terms), 1)
}

// absorbs reports whether a stored segment is worth rewriting as part of the draft. Merging only
// with one of about its size keeps both the segments and the rewrites of a posting few.
func (d *draft) absorbs(s segment) bool {
	return s.Postings <= 2*max(len(d.postings), shardPostings) && s.Postings+len(d.postings) <= segmentPostings &&
		s.Slots+d.Slots <= segmentSlots && len(s.Members)/4+len(d.spans) <= segmentSpans
}

// absorb puts a stored segment before the draft's own slots.
func (d *draft) absorb(ctx context.Context, v durable.Viewer, s segment) error {
	var spans []span
	var shards []durable.Item[[]byte]
	if err := v.View(ctx, func(tx *durable.Tx) error {
		spans, _ = spanDocs.At(s.key()).Get(tx)
		shards = shardDocs.At(s.key()+"/").List(tx, durable.Page{})
		return nil
	}); err != nil {
		return err
	}
	for i := range d.postings {
		d.postings[i] += posting(s.Slots) << slotShift
	}
	for i := range d.spans {
		d.spans[i].Slot += s.Slots
	}
	for _, shard := range shards {
		eachPosting(shard.Value, func(p posting) { d.postings = append(d.postings, p) })
	}
	d.spans = append(spans, d.spans...)
	d.Slots, d.Messages, d.Length = d.Slots+s.Slots, d.Messages+s.Messages, d.Length+s.Length
	return nil
}

// encode returns the draft as a segment with that id, and its shards.
func (d *draft) encode(id int64) (segment, [][]byte) {
	s := d.segment
	for s.ID, s.Postings = id, len(d.postings); s.Postings>>s.Bits > 3*shardPostings/2; {
		s.Bits++
	}
	for _, span := range d.spans {
		s.Members = binary.BigEndian.AppendUint32(s.Members, hash(span.ID))
	}
	slices.Sort(d.postings)
	shards := make([][]byte, 1<<s.Bits)
	var previous posting
	for _, p := range d.postings {
		shard := &shards[s.shardOf(p.term())]
		if *shard == nil {
			previous = 0
		}
		*shard, previous = binary.AppendUvarint(*shard, uint64(p-previous)), p
	}
	return s, shards
}
