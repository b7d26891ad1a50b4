//go:build !wasip1

package clients

import (
	"context"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/internal/stock"
	"github.com/perdure/perdure/storage/memory"
)

const token = "the-master-token"

// vars give the stock agent the scripted model, and make it ask before it writes to guarded/.
var vars = map[string]string{
	"PERDURE_TOKEN": token, "PERDURE_MODEL": "scripted/model",
	"PERDURE_SETTINGS": `{"approvals":[{"tool":"write","args":{"path":"guarded/*"},"action":"ask"}]}`,
}

func serveNatively(t *testing.T) string {
	h := harness.New(harness.Definition{Agent: stock.Agent}, func(name string) string { return vars[name] })
	pool := api.NewPool(func(ctx context.Context, name string) (*core.Space, error) {
		return h.Open(ctx, harness.Platform{Space: name, Store: memory.New()})
	}, api.PoolOptions{})
	server := httptest.NewServer(nethttp.Handler(h.Server(api.Config{Open: pool.Open})))
	t.Cleanup(func() {
		require.NoError(t, pool.Close())
		server.Close()
	})
	return server.URL
}

func TestRealClients(t *testing.T) {
	for _, kind := range []hosttest.Kind{"native", hosttest.Object, hosttest.D1, hosttest.Node} {
		t.Run(string(kind), func(t *testing.T) {
			var url string
			if kind == "native" {
				url = serveNatively(t)
			} else {
				url = hosttest.New(t, hosttest.Config{Kind: kind, Module: hosttest.Module(t, hosttest.StockAgent), Vars: vars}).URL
			}
			t.Run("openai-go", func(t *testing.T) {
				t.Parallel()
				testOpenAI(t, url)
			})
			for _, file := range []string{"client.test.ts", "ag-ui.test.ts"} {
				t.Run(file, func(t *testing.T) {
					t.Parallel()
					runInNode(t, file, url)
				})
			}
		})
	}
}

func runInNode(t *testing.T, file, url string) {
	// Reading them makes go test's cache depend on what only Node loads.
	sources, err := filepath.Glob("../../../wasm/js/src/client*.ts")
	require.NoError(t, err)
	for _, source := range append(sources, file, "server.ts") {
		_, err := os.ReadFile(source)
		require.NoError(t, err)
	}
	path, err := filepath.Abs(file)
	require.NoError(t, err)
	cmd, err := hosttest.Tool(t.Context(), "node", "--test-reporter=tap", "--test-timeout=120000", "--test-isolation=none", "--test", path)
	require.NoError(t, err)
	cmd.Env = append(cmd.Env, "SERVER_URL="+url, "SERVER_TOKEN="+token)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Regexp(t, `# pass [1-9]`, string(out))
}
