package core_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
	"github.com/perdure/perdure/tools"
)

var internals = durable.Internals(friend.Key{})

// elsewhere opens an empty space with the same agent. The caller closes it.
func (r *rig) elsewhere() *rig {
	other := &rig{T: r.T, ctx: r.ctx, cfg: r.cfg, model: r.model, data: memory.New()}
	other.open()
	return other
}

func (r *rig) leave() {
	r.checkStore()
	_ = r.space.Close()
}

func (r *rig) archive() *bytes.Buffer {
	r.Helper()
	synctest.Wait()
	var b bytes.Buffer
	require.NoError(r.T, r.space.Export(r.ctx, &b))
	return &b
}

func (r *rig) copied() *rig {
	r.Helper()
	other := r.elsewhere()
	require.NoError(r.T, other.space.Import(r.ctx, r.archive()))
	return other
}

func (r *rig) resume(want int) {
	r.Helper()
	n, err := r.space.Resume(r.ctx)
	require.NoError(r.T, err)
	assert.Equal(r.T, want, n)
}

// obedient calls the tool that a message names, and answers with the result or else the message.
func obedient() *scripted.Model {
	return scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		last := req.Messages[len(req.Messages)-1]
		if name, args, ok := strings.Cut(last.Text, " {"); ok && last.Role == model.User {
			return scripted.Call(name, "{"+args)
		}
		return scripted.Say("re: " + last.Text)
	}))
}

// A conversation is exported while a call waits for approval and a message waits behind it. The
// copy must have the history, the question, the queue and the request ids, and start nothing unasked.
func TestACopyCarriesHistoryQueueApprovalAndRequestIDs(t *testing.T) {
	var effects journal
	pay := effects.recorder("pay")
	pay.Ask = true
	withAgent(t, agentWith(pay), obedient(), func(r *rig) {
		old := r.submit(core.Input{Text: "hello", RequestID: "one"})
		paying, behind := r.send(`pay {"text":"rent"}`), r.send("thanks")
		c := r.copied()
		defer c.leave()
		c.restart()
		assert.Equal(t, r.entries(r.conv), c.entries(c.conv))
		assert.Equal(t, old, c.submit(core.Input{Text: "again", RequestID: "one"}))
		assert.Equal(t, "re: hello", c.answer(old))
		assert.Equal(t, core.Queued, c.state(behind).Status)
		state := c.state(paying)
		assert.Equal(t, core.ReasonPaused, state.Reason)
		require.Len(t, state.Questions, 1)

		require.NoError(t, c.space.Answer(c.ctx, state.Questions[0].ID, core.Answer{Approve: true}))
		assert.Equal(t, "re: thanks", c.answer(behind))
		assert.Equal(t, []string{"rent"}, effects.all())
		assert.Equal(t, core.Waiting, r.state(paying).Status, "the original is untouched")
	})
}

func TestACopyIsPausedUntilResumedAndIdleConversationsWork(t *testing.T) {
	nap := tool("nap", func(ctx context.Context, c *core.Call) (string, error) { return "rested", c.Sleep(ctx, time.Hour) })
	agent := agentWith(nap, hanging)
	agent.MaxRuns = 1
	withAgent(t, agent, obedient(), func(r *rig) {
		napping := r.send("nap {}")
		synctest.Wait()
		hung, err := r.space.Conversation("hung").Send(r.ctx, core.Input{Text: "hang {}"})
		require.NoError(t, err)
		inLine, err := r.space.Conversation("third").Send(r.ctx, core.Input{Text: "later"})
		require.NoError(t, err)
		c := r.copied()
		defer c.leave()
		assert.Equal(t, storage.Never, c.wake())
		answer, err := c.space.Conversation("new").Ask(c.ctx, "hi")
		require.NoError(t, err)
		assert.Equal(t, "re: hi", answer)
		time.Sleep(2 * time.Hour)
		for _, id := range []string{napping, hung.ID, inLine.ID} {
			assert.Equal(t, core.ReasonPaused, c.state(id).Reason)
		}

		c.resume(3)
		assert.Equal(t, "re: rested", c.answer(napping))
		assert.Contains(t, c.answer(hung.ID), "outcome is unknown", "the original may have run it")
		assert.Equal(t, "re: later", c.answer(inLine.ID))
		c.resume(0)
	})
}

func TestPausedWorkCanBeAbortedAndErased(t *testing.T) {
	withAgent(t, agentWith(hanging), obedient(), func(r *rig) {
		id := r.send("hang {}")
		aborted, erased := r.copied(), r.copied()
		defer aborted.leave()
		defer erased.leave()
		require.NoError(t, aborted.conv.Abort(r.ctx))
		aborted.failure(id, core.Cancelled)
		assert.Equal(t, "re: next", aborted.ask("next"))
		_, err := erased.conv.Erase(r.ctx)
		require.NoError(t, err)
		assert.NotContains(t, erased.dump(), "hang")
	})
}

