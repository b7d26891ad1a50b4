//go:build !wasip1

package perdure

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/tools"
)

type kinds chan core.SpanKind

func (k kinds) Begin(ctx context.Context, span core.Span) (context.Context, func(core.SpanEnd)) {
	return ctx, func(core.SpanEnd) { k <- span.Kind }
}

func TestAnApplicationsAuthorizerAndObserverReplaceTheDefaults(t *testing.T) {
	seen := make(kinds, 10)
	app := App(core.Agent{Model: "scripted/test"}).Observe(seen).Authorize(func(_ context.Context, req *fetch.Request, access api.Access) error {
		if req.Header.Get("x-user") != access.Conversation {
			return errors.New("not your conversation")
		}
		return nil
	})
	h := harness.New(app.definition, func(string) string { return "" })
	space, err := h.Open(t.Context(), harness.Platform{Space: "s", Store: checktest.Memory(t)})
	require.NoError(t, err)
	defer func() { assert.NoError(t, space.Close()) }()
	server := fetch.Local(h.Server(api.Config{Open: func(context.Context, string) (*core.Space, func(), error) { return space, func() {}, nil }}))
	for user, status := range map[string]int{"a": 202, "b": 403} {
		res, err := server.Do(t.Context(), &fetch.Request{
			Method: "POST", URL: "http://127.0.0.1/v1/spaces/s/conversations/a/messages",
			Header: fetch.Header{"x-user": user, "content-type": "application/json"}, Body: fetch.Bytes([]byte(`{"text":"hello"}`)),
		})
		require.NoError(t, err)
		assert.Equal(t, status, res.Status)
		require.NoError(t, res.Body.Close())
	}
	assert.Equal(t, core.SpanRequest, <-seen)
	assert.Equal(t, core.SpanRun, <-seen)
}

func TestOpenRefusesAWorkspaceThatHoldsAKeyOfTheAgents(t *testing.T) {
	t.Setenv("PERDURE_HOME", t.TempDir())
	workspace := t.TempDir()
	keys := filepath.Join(workspace, ".env")
	require.NoError(t, os.WriteFile(keys, []byte("MAPS_KEY=private"), 0o600))
	app := App(core.Agent{Model: "scripted/test", Extensions: []core.Extension{tools.Coding()}})
	_, err := app.Open(t.Context(), Options{Workspace: workspace, Config: []string{keys}})
	require.ErrorContains(t, err, "could read MAPS_KEY in")
}
