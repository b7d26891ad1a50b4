//go:build !wasip1

package cli

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/cli/client"
)

type shownPositions []int64

func (*shownPositions) Clear() {}

func (s *shownPositions) Show(u core.Update) {
	for _, e := range u.Entries {
		*s = append(*s, e.Position)
	}
}

// The run was queued behind one that was stopped too, and another follows it.
func TestWhatFollowsAFailedRunIsNotFetched(t *testing.T) {
	history := []core.Entry{{Position: 2, Kind: core.KindStop}, {Position: 3, Kind: core.KindUser}, {Position: 4, Kind: core.KindStop}}
	for watched, rest := range map[int]string{
		2: `{"entries":[{"position":4,"kind":"stop"},{"position":5,"kind":"user"}]}`,
		3: `{"entries":[{"position":5,"kind":"user"},{"position":6,"kind":"stop"}]}`,
	} {
		var shown shownPositions
		f := &follower{view: &shown, sub: core.SubmissionInfo{Status: core.Failed, Entry: 3}, client: &client.Client{
			HTTP: fetch.Local(fetch.HandlerFunc(func(_ context.Context, w fetch.Responder, _ *fetch.Request) {
				w.Start(200, nil)
				_, _ = w.Write([]byte(rest))
			})),
		}}
		f.show(core.Update{Entries: history[:watched]})
		require.NoError(t, f.showRest(t.Context()))
		require.Equal(t, shownPositions{2, 3, 4}, shown)
	}
}
