//go:build unix

package scale

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

var internals = durable.Internals(friend.Key{})

// unread hides the history from a scripted model, which would decode all of it for each request.
type unread struct{ model.Model }

func (m unread) Stream(ctx context.Context, req *model.Request, emit func(model.Delta)) (*model.Reply, error) {
	brief := *req
	brief.History = &model.History{}
	brief.History.Add(model.Message{Role: model.User, Text: "go on"})
	return m.Model.Stream(ctx, &brief, emit)
}

// fill adds n messages to a conversation in their stored form, which is quicker than n runs.
func (r *rig) fill(conversation *core.Conversation, n int) {
	const atOnce = 5000
	const entry = `{"position":%d,"kind":%q,"time":1767268800000,"tokens":12,"message":{"role":%[2]q,"text":"This is message %[1]d of a long talk."}}`
	for ; n > 0; n -= atOnce {
		require.NoError(r, conversation.Update(r.ctx, func(tx *durable.Tx) error {
			for i := range min(n, atOnce) {
				internals.AppendLog(tx, func(position int64) []byte {
					return fmt.Appendf(nil, entry, position, [...]string{core.KindUser, core.KindAssistant}[i%2])
				})

			}
			return nil
		}))
	}
}

func (r *rig) requireEntries(conversation *core.Conversation, least int) {
	count := 0
	for _, err := range conversation.All(r.ctx, 0) {
		require.NoError(r, err)
		count++
	}
	require.GreaterOrEqual(r, count, least)
}

// This job is the same at every size: open, answer, and watch from a cursor near the end.
var reopen = workload{"answer-after-compacted-entries", 100_000, func(r *rig, n int) func() {
	const latest = 200
	r.open()
	r.fill(r.conversation(0), n-latest)
	require.NoError(r, r.conversation(0).Reset(r.ctx))
	r.fill(r.conversation(0), latest)
	require.NoError(r, r.conversation(0).Compact(r.ctx, ""))
	info, err := r.conversation(0).Info(r.ctx)
	require.NoError(r, err)
	r.close()
	return func() {
		r.open()
		r.wait(r.send(0))
		for u, err := range r.conversation(0).Watch(r.ctx, core.WatchOptions{After: info.Cursor(info.LastEntry)}) {
			require.NoError(r, err)
			require.Len(r, u.Entries, 2)
			break
		}
	}
}}

var compaction = workload{"compact-messages", 5000, func(r *rig, n int) func() {
	r.open()
	r.fill(r.conversation(0), n)
	return func() { require.NoError(r, r.conversation(0).Compact(r.ctx, "")) }
}}

var replay = workload{"watch-entries-from-the-start", 5000, func(r *rig, n int) func() {
	r.open()
	r.fill(r.conversation(0), n)
	return func() {
		seen := 0
		for u, err := range r.conversation(0).Watch(r.ctx, core.WatchOptions{}) {
			require.NoError(r, err)
			if seen += len(u.Entries); !u.More {
				break
			}
		}
		require.Equal(r, n, seen)
	}
}}

func forks(name string, usual int, source func(i int) int) workload {
	return workload{name, usual, func(r *rig, n int) func() {
		r.openWith(unread{scripted.New(scripted.Say("done"))})
		r.fill(r.conversation(0), 20)
		return func() {
			for i := range n {
				_, err := r.conversation(source(i)).Fork(r.ctx, r.conversation(i+1).Name(), 0)
				require.NoError(r, err)
			}
			r.wait(r.send(n))
		}
	}}
}

var manyForks, deepForks = forks("forks-of-one", 200, func(int) int { return 0 }), forks("forks-of-forks", 25, func(i int) int { return i })

var prune = workload{"prune-conversations", 300, func(r *rig, n int) func() {
	r.open()
	each(n, func(i int) {
		_, err := r.conversation(i).Ask(r.ctx, strings.Repeat("some words ", 200))
		assert.NoError(r, err)
	})
	r.idle()
	return func() {
		pruned, err := r.space.Prune(r.ctx, core.PruneOptions{History: true})
		require.NoError(r, err)
		require.Equal(r, n, pruned.Conversations)
	}
}}

// Deleting rewrites the file, so its job is the file's size.
var deleteInLargeFile = workload{"delete-one-beside-entries", 20_000, func(r *rig, n int) func() {
	r.open()
	r.fill(r.conversation(0), n)
	r.wait(r.send(1))
	return func() {
		_, err := r.conversation(1).Erase(r.ctx)
		require.NoError(r, err)
	}
}}

var deleteFamily = workload{"delete-with-subagents", 100, func(r *rig, n int) func() {
	const perReply = 25
	call := r.tool("delegate", func(ctx context.Context, call *core.Call) (string, error) {
		return call.Delegate(ctx, core.Delegation{Input: core.Input{Text: "help"}})
	})
	replies := 0
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		if req.Last(model.User).Text == "help" {
			return scripted.Say("done")
		} else if replies++; replies > n/perReply {
			return scripted.Say("done")
		}
		calls := make([]scripted.Step, perReply)
		for i := range calls {
			calls[i] = call
		}
		return scripted.Parallel(calls...)
	}))
	m.Forget = true
	r.openWith(m)
	r.wait(r.send(0))
	subagents, err := r.space.Conversations(r.ctx, core.ConversationPage{Parent: "c0", Limit: n})
	require.NoError(r, err)
	require.Len(r, subagents, n)
	return func() {
		_, err := r.conversation(0).Erase(r.ctx)
		require.NoError(r, err)
	}
}}
