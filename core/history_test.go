package core_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

func summarising(req scripted.Request) bool { return strings.HasPrefix(req.Instructions, "Summarise") }

// claims is a model that takes less than it says it does.
type claims struct {
	*scripted.Model
	window int
}

func (c claims) Info() model.Info { return model.Info{ID: "scripted/model", ContextWindow: c.window} }

// A long run is compacted again and again, with kills while a summary is being written.
func TestCompactionCutsAtTurnBoundariesAndKeepsTheHistory(t *testing.T) {
	var j journal
	var turns, summaries atomic.Int32
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		switch {
		case summarising(req):
			return scripted.Step{Text: fmt.Sprint("summary-", summaries.Add(1)), Delay: 1500 * time.Millisecond}
		case turns.Add(1) > 60:
			return scripted.Say("finished")
		}
		step := scripted.Parallel(call("echo", strings.Repeat("a", 300)), call("echo", strings.Repeat("b", 300)))
		step.Delay = 500 * time.Millisecond
		return step
	}))
	m.ContextWindow = 4000
	withAgent(t, core.Agent{Instructions: "Lead.", Tools: []core.Tool{j.recorder("echo").Safe()}}, m, func(r *rig) {
		id := r.send("the goal")
		for range 10 {
			time.Sleep(4700 * time.Millisecond)
			r.restart()
		}
		assert.Equal(t, "finished", r.answer(id))
		assert.GreaterOrEqual(t, strings.Count(r.kinds(), "compaction"), 3)
		assert.Equal(t, "the goal", r.entries(r.conv)[0].Message.Text)
		quotedEarlier := false
		for _, req := range m.Requests() {
			assert.LessOrEqual(t, req.Tokens(), 4000, "no request overflowed")
			if summarising(req) {
				quotedEarlier = quotedEarlier || strings.Contains(req.Messages[0].Text, "summary-")
			} else {
				assert.True(t, req.Instructions == "Lead." && req.Offers("echo"))
			}
		}
		assert.True(t, quotedEarlier, "a later summary builds on the one before")
		assert.Contains(t, r.lastRequest().Messages[0].Text, "summary-")
	})
}

// One message or result is larger than the whole context window.
func TestOversizedInputCannotWedgeAConversation(t *testing.T) {
	huge := tool("huge", func(context.Context, *core.Call) (string, error) { return strings.Repeat("日本", 100_000), nil })
	m := scripted.New(scripted.Call("huge", "{}"), scripted.Say("seen"), scripted.Say("small"))
	m.ContextWindow = 2000
	withAgent(t, agentWith(huge), m, func(r *rig) {
		_, err := r.conv.Send(r.ctx, core.Input{Text: strings.Repeat("x", 50_000)})
		assert.ErrorIs(t, err, core.ErrLimit)
		assert.Equal(t, "seen", r.ask("go"))
		result := r.results()[0]
		assert.Less(t, len(result), 2100)
		assert.Regexp(t, `^(日本)+日?\n\[… 598002 bytes left out …\]\n本?(日本)+$`, result)
		assert.Equal(t, "small", r.ask("next"))
	})
}

// The provider reports an overflow that we did not foresee, and the summary may fail too.
func TestAnOverflowGetsOneCompactionAndOneRetry(t *testing.T) {
	overflow := scripted.Fail(model.Overflow, "too long")
	for name, c := range map[string]struct {
		summary, reply scripted.Step
		failure        string
		requests       int
	}{
		"it recovers":        {scripted.Say("short"), scripted.Say("ok"), "", 3},
		"the summary fails":  {scripted.Fail(model.Fatal, "no credit"), scripted.Say("ok"), "compacting it failed: no credit", 2},
		"it overflows again": {scripted.Say("short"), overflow, "too large for the model: too long", 3},
	} {
		t.Run(name, func(t *testing.T) {
			healed := false
			m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
				switch {
				case healed:
					return scripted.Say("fine")
				case summarising(req):
					return c.summary
				}
				return c.reply
			}))
			m.ContextWindow = 5000
			withConfig(t, core.Config{Models: core.OneModel(claims{m, 128_000})}, m, func(r *rig) {
				id := r.send(strings.Repeat("long ", 40_000))
				if c.failure == "" {
					assert.Equal(t, "ok", r.answer(id))
				} else {
					assert.Contains(t, r.failure(id, core.Failed), c.failure)
				}
				assert.Equal(t, c.requests, m.Count())
				assert.Len(t, r.entries(r.conv)[0].Message.Text, 200_000)
				healed = true
				r.restart()
				assert.Equal(t, "fine", r.ask("small"))
			})
		})
	}
}

