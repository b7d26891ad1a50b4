package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/envtest"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/storage"
)

// TestMain makes the default a fixed set of histories. Flags on the command line still win.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func play(t *testing.T, h History, sabotage Sabotage) (r *Report) {
	synctest.Test(t, func(t *testing.T) { r = Run(t.Context(), h, sabotage) })
	return r
}

func TestEveryHistoryKeepsThePromises(t *testing.T) {
	histories, counts, failed := 0, map[string]int{}, false
	rapid.Check(t, func(rt *rapid.T) {
		h := Histories().Draw(rt, "history")
		r := play(t, h, Sabotage{})
		// While a failure is being shrunk, each history gets several orders of goroutines to fail in.
		for try := 0; failed && len(r.Broken) == 0 && try < 10; try++ {
			r = play(t, h, Sabotage{})
		}
		histories++
		for what, n := range r.Counts {
			counts[what] += n
		}
		if len(r.Broken) > 0 {
			failed = true
			text, _ := json.Marshal(h)
			rt.Logf("%s\n%s\n%v", text, strings.Join(r.Trace, "\n"), r.Broken)
			// The message stays the same while the history shrinks, or rapid takes it for another failure.
			rt.Fatalf("broken: %s", slices.Sorted(maps.Keys(r.Broken))[0])
		}
	})
	t.Logf("%d histories", histories)
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%9d %s", counts[what], what)
	}
	if histories < 1000 || t.Failed() {
		return
	}
	for _, what := range []string{
		"fault: store crash before", "fault: store crash after", "fault: store fails", "fault: store lands and fails",
		"fault: store lands late", "fault: store lands after a claim", "fault: runner reply lost", "fault: runner reply late",
		"fault: runner request doubled", "fault: runner stream cut", "fault: model stream broken", "fault: second owner",
		"fault: wake early", "fault: wake late", "fault: wake doubled", "fault: wake missing", "fault: clock jump",
		"done: abort", "done: answer", "done: erase", "done: fork", "done: signal", "done: export", "done: freeze",
		"entry: compaction", "effect: gated", "effect: steps", "posted to the inbox",
	} {
		assert.Positive(t, counts[what], "no history had %q", what)
	}
}

// unfenced commits under whichever epoch is the latest.
type unfenced struct{ storage.Store }

func (u unfenced) Commit(ctx context.Context, _ storage.Epoch, b *storage.Batch) error {
	head, err := u.Head(ctx)
	if err != nil {
		return err
	}
	return u.Store.Commit(ctx, head.Epoch, b)
}

// lateIntents reports the commit of a reply with calls as done, and makes it only with the next.
type lateIntents struct {
	storage.Store
	kept *storage.Batch
}

func (s *lateIntents) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	if kept := s.kept; kept != nil {
		s.kept = nil
		if err := s.Store.Commit(ctx, epoch, kept); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(b.Puts, func(row storage.Row) bool {
		return strings.HasPrefix(row.Key, "log/") && bytes.Contains(row.Value, []byte(`"calls":`))
	}) {
		s.kept = b
		return nil
	}
	return s.Store.Commit(ctx, epoch, b)
}

func TestTheCheckerCatchesEachSafeguardThatIsTakenOut(t *testing.T) {
	for name, c := range map[string]struct {
		sabotage Sabotage
		breaks   Promise
	}{
		"the fence":                  {Sabotage{Store: func(s storage.Store) storage.Store { return unfenced{s} }}, AppendOnly},
		"the intent commit":          {Sabotage{Store: func(s storage.Store) storage.Store { return &lateIntents{Store: s} }}, StoredFirst},
		"the runner's deduplication": {Sabotage{Forgetful: true}, Once},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range 1000 {
				h := Histories().Example(seed)
				if broken := play(t, h, c.sabotage).Broken[c.breaks]; broken != nil {
					t.Logf("history %d: %s", seed, broken[0])
					require.Empty(t, play(t, h, Sabotage{}).Broken, "the same history with the safeguard")
					return
				}
			}
			t.Fatalf("no history broke the promise that %s", c.breaks)
		})
	}
}

// The simulated runner has no shell, so it gets the files of a virtual workspace to act on.
func TestTheSimulatedRunnerMeetsTheContract(t *testing.T) {
	for _, c := range envtest.Cases() {
		if c.Shell {
			continue
		}
		engine, err := durable.Open(t.Context(), checktest.Memory(t), durable.Options{})
		require.NoError(t, err)
		files := virtual.New(engine)
		info, err := files.Info(t.Context())
		require.NoError(t, err)
		r := newRunner(func(op env.Op, _ env.Args) (result env.Result, _ time.Duration) {
			if op.Kind != env.KindBash {
				// A new id each time leaves all deduplication to the runner.
				op.ID, op.Place = env.ID{Nonce: engine.NewID(), Seq: 1}, info.Place
				var err error
				result, err = files.Do(t.Context(), op, nil)
				assert.NoError(t, err)
			}
			return result, 0
		}, nil)
		client, err := remote.New(remote.Config{URL: runnerURL, Token: "token"})
		require.NoError(t, err)
		assert.NoError(t, c.Check(fetch.WithClient(t.Context(), r), client), c.Name)
		require.NoError(t, engine.Close())
	}
}
