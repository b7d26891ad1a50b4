//go:build !wasip1

package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/tools/mcp"
)

const modern, legacy = "2026-07-28", "2025-11-25"

type args = map[string]any

func TestMain(m *testing.M) {
	if kind := os.Getenv(programVariable); kind != "" {
		beProgram(kind)
		return
	}
	os.Exit(m.Run())
}

// newServer is a server of the official SDK that speaks one revision, in pages of two tools.
func newServer(revision string) *sdk.Server {
	s := sdk.NewServer(&sdk.Implementation{Name: "fixture", Version: "7"}, &sdk.ServerOptions{
		PageSize: 2, SupportedProtocolVersions: []string{revision}, Instructions: "Prefer echo.",
	})
	addTool(s, "echo", func(_ context.Context, in args) any { return in["text"] })
	addTool(s, "picture", func(context.Context, args) any {
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.ImageContent{MIMEType: "image/png", Data: []byte("pixels")}}}
	})
	addTool(s, "weather.today", func(context.Context, args) any {
		return &sdk.CallToolResult{Content: []sdk.Content{}, StructuredContent: args{"degrees": 21}}
	})
	addTool(s, "refuse", func(context.Context, args) any {
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: "not today"}}}
	})
	addTool(s, "grow", func(context.Context, args) any {
		addTool(s, "grown", func(context.Context, args) any { return "new" })
		s.RemoveTools("refuse")
		return "grew"
	})
	return s
}

func addTool(s *sdk.Server, name string, fn func(context.Context, args) any) {
	tool := &sdk.Tool{Name: name, Description: "The " + name + " tool.", InputSchema: args{"type": "object"}}
	s.AddTool(tool, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		var in args
		if err := json.Unmarshal(req.Params.Arguments, &in); err != nil {
			return nil, err
		}
		out := fn(ctx, in)
		if result, ok := out.(*sdk.CallToolResult); ok {
			return result, nil
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(out)}}}, nil
	})
}

func handlerOf(s *sdk.Server, revision string) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, &sdk.StreamableHTTPOptions{Stateless: revision == modern})
}

// site is an address whose handler can be swapped. It counts requests: all, and those in progress.
type site struct {
	*httptest.Server
	handler        atomic.Pointer[http.Handler]
	requests, open atomic.Int32
}

func newSite(t *testing.T, handler http.Handler) *site {
	s := &site{}
	s.swap(handler)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.requests.Add(1)
		s.open.Add(1)
		defer s.open.Add(-1)
		(*s.handler.Load()).ServeHTTP(w, req)
	}))
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func (s *site) swap(handler http.Handler) { s.handler.Store(&handler) }

func inBothEras(t *testing.T, test func(t *testing.T, revision string)) {
	for _, revision := range []string{modern, legacy} {
		t.Run(revision, func(t *testing.T) { test(t, revision) })
	}
}

func one(s mcp.Server) mcp.Options { return mcp.Options{Servers: map[string]mcp.Server{"s": s}} }

func newRig(t *testing.T, environment env.Env, opts mcp.Options) *exttest.Rig {
	x, err := mcp.Extension(opts)
	require.NoError(t, err)
	return exttest.Scripted(t, environment, core.Agent{Extensions: []core.Extension{x}})
}

func inspect(t *testing.T, environment env.Env, opts mcp.Options) []mcp.Status {
	return mcp.Inspect(fetch.WithClient(t.Context(), nethttp.NewClient(nethttp.Options{})), opts, environment)
}

// checkFixture uses the tools of newServer as a model would.
func checkFixture(t *testing.T, r *exttest.Rig, status mcp.Status, revision string) {
	require.Empty(t, status.Problem)
	require.Equal(t, []any{revision, "fixture 7"}, []any{status.Protocol, status.Server})
	require.Equal(t, "héllo\n世界", r.Use("mcp__s__echo", args{"text": "héllo\n世界"}).Text)
	require.Contains(t, r.LastRequest().Instructions, "Prefer echo.")
	require.Equal(t, "pixels", string(r.Use("mcp__s__picture", args{}).Images[0].Data))
	last := status.Tools[len(status.Tools)-1]
	require.Equal(t, "weather.today", last.Original)
	structured := r.Use(last.Name, args{})
	require.JSONEq(t, `{"degrees":21}`, structured.Text)
	require.JSONEq(t, `{"structured":{"degrees":21}}`, string(structured.Details))
	refused := r.Use("mcp__s__refuse", args{})
	require.Equal(t, []any{true, "not today"}, []any{refused.Failed, refused.Text})
	r.Use("mcp__s__grow", args{})
	require.True(t, r.LastRequest().Offers("mcp__s__grown"))
	require.False(t, r.LastRequest().Offers("mcp__s__refuse"))
}
