//go:build unix

package recall

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage/sqlite"
)

// prose is 60 words from a vocabulary of 50,000, as unevenly used as those of a language.
func prose() string {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(rand.Uint64(), 0)), 1.1, 2, 50_000)
	var text strings.Builder
	for range 60 {
		fmt.Fprintf(&text, "w%d ", zipf.Uint64())
	}
	return text.String()
}

// BenchmarkSearch runs on SQLite, with ten messages in each conversation.
func BenchmarkSearch(b *testing.B) {
	for _, conversations := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(conversations*10, "-messages"), func(b *testing.B) {
			s := largeSpace(b, conversations)
			find := func(b *testing.B, query string) {
				results, err := search(b.Context(), s, Query{Query: query}, 1<<30, nil)
				require.NoError(b, err)
				require.NotEmpty(b, results.Hits)
			}
			b.Run("first", func(b *testing.B) {
				defer processorTime(b)()
				for b.Loop() {
					require.NoError(b, s.Engine().Update(b.Context(), func(tx *durable.Tx) error {
						indexDoc.Delete(tx)
						spanDocs.Clear(tx)
						shardDocs.Clear(tx)
						return nil
					}))
					find(b, "w1000")
				}
				require.NoError(b, s.Engine().View(b.Context(), func(tx *durable.Tx) error {
					b.ReportMetric(float64(len(shardDocs.List(tx, durable.Page{}))+len(spanDocs.List(tx, durable.Page{}))+1), "rows")
					return nil
				}))
			})
			for name, query := range map[string]string{"rare": "w1000 w2000 w3000", "common": "w0 w1 w2"} {
				b.Run(name, func(b *testing.B) {
					defer processorTime(b)()
					for b.Loop() {
						find(b, query)
					}
				})
			}
		})
	}
}

func largeSpace(b *testing.B, conversations int) *core.Space {
	const writers = 50
	store, err := sqlite.Open(filepath.Join(b.TempDir(), "space.db"), sqlite.Options{Relaxed: true})
	require.NoError(b, err)
	m := scripted.New(scripted.Func(func(context.Context, scripted.Request) scripted.Step { return scripted.Say(prose()) }))
	m.Forget = true
	s, err := core.Open(b.Context(), core.Config{Store: store, Models: core.OneModel(m), Agent: core.Agent{
		Extensions: []core.Extension{Extension()}, DailyBudget: core.Budget{Turns: -1, Tokens: -1, Seconds: -1},
	}})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.Close()) })
	var wg sync.WaitGroup
	for first := range writers {
		wg.Go(func() {
			for i := first; i < 5*conversations; i += writers {
				_, err := s.Conversation(fmt.Sprint("c", i%conversations)).Ask(b.Context(), prose())
				assert.NoError(b, err)
			}
		})
	}
	wg.Wait()
	return s
}

// processorTime reports a figure that other work on the machine disturbs less than it does the clock.
func processorTime(b *testing.B) (stop func()) {
	now := func() float64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e6
	}
	start := now()
	return func() { b.ReportMetric((now()-start)/float64(b.N), "cpu-ms/op") }
}
