//go:build !wasip1

package recall

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/exttest"
)

func open(t testing.TB) *exttest.Rig { return exttest.New(t, exttest.With(Extension())) }

// found names the hits, best first.
func found(r *exttest.Rig, query string) (hits []string) {
	r.T.Helper()
	results := exttest.Call[Results](r, "recall/search", Query{Query: query, Limit: maxHits})
	require.False(r.T, results.Partial)
	for _, hit := range results.Hits {
		hits = append(hits, fmt.Sprint(hit.Conversation, ":", hit.Position))
	}
	return hits
}

// filler is n different words, which is enough at 5,000 for a search to store what it indexed.
func filler(seed, n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, " w%d", seed*n+i)
	}
	return text.String()
}

func TestRankingAndScripts(t *testing.T) {
	r := open(t)
	for name, text := range map[string]string{
		"both": "We refactored the billing queries.", "long": "The billing page." + filler(0, 200), "short": "The billing page.",
		"code": "Renamed parseConfig in user_store.go", "zh": "我们昨天重构了数据库连接池", "ja": "東京で猫がサーバーを再起動した", "kyoto": "京都に行く",
		"ko": "데이터베이스를 백업했다", "fr": "Le CAFÉ de Łódź", "wide": "ＡＰＩ設計",
	} {
		r.Say(name, text)
	}
	require.Len(t, latin, 0x180-0xE0)
	for query, want := range map[string]string{
		"Refactoring billing": "both:1 short:1 long:1", "query": "both:1", "config": "code:1", "parseconfig": "code:1", "store": "code:1",
		"数据库": "zh:1", "重构": "zh:1", "東京": "ja:1", "猫": "ja:1", "猫は": "ja:1", "サーバー": "ja:1", "데이터베이스": "ko:1",
		"cafe": "fr:1", "cafe\u0301": "fr:1", "lodz": "fr:1", "api": "wide:1", "absent": "",
	} {
		require.Equal(t, want, strings.Join(found(r, query), " "), query)
	}
	require.Empty(t, r.Stored("recall."), "so little is not worth a row")
	for query, refusal := range map[string]error{" ?! ": core.ErrInvalid, filler(0, maxTerms+1): core.ErrLimit} {
		_, err := Search(t.Context(), r.Space, Query{Query: query})
		require.ErrorIs(t, err, refusal)
	}
}

func TestTheAgentFindsAndReadsAnEarlierConversation(t *testing.T) {
	r := open(t)
	r.Say("work", "billing"+filler(0, 300)+" we split the billing refactor into steps"+filler(1, 300))
	r.Say("work", "Then we went home.")
	r.Say("work", `!edit {"path":"src/ledger.go"}`)
	answer := r.Say("new", `!recall {"query":"billing refactor"}`)
	require.Contains(t, answer, `conversation "work"`)
	require.Contains(t, answer, "w299 we split the billing refactor into steps")
	require.NotContains(t, answer, `"new"`)
	require.Less(t, len(answer), 2*snippetBytes)
	require.Contains(t, found(r, "ledger"), "work:6", "a call's arguments are searched")
	require.Contains(t, r.Say("new", `!recall {"conversation":"work","position":1}`), "position 3, user")
	require.Contains(t, r.Say("new", `!recall {"conversation":"nope"}`), "not found")
}

func TestErasingAndPruningLeaveNothingInTheIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := open(t)
		r.Say("private", "zebra"+filler(0, 5000))
		r.Say("kept", "zebra giraffe")
		_, err := r.Conversation("private").Fork(t.Context(), "fork", 0)
		require.NoError(t, err)
		r.Say("fork", "okapi")
		time.Sleep(time.Hour)
		require.Equal(t, []string{"kept:1", "private:1"}, found(r, "zebra"))
		require.Contains(t, r.Stored("recall."), "private")
		require.True(t, indexed(r, "w17"))

		_, err = r.Conversation("private").Erase(t.Context())
		require.NoError(t, err)
		require.NotContains(t, r.Stored("recall."), "private")
		require.False(t, indexed(r, "w17"))
		r.Say("private", "the name is used again")
		require.Equal(t, []string{"kept:1"}, found(r, "zebra"))
		require.Equal(t, []string{"fork:4"}, found(r, "okapi"))

		require.NoError(t, r.Conversation("kept").Reset(t.Context()))
		time.Sleep(time.Hour)
		r.Say("kept", "lemur"+filler(1, 5000))
		require.Len(t, found(r, "giraffe lemur"), 2)
		require.True(t, indexed(r, "giraffe"))
		pruned, err := r.Prune(t.Context(), core.PruneOptions{OlderThan: 90 * time.Minute, History: true})
		require.NoError(t, err)
		require.EqualValues(t, 2, pruned.Entries)
		require.False(t, indexed(r, "giraffe"))
		require.Equal(t, []string{"kept:4"}, found(r, "giraffe lemur"))
	})
}