// A conversation with a very long history is opened again after it was compacted.
func TestOpeningReadsOnlyTheActiveContext(t *testing.T) {
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step { return scripted.Say("ok") }))
	withAgent(t, core.Agent{}, m, func(r *rig) {
		for range 300 {
			r.ask("filler")
		}
		for range 8 {
			require.NoError(t, r.conv.Compact(r.ctx, "names"))
		}
		assert.Contains(t, r.lastRequest().Instructions, "names")
		counting := &countingStore{Store: r.data.Reopen()}
		require.NoError(t, r.space.Close())
		r.cfg.Store = counting
		var err error
		r.space, err = core.Open(r.ctx, r.cfg)
		require.NoError(t, err)
		r.conv = r.space.Conversation("main")
		r.ask("one more")
		assert.Less(t, counting.rows.Load(), int64(30))
		assert.Greater(t, len(r.entries(r.conv)), 600)
	})
}

type countingStore struct {
	storage.Store
	rows atomic.Int64
}

func (s *countingStore) Scan(ctx context.Context, q storage.Scan) ([]storage.Row, bool, error) {
	rows, more, err := s.Store.Scan(ctx, q)
	s.rows.Add(int64(len(rows)))
	return rows, more, err
}

func TestResetAndHandoff(t *testing.T) {
	handoff := core.NewTool("handoff", "", func(_ context.Context, _ *core.Call, in say) (core.Result, error) {
		return core.Result{Text: "ok", Handoff: in.Text}, nil
	})
	withAgent(t, agentWith(handoff), scripted.New(), func(r *rig) {
		r.ask("one")
		require.NoError(t, r.conv.Reset(r.ctx))
		r.restart()
		r.ask("two")
		assert.Equal(t, []string{"two"}, texts(r.lastRequest().Messages))
		require.NoError(t, r.conv.Handoff(r.ctx, "a note"))
		r.restart()
		r.ask("three")
		assert.Equal(t, []string{"a note", "three"}, texts(r.lastRequest().Messages))
		r.ask(scripted.Script(call("handoff", "carry on")))
		assert.Equal(t, []string{"carry on"}, texts(r.lastRequest().Messages))
		assert.Equal(t, "one", r.entries(r.conv)[0].Message.Text)
	})
}

// A fork is made at each entry in turn, also between a call and its result and before a reset.
func TestAForkFromAnyEntryContinues(t *testing.T) {
	var j journal
	kept, local := durable.NewDocument[int]("test.kept", 1), durable.NewDocument[int]("test.local", 1).Local()
	withAgent(t, agentWith(j.recorder("echo")), scripted.New(), func(r *rig) {
		r.ask(scripted.Script(scripted.Parallel(call("echo", "unique-a"), call("echo", "b"))))
		require.NoError(t, r.conv.Reset(r.ctx))
		r.ask("after")
		require.NoError(t, r.conv.Update(r.ctx, func(tx *durable.Tx) error { kept.Set(tx, 1); local.Set(tx, 1); return nil }))
		copies := strings.Count(r.dump(), `"text":"unique-a"}}`)
		for at, messages := range []int{1: 2, 2: 5, 3: 5, 4: 5, 5: 6, 6: 1, 7: 2, 8: 3} {
			if at == 0 {
				continue
			}
			_, err := r.conv.Fork(r.ctx, fmt.Sprint("fork", at), int64(at))
			require.NoError(t, err)
			r.restart()
			fork := r.space.Conversation(fmt.Sprint("fork", at))
			_, err = fork.Ask(r.ctx, "next")
			require.NoError(t, err)
			assert.Len(t, r.lastRequest().Messages, messages, "at %d", at)
			assert.Equal(t, r.entries(r.conv)[:at], r.entries(fork)[:at])
			for doc, want := range map[*durable.Document[int]]int{&kept: 1, &local: 0} {
				n, err := doc.Read(r.ctx, fork)
				require.NoError(t, err)
				assert.Equal(t, want, n)
			}
		}
		assert.Equal(t, copies, strings.Count(r.dump(), `"text":"unique-a"}}`), "no history was copied")
		_, err := r.conv.Fork(r.ctx, "fork1", 0)
		assert.ErrorIs(t, err, core.ErrConflict)
		_, err = r.conv.Fork(r.ctx, "far", 99)
		assert.ErrorIs(t, err, core.ErrNotFound)
	})
}

