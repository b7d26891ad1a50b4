//go:build !wasip1

package clients

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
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
	var stores sync.Map
	pool := api.NewPool(func(ctx context.Context, name string) (*core.Space, error) {
		store, _ := stores.LoadOrStore(name, memory.New())
		return h.Open(ctx, harness.Platform{Space: name, Store: store.(*memory.Store).Reopen()})
	}, api.PoolOptions{})
	server := httptest.NewServer(nethttp.Handler(h.Server(api.Config{Open: pool.Open})))
	t.Cleanup(func() {
		require.NoError(t, pool.Close())
		server.Close()
		for _, store := range stores.Range {
			checktest.Store(t, store.(*memory.Store).Reopen())
		}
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
				checktest.Served(t, url+"/v1/spaces/"+api.DefaultSpace, token)
			}
			t.Run("openai-go", func(t *testing.T) {
				t.Parallel()
				testOpenAI(t, url)
			})
			if kind == hosttest.Object {
				t.Run("the largest message", func(t *testing.T) { testLargestMessage(t, url) })
			}
			for _, file := range []string{"client.test.ts", "ag-ui.test.ts"} {
				t.Run(file, func(t *testing.T) {
					t.Parallel()
					runInNode(t, file, url)
				})
			}
		})
	}
}

// A message must be refused before it is so large that it runs the isolate out of memory.
func testLargestMessage(t *testing.T, url string) {
	const limit, start, end = 8 << 20, `{"text":"script []","images":[{"media_type":"image/png","data":"`, `"}]}`
	body := start + strings.Repeat("AAAA", (limit-len(start+end))/4) + end
	for size, status := range map[int]int{limit: 202, limit + 1: 413} {
		// With no declared length, the server reads all of it before it answers.
		padded := io.MultiReader(strings.NewReader(body), strings.NewReader(strings.Repeat(" ", size-len(body))))
		req, err := http.NewRequestWithContext(t.Context(), "POST", url+"/v1/spaces/large/conversations/c/messages", padded)
		require.NoError(t, err)
		req.Header.Set("Authorization", "Bearer "+token)
		res, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		require.Equal(t, status, res.StatusCode)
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