// spy notes the operations that reach an environment.
type spy struct {
	env.Env
	ops *[]env.Op
}

func (s spy) Do(ctx context.Context, op env.Op, output func(string)) (env.Result, error) {
	*s.ops = append(*s.ops, op)
	return s.Env.Do(ctx, op, output)
}

func TestACopyHasTheVirtualFilesUnderANewWorkspaceIDAndAMoveKeepsTheID(t *testing.T) {
	var ops []env.Op
	cfg := core.Config{
		Agent: core.Agent{Extensions: []core.Extension{tools.Coding()}},
		Env:   func(e *durable.Engine) env.Env { return spy{virtual.New(e), &ops} },
	}
	withConfig(t, cfg, obedient(), func(r *rig) {
		r.ask(`write {"path":"a.txt","content":"kept"}`)
		c, moved := r.copied(), r.elsewhere()
		defer c.leave()
		defer moved.leave()
		assert.Contains(t, c.ask(`read {"path":"a.txt"}`), "kept")

		m, err := internals.Freeze(r.ctx, r.space.Engine(), "there")
		require.NoError(t, err)
		m, err = internals.Stage(r.ctx, moved.space.Engine(), m.ID, r.archive())
		require.NoError(t, err)
		_, err = internals.Activate(r.ctx, moved.space.Engine(), m.ID, m.Receipt)
		require.NoError(t, err)
		assert.Contains(t, moved.ask(`read {"path":"a.txt"}`), "kept")
		require.Len(t, ops, 3)
		assert.NotEqual(t, ops[0].Workspace, ops[1].Workspace)
		assert.Equal(t, ops[0].Workspace, ops[2].Workspace)
	})
}

// An archive is cut off or has a byte changed, anywhere. It must be refused whole.
func TestACutOrDamagedArchiveIsRefusedWhole(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		r.ask("hello")
		whole := r.archive().Bytes()
		c := r.elsewhere()
		defer c.leave()
		for i := range whole {
			err := c.space.Import(c.ctx, bytes.NewReader(whole[:i]))
			require.ErrorIs(t, err, durable.ErrBadArchive)
			require.ErrorContains(t, err, "cut off")
			changed := bytes.Clone(whole)
			changed[i] ^= 1
			require.ErrorIs(t, c.space.Import(c.ctx, bytes.NewReader(changed)), durable.ErrBadArchive, "byte %d", i)
			require.Empty(t, c.dump())
		}
		assert.ErrorContains(t, c.space.Import(c.ctx, strings.NewReader(string(whole)+"x")), "follows its last line")
		assert.ErrorContains(t, c.space.Import(c.ctx, strings.NewReader(strings.ReplaceAll(string(whole), "\n", "\r\n"))), "line ends")
		assert.ErrorIs(t, c.space.Import(c.ctx, strings.NewReader("perdure-archive 2\n")), storage.ErrNewerFormat)
		assert.Equal(t, storage.Never, c.wake())
		assert.Equal(t, "re: usable", c.ask("usable"))
		before := c.dump()
		require.ErrorIs(t, c.space.Import(c.ctx, bytes.NewReader(whole)), durable.ErrNotEmpty)
		assert.Equal(t, before, c.dump())
	})
}

var blob = durable.NewDocument[string]("test.blob", 1)

// bulky stores enough for several commits of an import, with one value that is split.
func (r *rig) bulky() {
	require.NoError(r.T, r.conv.Update(r.ctx, func(tx *durable.Tx) error {
		blob.At("a").Set(tx, strings.Repeat("é", storage.MaxValue*3/4))
		blob.At("b").Set(tx, strings.Repeat("b", storage.MaxValue/2))
		return nil
	}))
}

func TestAnImportThatFailsAtAnyCommitLeavesAllOrNothing(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		r.bulky()
		id := r.send("hello")
		whole := r.archive().Bytes()
		for _, fault := range []storagetest.Fault{storagetest.CrashBefore, storagetest.CrashAfter, storagetest.FailAfter, storagetest.LandAfterClaim} {
			for n, hit := 1, true; hit; n++ {
				c := r.elsewhere()
				c.store.SetPlan(storagetest.Nth("Commit", n, fault))
				err := c.space.Import(c.ctx, bytes.NewReader(whole))
				hit = c.store.Count("Commit") >= n
				c.restart()
				if c.dump() == "" {
					require.Error(t, err)
					require.NoError(t, c.space.Import(c.ctx, bytes.NewReader(whole)))
				}
				assert.Equal(t, "re: hello", c.answer(id))
				assert.True(t, bytes.Equal(whole, c.archive().Bytes()))
				c.leave()
			}
		}
	})
}