// A conversation with forks, a subagent, a queue and a pending approval is deleted, with a kill in the middle.
func TestDeletingRemovesAllTextThatNoForkInherits(t *testing.T) {
	var j journal
	notes := durable.NewDocument[string]("test.notes", 1).Local()
	agent := core.Agent{Tools: []core.Tool{helper, j.recorder("pay")}, Approvals: askAll, Tasks: []durable.Definition{napTask}}
	withAgent(t, agent, scripted.New(), func(r *rig) {
		r.ask("inherited")
		fork, err := r.conv.Fork(r.ctx, "fork", 0)
		require.NoError(t, err)
		_, err = fork.Fork(r.ctx, "grandfork", 1)
		require.NoError(t, err)
		id := r.send(scripted.Script(delegate(scripted.Script(call("pay", "SECRET")), false)))
		r.send("queued SECRET")
		require.NoError(t, r.conv.Update(r.ctx, func(tx *durable.Tx) error {
			notes.Set(tx, "SECRET")
			napTask.CreateWith(tx, "SECRET", durable.CreateOptions{Background: true})
			return nil
		}))
		synctest.Wait()
		r.store.SetPlan(storagetest.Nth("Commit", r.store.Count("Commit")+2, storagetest.CrashBefore))
		go func() { _, _ = r.conv.Erase(r.ctx) }()
		r.restart()
		assert.NotContains(t, r.dump(), "SECRET")
		assert.Equal(t, storage.Never, r.wake())
		_, err = r.space.Submission(id).Info(r.ctx)
		assert.ErrorIs(t, err, core.ErrNotFound)

		r.ask("the name is free")
		assert.Equal(t, "user assistant", r.kinds())
		fork = r.space.Conversation("fork")
		_, err = fork.Ask(r.ctx, "still here")
		require.NoError(t, err)
		assert.Equal(t, "inherited", r.lastRequest().Messages[0].Text)
		_, err = fork.Fork(r.ctx, "late", 0)
		require.NoError(t, err)
		erased, err := fork.Erase(r.ctx)
		require.NoError(t, err)
		assert.Equal(t, []string{"late"}, erased.KeptBy)
		for _, name := range []string{"late", "grandfork", "main"} {
			_, err = r.space.Conversation(name).Erase(r.ctx)
			require.NoError(t, err)
		}
		assert.NotRegexp(t, `log/|core\.(fork|remains|conversation|submission|subagent)|inherited`, r.dump())
	})
}

