//go:build !wasip1

package memory_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/tools/memory"
)

func open(t *testing.T, opts memory.Options) *exttest.Rig {
	return exttest.New(t, exttest.With(memory.Extension(opts)))
}

func texts(r *exttest.Rig) (texts []string) {
	for _, e := range exttest.Call[memory.Memory](r, "memory/list", nil).Entries {
		texts = append(texts, e.ID+" "+e.Origin+" "+e.Text)
	}
	return texts
}

func TestEachConversationKeepsItsSnapshot(t *testing.T) {
	r := open(t, memory.Options{})
	require.Contains(t, r.Say("empty", `!memory {"action":"add","text":"Likes\r\n tea."}`), "[m1]")
	first := r.Prompt("a")
	require.Contains(t, first, "\n[m1] Likes tea.")
	r.Say("a", `!memory {"action":"replace","id":"[m1]","text":"Likes coffee."}`)
	r.Restart()
	require.Equal(t, first, r.Prompt("a"))
	require.Empty(t, r.Prompt("empty"))
	require.Contains(t, r.Prompt("b"), "[m1] Likes coffee.")

	require.NoError(t, r.Conversation("a").Compact(t.Context(), ""))
	require.Contains(t, r.Prompt("a"), "coffee")
	exttest.Call[memory.Memory](r, "memory/remove", memory.Change{ID: "m1"})
	require.NoError(t, r.Conversation("a").Reset(t.Context()))
	require.Empty(t, r.Prompt("a"))
	r.Restart()
	require.Empty(t, r.Prompt("a"))
}

func TestAFullMemoryRefusesAndShowsTheModelWhatToMerge(t *testing.T) {
	r := open(t, memory.Options{Limit: 10})
	require.Equal(t, 8, exttest.Call[memory.Memory](r, "memory/add", memory.Change{Text: "日本語が好きです"}).Used)
	answer := r.Say("a", `!memory {"action":"add","text":"tea"}`)
	require.Contains(t, answer, "shorten, merge or remove")
	require.Contains(t, answer, "[m1] 日本語が好きです")
	for endpoint, refusal := range map[string]error{
		`add {"text":"tea"}`: core.ErrLimit, `add {"text":" "}`: core.ErrInvalid, `remove {"id":"m9"}`: core.ErrNotFound,
		`replace {"id":"m1","text":"` + strings.Repeat("x", 11) + `"}`: core.ErrLimit,
	} {
		name, in, _ := strings.Cut(endpoint, " ")
		_, err := exttest.Try[any](t.Context(), r, "memory/"+name, in)
		require.ErrorIs(t, err, refusal)
	}
	exttest.Call[any](r, "memory/add", memory.Change{Text: "日本語が好きです"})
	require.Equal(t, []string{"m1 user 日本語が好きです"}, texts(r))
	r.Say("a", `!memory {"action":"remove","id":"m1"}`)
	r.Say("a", `!memory {"action":"add","text":"tea"}`)
	require.Equal(t, []string{"m2 agent tea"}, texts(r))
}

func TestAWriteCanWaitForApprovalAcrossARestart(t *testing.T) {
	r := open(t, memory.Options{Ask: true})
	sub, err := r.Conversation("a").Send(t.Context(), core.Input{Text: `!memory {"action":"add","text":"tea"}`})
	require.NoError(t, err)
	question := r.Pending(sub)
	r.Restart()
	require.Empty(t, texts(r))
	require.NoError(t, r.Answer(t.Context(), question.ID, core.Answer{Approve: true}))
	_, err = r.Submission(sub.ID).Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"m1 agent tea"}, texts(r))
}

func TestAKillAtAnyCommitChangesNeitherTheResultNorThePrompt(t *testing.T) {
	exttest.AtEveryCommit(t, func() *exttest.Rig {
		r := open(t, memory.Options{})
		exttest.Call[any](r, "memory/add", memory.Change{Text: "tea"})
		return r
	}, func(ctx context.Context, r *exttest.Rig) error {
		return r.Once(ctx, "a", `!memory {"action":"remove","id":"m1"}`)
	}, func(r *exttest.Rig) {
		require.Empty(t, texts(r))
		requests := r.Model.Requests()
		for _, req := range requests {
			require.Contains(t, req.Instructions, "[m1] tea")
		}
		require.Contains(t, requests[len(requests)-1].Last("tool").Text, "Done: remove")
	})
}
