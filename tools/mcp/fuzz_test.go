package mcp

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzExpand(f *testing.F) {
	f.Add("Bearer ${A} $${B} ${")
	f.Add("$$${A}${B}$")
	f.Fuzz(func(t *testing.T, text string) {
		getenv := func(string) string { return "${AGAIN}" }
		if filled, values, err := expand(text, getenv); err == nil {
			require.GreaterOrEqual(t, strings.Count(filled, "${AGAIN}"), len(values), "a value is not expanded in turn")
		}
		filled, values, err := expand(strings.ReplaceAll(text, "${", "$${"), getenv)
		require.NoError(t, err)
		require.Empty(t, values)
		require.Equal(t, text, filled)
	})
}

func FuzzToolName(f *testing.F) {
	f.Add("a.b", "a/b")
	f.Add(strings.Repeat("é", 70), strings.Repeat("è", 70))
	f.Fuzz(func(t *testing.T, a, b string) {
		server := strings.Repeat("s", 32)
		require.Regexp(t, `^[A-Za-z0-9_-]{1,64}$`, toolName(server, a))
		require.Equal(t, a == b, toolName(server, a) == toolName(server, b))
	})
}

func FuzzRender(f *testing.F) {
	f.Add(`{"content":[{"type":"text","text":"topsecret"},{"type":"audio","data":"?"},{"type":"resource"}],"structuredContent":["topsecret"]}`)
	f.Add(`{"content":[{"type":"resource","resource":{"blob":"eA==","mimeType":"image/png"}}],"structuredContent":null}`)
	f.Fuzz(func(t *testing.T, raw string) {
		result := (&server{secrets: []string{"topsecret"}}).render([]byte(raw))
		require.True(t, result.Text != "" || len(result.Images) > 0)
		require.True(t, result.Details == nil || json.Valid(result.Details))
		require.NotContains(t, result.Text+string(result.Details), "topsecret")
	})
}