// Finished work is pruned by age, and then old history too.
func TestPruning(t *testing.T) {
	withAgent(t, agentWith(helper), scripted.New(), func(r *rig) {
		r.ask(scripted.Script(delegate("subagent's words", false)))
		_, err := r.space.Conversation("stale").Ask(r.ctx, "stale words")
		require.NoError(t, err)
		require.NoError(t, r.conv.Handoff(r.ctx, "note"))
		time.Sleep(48 * time.Hour)
		recent := r.send("recent")
		prune := func(opts core.PruneOptions) core.Pruned {
			synctest.Wait()
			opts.OlderThan = 24 * time.Hour
			pruned, err := r.space.Prune(r.ctx, opts)
			require.NoError(t, err)
			r.restart()
			return pruned
		}
		before := r.dump()
		assert.Equal(t, core.Pruned{Submissions: 3, Conversations: 1}, prune(core.PruneOptions{DryRun: true}))
		assert.Equal(t, before, r.dump())
		assert.Equal(t, core.Pruned{Submissions: 3, Conversations: 1}, prune(core.PruneOptions{}))
		assert.Contains(t, r.dump(), "stale words", "what a user wrote stays")
		assert.Equal(t, core.Pruned{Conversations: 1, Entries: 4}, prune(core.PruneOptions{History: true}))
		assert.NotContains(t, r.dump(), "words")
		assert.Equal(t, "reset user assistant", r.kinds())
		r.answer(recent)
		r.ask("more")
		assert.Equal(t, "note", r.lastRequest().Messages[0].Text)
		for u, err := range r.conv.Watch(r.ctx, core.WatchOptions{After: r.info().ID + ".1"}) {
			require.NoError(t, err)
			assert.True(t, u.Reset, "a cursor that is too old gets a fresh start")
			break
		}
	})
}

// One watcher stays, one reconnects after every update, and one stops reading.
func TestWatchersEndWithTheSameHistory(t *testing.T) {
	printing := tool("print", func(_ context.Context, call *core.Call) (string, error) {
		call.Print(strings.Repeat("é", 50_000))
		time.Sleep(time.Second)
		return "printed", nil
	})
	m := scripted.New(scripted.Call("print", "{}"), scripted.Step{Text: "one two three", Delay: time.Second})
	withAgent(t, agentWith(printing), m, func(r *rig) {
		ctx, cancel := context.WithCancel(r.ctx)
		defer cancel()
		var steady, flaky []core.Entry
		var partials []string
		var output core.LiveCall
		noErrorYet := func(err error) { assert.True(t, err == nil || ctx.Err() != nil, "a watch failed: %v", err) }
		go func() {
			for u, err := range r.conv.Watch(ctx, core.WatchOptions{}) {
				noErrorYet(err)
				if steady = append(steady, u.Entries...); u.Live.Text != "" && (partials == nil || partials[len(partials)-1] != u.Live.Text) {
					partials = append(partials, u.Live.Text)
				} else if len(u.Live.Calls) > 0 {
					output = u.Live.Calls[0]
				}
			}
		}()
		go func() {
			for cursor := ""; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
				for u, err := range r.conv.Watch(ctx, core.WatchOptions{After: cursor}) {
					noErrorYet(err)
					flaky, cursor = append(flaky, u.Entries...), u.Cursor
					break
				}
			}
		}()
		go func() {
			for _, err := range r.conv.Watch(ctx, core.WatchOptions{}) {
				noErrorYet(err)
				<-ctx.Done()
			}
		}()
		synctest.Wait()
		r.ask("go")
		time.Sleep(time.Second)
		cancel()
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, r.entries(r.conv), steady)
		assert.Equal(t, steady, flaky)
		assert.Equal(t, []string{"one ", "one two ", "one two three"}, partials)
		assert.Equal(t, []int{16 << 10, 100_000}, []int{len(output.Output), int(output.Offset) + len(output.Output)})
	})
}

func TestEntriesPage(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		for range 5 {
			r.ask("x")
		}
		for page, want := range map[core.EntryPage]string{
			{Limit: 2}: "[1,2]", {After: 8}: "[9,10]", {After: 10}: "null", {Latest: true, Limit: 3}: "[8,9,10]",
			{Before: 4, Latest: true, Limit: 2}: "[2,3]", {After: 2, Before: 5}: "[3,4]", {Before: 1}: "null",
		} {
			entries, err := r.conv.Entries(r.ctx, page)
			require.NoError(t, err)
			var positions []int64
			for _, e := range entries {
				positions = append(positions, e.Position)
			}
			got, _ := json.Marshal(positions)
			assert.Equal(t, want, string(got), "%+v", page)
		}
	})
}
