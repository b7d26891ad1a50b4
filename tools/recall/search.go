package recall

import (
	"context"
	"errors"
	"math"
	"slices"
	"sort"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/tools/internal/plain"
)

const (
	// The usual constants of BM25.
	saturation, lengthWeight = 1.2, 0.75
	// keptPostings is how many matches are held between counting and scoring. The rest are read twice.
	keptPostings = 128 << 10
	snippetBytes = 360
)

// ranking scores the messages of an index and a draft against the terms of a query.
type ranking struct {
	*indexer
	terms   []uint32
	weights []float64
	limit   int
	// skip leaves out a message.
	skip func(conversationID string, position int64) bool
	best []candidate // highest first
}

type candidate struct {
	id, name string
	position int64
	score    float32
}

// matches returns the postings of the query's terms in one segment. That of the draft has no ID.
func (r *ranking) matches(ctx context.Context, s segment) (found []posting, err error) {
	keep := func(p posting) {
		if slices.Contains(r.terms, p.term()) {
			found = append(found, p)
		}
	}
	if s.ID == 0 {
		for _, p := range r.draft.postings {
			keep(p)
		}
		return found, nil
	}
	for i, term := range r.terms {
		if i > 0 && s.shardOf(term) == s.shardOf(r.terms[i-1]) {
			continue
		}
		shard, err := s.shard(s.shardOf(term)).Read(ctx, r.space.Engine())
		if err != nil {
			return nil, err
		}
		eachPosting(shard, keep)
	}
	return found, nil
}

func (r *ranking) rank(ctx context.Context) error {
	segments := append(slices.Clip(r.index.Segments), r.draft.segment)
	slices.Reverse(segments) // of equal scores the first stays, and that should be the newest
	var messages, length, held int
	kept, having := map[int64][]posting{}, make([]float64, len(r.terms))
	for _, s := range segments {
		found, err := r.matches(ctx, s)
		if err != nil {
			return err
		}
		for _, p := range found {
			having[slices.Index(r.terms, p.term())]++
		}
		if messages, length = messages+s.Messages, length+s.Length; held+len(found) <= keptPostings {
			kept[s.ID], held = found, held+len(found)
		}
	}
	for _, n := range having {
		r.weights = append(r.weights, math.Log(1+(float64(messages)-n+0.5)/(n+0.5)))
	}
	var damping [256]float64
	for i := range damping {
		damping[i] = saturation * (1 - lengthWeight + lengthWeight*math.Exp2(float64(i)/lengthSteps)*float64(messages)/float64(max(length, 1)))
	}
	var scores []float32
	for _, s := range segments {
		found, ok := kept[s.ID]
		if !ok {
			var err error
			if found, err = r.matches(ctx, s); err != nil {
				return err
			}
		}
		scores = append(scores[:0], make([]float32, s.Slots)...)
		for _, p := range found {
			if n := float64(p.count()); p.slot() < s.Slots {
				scores[p.slot()] += float32(r.weights[slices.Index(r.terms, p.term())] * n * (saturation + 1) / (n + damping[uint8(p)]))
			}
		}
		if err := r.collect(ctx, s, scores); err != nil {
			return err
		}
	}
	return nil
}

// collect reads a segment's spans only if one of its messages is among the best so far.
func (r *ranking) collect(ctx context.Context, s segment, scores []float32) (err error) {
	var spans []span
	if s.ID == 0 {
		spans = r.draft.spans
	}
	for slot, score := range slices.Backward(scores) {
		if score <= 0 || len(r.best) == r.limit && score <= r.best[r.limit-1].score {
			continue
		}
		if spans == nil {
			if spans, err = spanDocs.At(s.key()).Read(ctx, r.space.Engine()); err != nil || spans == nil {
				return err
			}
		}
		in := spans[max(sort.Search(len(spans), func(i int) bool { return spans[i].Slot > slot })-1, 0)]
		if position := in.First + int64(slot-in.Slot); r.skip == nil || !r.skip(in.ID, position) {
			r.offer(candidate{in.ID, in.Name, position, score})
		}
	}
	return nil
}

func (r *ranking) offer(c candidate) {
	at := sort.Search(len(r.best), func(i int) bool { return r.best[i].score < c.score })
	r.best = slices.Insert(r.best, at, c)
	same := 0
	r.best = slices.DeleteFunc(r.best, func(other candidate) bool {
		if other.id == c.id {
			same++
		}
		return other.id == c.id && same > hitsPerConversation
	})
	r.best = r.best[:min(len(r.best), r.limit)]
}

// hit reads the message itself. It reports false if that is gone.
func (r *ranking) hit(ctx context.Context, c candidate) (Hit, bool, error) {
	conv := r.space.Conversation(c.name)
	entries, err := conv.Entries(ctx, core.EntryPage{After: c.position - 1, Before: c.position + 1})
	var info core.ConversationInfo
	if err == nil {
		info, err = conv.Info(ctx)
	}
	if errors.Is(err, core.ErrNotFound) {
		return Hit{}, false, nil
	} else if err != nil || len(entries) == 0 || info.ID != c.id {
		return Hit{}, false, err
	}
	e := entries[0]
	return Hit{c.name, info.Title, e.Position, e.Kind, e.Time, math.Round(float64(c.score)*1000) / 1000, r.snippet(searchable(e))}, true, nil
}

// snippet is the part of a text where the most of the query stands together.
func (r *ranking) snippet(text string) string {
	const lead = snippetBytes / 4
	lastAt := slices.Repeat([]int{-snippetBytes}, len(r.terms))
	start, most := 0, 0.0
	eachTerm(text, false, func(term uint32, at int) {
		i := slices.Index(r.terms, term)
		if i < 0 {
			return
		}
		lastAt[i] = at
		first, weight := at, 0.0
		for j, other := range lastAt {
			if at-other < snippetBytes-2*lead {
				first, weight = min(first, other), weight+r.weights[j]
			}
		}
		if weight > most {
			start, most = first, weight
		}
	})
	if start <= lead || len(text) <= snippetBytes {
		return plain.Line(plain.Shorten(text, snippetBytes))
	}
	from := len(excerpt.Cut(text, start-lead))
	from += strings.IndexAny(text[from:start], " \n") + 1
	return "…" + plain.Line(plain.Shorten(text[from:], snippetBytes))
}
