// Package recall is ranked search over a space's past conversations. Its index is brought up to
// date by searching, so a turn writes nothing for it.
package recall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/internal/order"
	"github.com/perdure/perdure/tools/internal/isolation"
	"github.com/perdure/perdure/tools/internal/plain"
)

// The limits of a search.
const (
	maxQueryBytes       = 2000
	maxTerms            = 128
	maxHits             = 50
	hitsPerConversation = 3
	// maxTextBytes is how much of one message is indexed.
	maxTextBytes = 256 << 10
	// entriesPerSearch is how many new entries one search indexes. The next goes on from there.
	entriesPerSearch = 100_000
)

const toolName = "recall"

// Query is the input of [Search] and of the endpoint "search".
type Query struct {
	Query string `json:"query"`
	// Limit defaults to 10, and is at most 50.
	Limit int `json:"limit,omitempty"`
}

// Hit is a message that matches.
type Hit struct {
	Conversation string `json:"conversation"`
	Title        string `json:"title"`
	Position     int64  `json:"position"`
	// Role is "user" or "assistant".
	Role    string    `json:"role"`
	Time    time.Time `json:"time"`
	Score   float64   `json:"score"`
	Snippet string    `json:"snippet"`
}

// Results are hits, best first.
type Results struct {
	Hits []Hit `json:"hits"`
	// Partial says that not everything was searched. Asking again searches more.
	Partial bool `json:"partial,omitempty"`
}

// Extension is the tool "recall" and the endpoint "search". It must stay installed for erasing a
// conversation to remove it from the stored index.
func Extension() core.Extension {
	tool := core.NewTool(toolName, "Search this and earlier conversations for words, or read the messages around a hit.", call).Safe()
	tool.Sequential = true // two at once would index the same entries
	return core.Extension{
		Name: "recall", Tools: []core.Tool{tool}, Hooks: core.Hooks{OnErase: forget, OnPrune: forget},
		Endpoints: map[string]core.Endpoint{"search": core.NewEndpoint(Search).Reads()},
	}
}

// Search ranks the messages of a space that has the [Extension], by BM25.
func Search(ctx context.Context, s *core.Space, q Query) (Results, error) {
	return search(ctx, s, q, entriesPerSearch, nil)
}

func search(ctx context.Context, s *core.Space, q Query, budget int, skip func(string, int64) bool) (Results, error) {
	const tries = 3
	r := &ranking{limit: min(cmp.Or(max(q.Limit, 0), 10), maxHits), skip: skip}
	eachTerm(excerpt.Cut(q.Query, maxQueryBytes), true, func(term uint32, _ int) { r.terms = append(r.terms, term) })
	order.By(r.terms, func(term *uint32) int64 { return int64(*term) })
	if r.terms = slices.Compact(r.terms); len(q.Query) > maxQueryBytes || len(r.terms) > maxTerms {
		return Results{}, fmt.Errorf("%w: a query may have %d bytes and %d different terms", core.ErrLimit, maxQueryBytes, maxTerms)
	} else if len(r.terms) == 0 {
		return Results{}, fmt.Errorf("%w: the query has no words", core.ErrInvalid)
	}
	err := errChanged
	for try := 0; try < tries && errors.Is(err, errChanged); try++ {
		r.indexer = &indexer{space: s, budget: budget, saveAt: firstSave}
		err = r.catchUp(ctx)
	}
	results := Results{Hits: []Hit{}, Partial: errors.Is(err, errEnough) || errors.Is(err, errChanged)}
	if err != nil && !results.Partial {
		return results, err
	}
	if err := r.rank(ctx); err != nil {
		return results, err
	}
	for _, c := range r.best {
		if hit, ok, err := r.hit(ctx, c); err != nil {
			return results, err
		} else if ok {
			results.Hits = append(results.Hits, hit)
		}
	}
	now, err := indexDoc.Read(ctx, s.Engine())
	results.Partial = results.Partial || now.Revision != r.index.Revision
	return results, err
}

type arguments struct {
	Query        string `json:"query,omitempty" jsonschema:"the words to look for; any may match, and rare ones count most"`
	Conversation string `json:"conversation,omitempty" jsonschema:"in place of a query: the conversation to read"`
	Position     int64  `json:"position,omitempty" jsonschema:"where to read; default its end"`
}

func call(ctx context.Context, call *core.Call, args arguments) (string, error) {
	s := call.Conversation().Space()
	here, err := call.Conversation().Info(ctx)
	if err != nil {
		return "", err
	}
	if args.Query == "" && args.Conversation != "" {
		if here.Isolated && args.Conversation != here.Name {
			return "", isolation.Err
		}
		return around(ctx, s.Conversation(args.Conversation), args.Position)
	}
	// The message that asks for the search would be its best hit.
	results, err := search(ctx, s, Query{Query: args.Query}, entriesPerSearch, func(id string, position int64) bool {
		if id != here.ID {
			return here.Isolated
		}
		return here.Last != nil && here.Last.Entry > 0 && position >= here.Last.Entry
	})
	var text strings.Builder
	for _, hit := range results.Hits {
		fmt.Fprintf(&text, "conversation %q (%s), position %d, %s, %s:\n%s\n\n",
			hit.Conversation, hit.Title, hit.Position, hit.Role, hit.Time.Format(time.DateOnly), hit.Snippet)
	}
	if results.Partial {
		text.WriteString("[Not everything is indexed yet. Search again to cover more.]")
	}
	return cmp.Or(strings.TrimSpace(text.String()), "Nothing matches."), err
}

// around shows the messages near a position, or the last ones.
func around(ctx context.Context, conv *core.Conversation, position int64) (string, error) {
	const before, entries, otherBytes, ownBytes = 6, 30, 2000, 16_000
	page, err := conv.Entries(ctx, core.EntryPage{After: max(position-before-1, 0), Limit: entries, Latest: position <= 0})
	var text strings.Builder
	for i, e := range page {
		limit := otherBytes
		if e.Position == position || position <= 0 && i == len(page)-1 {
			limit = ownBytes
		}
		if message := strings.TrimSpace(searchable(e)); message != "" {
			fmt.Fprintf(&text, "position %d, %s, %s:\n%s\n\n", e.Position, e.Kind, e.Time.Format(time.DateOnly), plain.Shorten(message, limit))
		}
	}
	return cmp.Or(strings.TrimSpace(text.String()), "There are no messages there."), err
}
