package core_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
)

func TestAForkOfAnyDepthAddsTheSameRows(t *testing.T) {
	withAgent(t, core.Agent{}, scripted.New(), func(r *rig) {
		r.ask("first")
		const depth = 40
		fork := r.conv
		for i := range depth {
			var err error
			fork, err = fork.Fork(r.ctx, fmt.Sprint("fork", i), 0)
			require.NoError(t, err)
		}
		assert.Equal(t, depth, strings.Count(r.dump(), "core.fork/"))
		erased, err := r.conv.Erase(r.ctx)
		require.NoError(t, err)
		assert.Len(t, erased.KeptBy, depth)
	})
}

func TestPrunedEntriesGoWithTheLastForkThatHoldsThem(t *testing.T) {
	withAgent(t, core.Agent{}, scripted.New(), func(r *rig) {
		texts := []string{"FIRST", "SECOND"}
		for i, text := range texts {
			r.ask(text)
			_, err := r.conv.Fork(r.ctx, fmt.Sprint("fork", i), 0)
			require.NoError(t, err)
		}
		require.NoError(t, r.conv.Reset(r.ctx))
		time.Sleep(time.Hour)
		for _, name := range []string{"main", "fork0", "fork1"} {
			_, err := r.space.Conversation(name).Ask(r.ctx, "still in use")
			require.NoError(t, err)
		}
		_, err := r.space.Prune(r.ctx, core.PruneOptions{OlderThan: time.Minute, History: true})
		require.NoError(t, err)
		for i, text := range slices.Backward(texts) {
			require.Contains(t, r.dump(), text)
			_, err := r.space.Conversation(fmt.Sprint("fork", i)).Erase(r.ctx)
			require.NoError(t, err)
			require.NotContains(t, r.dump(), text)
			r.checkStore()
		}
		assert.NotContains(t, r.dump(), "core.pruned")
	})
}

// The oracle is what each conversation shows: a text stays exactly as long as one has inherited it.
func TestRandomForksAndErasuresKeepWhatIsInheritedAndNoMore(t *testing.T) {
	for seed := range uint64(40) {
		withAgent(t, core.Agent{}, scripted.New(), func(r *rig) {
			random := rand.New(rand.NewPCG(seed, 1))
			has := map[string]map[string]bool{} // for a living conversation, the authors of its entries
			shown := map[string][]string{}      // and the texts that it had when last seen
			var said []string
			say := func(name string) {
				said = append(said, fmt.Sprintf("(text %d)", len(said)))
				_, err := r.space.Conversation(name).Ask(r.ctx, said[len(said)-1])
				require.NoError(t, err)
			}
			author := map[string][]string{} // by conversation and position
			note := func(name string) {
				entries := r.entries(r.space.Conversation(name))
				for int64(len(author[name])) < entries[len(entries)-1].Position {
					author[name] = append(author[name], name)
				}
				for _, e := range entries {
					has[name][author[name][e.Position-1]] = true
					if e.Kind == core.KindUser {
						shown[name] = append(shown[name], e.Message.Text)
					}
				}
			}
			has["root"] = map[string]bool{}
			say("root")
			note("root")
			pruned := false
			for step := 0; len(has) > 0; step++ {
				name := slices.Sorted(maps.Keys(has))[len(has)-1-random.IntN(1+random.IntN(len(has)))]
				conv := r.space.Conversation(name)
				switch action := random.IntN(10); {
				case step > 25 || action < 2 && step > 5:
					delete(has, name)
					delete(shown, name)
					var heirs []string
					for other, authors := range has {
						if authors[name] {
							heirs = append(heirs, other)
						}
					}
					erased, err := conv.Erase(r.ctx)
					require.NoError(t, err)
					require.ElementsMatch(t, heirs, erased.KeptBy, "seed %d", seed)
					r.checkStore()
					dump, kept := r.dump(), slices.Concat(slices.Collect(maps.Values(shown))...)
					for _, text := range said {
						if !pruned {
							require.Equal(t, slices.Contains(kept, text), strings.Contains(dump, text), "seed %d: %s", seed, text)
						}
					}
					require.NotContains(t, dump, `"`+name+`"`)
					gone := map[string]bool{}
					for _, authors := range has {
						maps.Copy(gone, authors)
					}
					require.Equal(t, len(gone)-len(has), strings.Count(dump, "core.remains/"), "seed %d", seed)
				case action == 2 && seed%2 == 1: // later forks of this one inherit nothing from its ancestors
					require.NoError(t, conv.Reset(r.ctx))
					time.Sleep(time.Hour)
					for other := range has {
						say(other)
					}
					_, err := r.space.Prune(r.ctx, core.PruneOptions{OlderThan: time.Minute, History: true})
					require.NoError(t, err)
					pruned = true
					for other := range has {
						note(other)
					}
				default:
					entries := r.entries(conv)
					fork, at := fmt.Sprint("x", 100+step), entries[len(entries)-1-random.IntN(1+random.IntN(len(entries)))].Position
					if _, err := conv.Fork(r.ctx, fork, at); err != nil {
						require.ErrorContains(t, err, "pruned")
						continue
					}
					has[fork], author[fork] = map[string]bool{}, slices.Clone(author[name][:at])
					say(fork)
					note(fork)
				}
			}
			assert.NotRegexp(t, `log/|core\.(fork|remains)`, r.dump(), "seed %d", seed)
		})
	}
}