func TestExportHoldsCommitsBackButNotForAStalledReader(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		r.bulky()
		reader, writer := io.Pipe()
		exported := make(chan error, 1)
		go func() { exported <- r.space.Export(r.ctx, writer) }()
		assert.Equal(t, core.Idle, r.info().Status, "reading goes on")
		began := time.Now()
		assert.Equal(t, "re: hi", r.ask("hi"))
		assert.Equal(t, 30*time.Second, time.Since(began))
		go func() { _ = writer.CloseWithError(<-exported) }()
		late, err := io.ReadAll(reader)
		require.ErrorContains(t, err, "stalled")
		c := r.elsewhere()
		defer c.leave()
		assert.ErrorIs(t, c.space.Import(c.ctx, bytes.NewReader(late)), durable.ErrBadArchive)
	})
}

func TestAStalledImportIsInvisibleAndGivesTheSpaceBack(t *testing.T) {
	withAgent(t, core.Agent{}, parrot(), func(r *rig) {
		r.bulky()
		whole := r.archive().Bytes()
		c := r.elsewhere()
		defer c.leave()
		reader, writer := io.Pipe()
		imported := make(chan error, 1)
		go func() { imported <- c.space.Import(c.ctx, reader) }()
		_, err := writer.Write(whole[:len(whole)-10])
		require.NoError(t, err)
		require.Contains(t, c.dump(), "core.conversation")
		_, err = c.conv.Info(c.ctx)
		require.ErrorIs(t, err, durable.ErrMoving)
		_, err = c.conv.Send(c.ctx, core.Input{Text: "too early"})
		require.ErrorIs(t, err, durable.ErrMoving)

		time.Sleep(time.Minute)
		assert.Empty(t, c.dump())
		assert.Equal(t, "re: mine", c.ask("mine"))
		_, err = writer.Write(whole[len(whole)-10:])
		require.NoError(t, err)
		require.NoError(t, writer.Close())
		require.Error(t, <-imported)
		assert.Equal(t, "user assistant", c.kinds())
	})
}

func TestTheInboxComesAlongAndIsPausedInACopy(t *testing.T) {
	withConfig(t, core.Config{Engine: durable.Options{Shared: true}}, parrot(), func(r *rig) {
		r.ask("first")
		visitor := &rig{T: t, ctx: r.ctx, cfg: r.cfg, data: r.data}
		visitor.open()
		defer visitor.leave()
		id := visitor.send("posted")
		require.Contains(t, r.archive().String(), "\ninbox/")
		c := r.copied()
		defer c.leave()
		assert.Equal(t, core.ReasonPaused, c.state(id).Reason)
		c.resume(1)
		assert.Equal(t, "re: posted", c.answer(id))

		// A move takes it too, and refuses the next.
		m, err := internals.Freeze(r.ctx, r.space.Engine(), "there")
		require.NoError(t, err)
		_, err = visitor.conv.Send(r.ctx, core.Input{Text: "late"})
		require.ErrorIs(t, err, durable.ErrMoving)
		require.NoError(t, r.space.Engine().Wake(r.ctx))
		assert.Equal(t, storage.Held, r.wake())
		moved := r.elsewhere()
		defer moved.leave()
		m, err = internals.Stage(r.ctx, moved.space.Engine(), m.ID, r.archive())
		require.NoError(t, err)
		assert.Equal(t, storage.Held, moved.wake())
		_, err = internals.Activate(r.ctx, moved.space.Engine(), m.ID, m.Receipt)
		require.NoError(t, err)
		assert.Equal(t, "re: posted", moved.answer(id))
		assert.NotContains(t, moved.dump(), "inbox")
	})
}

func TestAPassiveEngineRunsNothing(t *testing.T) {
	withAgent(t, core.Agent{}, scripted.New(scripted.Hang()), func(r *rig) {
		r.send("hello")
		before := r.archive().String()
		r.cfg.Engine.Passive = true
		r.restart()
		assert.Zero(t, r.store.Count("Claim"))
		assert.Equal(t, before, r.archive().String())
		require.NoError(t, r.space.Engine().Idle(r.ctx))
		assert.Equal(t, 1, r.model.Count())
		assert.Zero(t, r.store.Count("Commit"))
	})
}

func TestARetiredSpaceForgetsItsContextsWhenAnOlderCopyIsLoaded(t *testing.T) {
	withAgent(t, agentWith(hanging), obedient(), func(r *rig) {
		r.ask("first")
		older := r.archive()
		r.send("hang {}")
		synctest.Wait()
		m, err := internals.Freeze(r.ctx, r.space.Engine(), "there")
		require.NoError(t, err)
		_, err = internals.Retire(r.ctx, r.space.Engine(), m.ID, "receipt")
		require.NoError(t, err)
		require.NoError(t, r.space.Import(r.ctx, older))
		r.ask("second")
		assert.Equal(t, []string{"first", "re: first", "second"}, texts(r.lastRequest().Messages))
	})
}
