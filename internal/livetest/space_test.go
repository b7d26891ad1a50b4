//go:build live && !wasip1

package livetest

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage/sqlite"
)

// openSpace runs agent on the live model and a real store. A small model will not choose a tool by
// itself, so a conversation's first request forces the agent's first tool.
func openSpace(t *testing.T, agent core.Agent) (context.Context, *core.Conversation) {
	ctx, m := connect(t)
	store, err := sqlite.Open(filepath.Join(t.TempDir(), "space.db"), sqlite.Options{})
	require.NoError(t, err)
	agent.Budget.Turns = 5
	agent.Hooks.BeforeRequest = func(_ context.Context, _ *core.Conversation, req *model.Request) error {
		req.MaxTokens = maxTokens
		if len(req.Tools) > 0 && req.History.Len() == 1 {
			req.ForceTool = req.Tools[0].Name
		}
		return nil
	}
	space, err := core.Open(ctx, core.Config{
		Agent: agent, Store: store, Models: core.OneModel(m), HTTP: nethttp.NewClient(nethttp.Options{}),
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, space.Close()) })
	checktest.Space(t, space)
	return ctx, space.Conversation("live")
}

func TestAWatcherSeesTheAnswerGrow(t *testing.T) {
	ctx, conv := openSpace(t, core.Agent{})
	var partials []string
	sent := false
	for update, err := range conv.Watch(ctx, core.WatchOptions{}) {
		require.NoError(t, err)
		if !sent {
			_, err = conv.Send(ctx, core.Input{Text: "What is the capital of France? Describe it."})
			require.NoError(t, err)
			sent = true
		}
		if update.Live.Text != "" {
			partials = append(partials, update.Live.Text)
		}
		for _, entry := range update.Entries {
			require.NotEqual(t, core.KindStop, entry.Kind, "the run failed: %s", entry.Data)
			if entry.Kind != core.KindAssistant {
				continue
			}
			t.Logf("%d partial texts before the stored answer: %q", len(partials), entry.Message.Text)
			assert.Contains(t, entry.Message.Text, "Paris")
			assert.NotEmpty(t, partials)
			for _, partial := range partials {
				assert.True(t, strings.HasPrefix(entry.Message.Text, partial))
			}
			return
		}
	}
	t.Fatal("the watch ended without an answer")
}

func TestAnAgentRunsItsTool(t *testing.T) {
	type place struct {
		City string `json:"city"`
	}
	var runs atomic.Int32
	weather := core.NewTool("weather", "Get the weather", func(_ context.Context, _ *core.Call, p place) (string, error) {
		runs.Add(1)
		return "It is sunny in " + p.City + ".", nil
	})
	ctx, conv := openSpace(t, core.Agent{Tools: []core.Tool{weather}})
	answer, err := conv.Ask(ctx, "Weather in Oslo?")
	require.NoError(t, err)
	t.Logf("answer: %q", answer)
	assert.NotEmpty(t, answer)

	entries, err := conv.Entries(ctx, core.EntryPage{})
	require.NoError(t, err)
	var results []string
	for _, entry := range entries {
		if entry.Kind == core.KindTool {
			results = append(results, entry.Message.Text)
		}
	}
	assert.Contains(t, results, "It is sunny in Oslo.")
	assert.Len(t, results, int(runs.Load()))
}