// indexed reports whether any stored shard, listed in the index or not, has a word.
func indexed(r *exttest.Rig, word string) (has bool) {
	for line := range strings.Lines(r.Stored("recall.shard")) {
		key, _, _ := strings.Cut(strings.TrimPrefix(line, "doc//recall.shard/"), "=")
		shard, err := shardDocs.At(key).Read(r.T.Context(), r.Engine())
		require.NoError(r.T, err)
		eachPosting(shard, func(p posting) { has = has || p.term() == hash(stem([]byte(word))) })
	}
	return has
}

func TestWhatWasReadBeforeAnErasureIsNotStoredAfterIt(t *testing.T) {
	r := open(t)
	r.Say("private", "zebra")
	x := &indexer{space: r.Space, budget: entriesPerSearch, saveAt: firstSave}
	require.NoError(t, x.catchUp(t.Context()))
	require.NotEmpty(t, x.draft.postings)
	_, err := r.Conversation("private").Erase(t.Context())
	require.NoError(t, err)
	require.ErrorIs(t, x.save(t.Context(), 0), errChanged)
	require.False(t, indexed(r, "zebra"))
}

// Messages, erasures, restarts and searches come in a random order. Each message has a word of its
// own, which must be found exactly while its conversation lives.
func TestTheIndexAgreesWithTheHistoryWhateverHappens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, random := open(t), rand.New(rand.NewPCG(1, 2))
		homes, lengths, mostSegments := map[string]string{}, map[string]int{}, 0
		for step := range 300 {
			name := fmt.Sprint("c", random.IntN(12))
			switch roll := random.IntN(100); {
			case roll < 70:
				marker := fmt.Sprint("m", step)
				r.Say(name, marker+filler(step%3, []int{1, 500, 4000}[random.IntN(3)]))
				homes[marker], lengths[name] = fmt.Sprint(name, ":", lengths[name]+1), lengths[name]+2
				require.NoError(t, r.Conversation(name).Reset(t.Context()))
				lengths[name]++
			case roll < 72 && lengths[name] > 0:
				_, err := r.Conversation(name).Erase(t.Context())
				require.NoError(t, err)
				delete(lengths, name)
				for marker, home := range homes {
					if strings.HasPrefix(home, name+":") {
						homes[marker] = ""
					}
				}
			case roll < 76:
				r.Restart()
			case roll < 82:
				time.Sleep(time.Hour)
			default:
				marker := fmt.Sprint("m", random.IntN(step+1))
				require.Equal(t, homes[marker], strings.Join(found(r, marker), " "), "step %d", step)
				ix, err := indexDoc.Read(t.Context(), r.Engine())
				require.NoError(t, err)
				mostSegments = max(mostSegments, len(ix.Segments))
			}
		}
		for marker, home := range homes {
			require.Equal(t, home, strings.Join(found(r, marker), " "))
		}
		require.True(t, 3 <= mostSegments && mostSegments <= 10, mostSegments)
		rows := r.Rows.Load()
		found(r, "w1")
		require.Equal(t, rows, r.Rows.Load(), "with nothing new, a search writes nothing")
	})
}

func TestALargeBacklogIsIndexedOverSeveralSearchesEvenAtOnce(t *testing.T) {
	r := open(t)
	for i := range 200 {
		r.Say(fmt.Sprintf("c%03d", i), fmt.Sprint("common m", i))
	}
	first, err := search(t.Context(), r.Space, Query{Query: "m0 m199"}, 100, nil)
	require.NoError(t, err)
	require.True(t, first.Partial)
	require.Len(t, first.Hits, 1)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			_, err := Search(t.Context(), r.Space, Query{Query: "common"})
			assert.NoError(t, err)
		})
	}
	wg.Wait()
	require.ElementsMatch(t, []string{"c000:1", "c199:1"}, found(r, "m0 m199"))
	ix, err := indexDoc.Read(t.Context(), r.Engine())
	require.NoError(t, err)
	slots := 0
	for _, s := range ix.Segments {
		slots += s.Slots
	}
	require.Equal(t, 400, slots, "each entry is indexed once")
}

func TestOneConversationDoesNotCrowdOutTheRest(t *testing.T) {
	r := open(t)
	r.Say("other", "zebra and much else")
	for range 5 {
		r.Say("loud", "zebra")
	}
	require.Equal(t, []string{"loud:9", "loud:7", "loud:5", "other:1"}, found(r, "zebra"))
}

func TestAKillAtAnyCommitLeavesTheIndexWhole(t *testing.T) {
	exttest.AtEveryCommit(t, func() *exttest.Rig {
		r := open(t)
		r.Say("old", "zebra"+filler(0, 5000))
		found(r, "zebra")
		r.Say("new", "okapi"+filler(1, 5000))
		return r
	}, func(ctx context.Context, r *exttest.Rig) error {
		return r.Once(ctx, "asker", `!recall {"query":"okapi"}`)
	}, func(r *exttest.Rig) {
		requests := r.Model.Requests()
		require.Contains(t, requests[len(requests)-1].Last("tool").Text, `conversation "new"`)
		require.Equal(t, []string{"old:1"}, found(r, "zebra"))
		require.Equal(t, 1, strings.Count(r.Stored("recall.spans"), "\n"))
	})
}
