package model_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/model"
)

// open reads settings written as NAME=VALUE.
func open(id string, settings ...string) (model.Model, error) {
	return model.Open(id, func(name string) string {
		for _, s := range settings {
			if value, ok := strings.CutPrefix(s, name+"="); ok {
				return value
			}
		}
		return ""
	})
}

func TestOpenSaysInOneLineWhatToSet(t *testing.T) {
	const key = "OPENAI_API_KEY=sk-secret"
	for _, c := range [][]string{
		{"set PERDURE_MODEL", ""},
		{"set PERDURE_MODEL", "gpt-5"},
		{"set PERDURE_MODEL", "google/gemini\nx"},
		{"set OPENAI_API_KEY", "openai/gpt-5"},
		{"set ANTHROPIC_API_KEY", "anthropic/claude", key},
		{"set OPENAI_BASE_URL", "openai-compatible/m", key},
		{"OPENAI_BASE_URL: the base URL must", "openai-compatible/m", "OPENAI_BASE_URL=localhost:8080/sk-secret"},
		{"API key holds a line break", "openai/m", key + "\nx: y"},
		{"PERDURE_CONTEXT_WINDOW", "openai/m", key, "PERDURE_CONTEXT_WINDOW=32k"},
		{"PERDURE_CONTEXT_WINDOW", "openai/m", key, "PERDURE_CONTEXT_WINDOW=0"},
		{"PERDURE_IDLE_TIMEOUT", "openai/m", key, "PERDURE_IDLE_TIMEOUT=90"},
		{"PERDURE_PRICE", "openai/m", key, "PERDURE_PRICE=2"},
		{"PERDURE_PRICE", "openai/m", key, "PERDURE_PRICE=2,NaN"},
		{"use one of generic", "openai-compatible/m", "OPENAI_BASE_URL=http://server.test", "PERDURE_DIALECT=x"},
	} {
		_, err := open(c[1], c[2:]...)
		require.ErrorContains(t, err, c[0])
		assert.NotRegexp(t, `\n|sk-secret`, err.Error())
	}
}

func TestOpenAddressesTheProvider(t *testing.T) {
	for _, c := range []struct {
		id       string
		settings []string
		url      string
		header   fetch.Header
	}{
		{"openai/gpt-5", []string{"OPENAI_API_KEY=k\r\n"}, "https://api.openai.com/v1/responses", fetch.Header{"authorization": "Bearer k"}},
		{"anthropic/c", []string{"ANTHROPIC_API_KEY=k"}, "https://api.anthropic.com/v1/messages", fetch.Header{
			"authorization": "Bearer k", "anthropic-version": "2026-10-21", "anthropic-dangerous-direct-browser-access": "true"}},
		{"anthropic/c", []string{"ANTHROPIC_API_KEY=k", "ANTHROPIC_BASE_URL=http://server.test/v1/"}, "http://server.test/v1/messages", fetch.Header{"x-api-key": "k"}},
		{"openai-compatible/org/m", []string{"OPENAI_BASE_URL=http://server.test/v1/?v=1"}, "http://server.test/v1/chat/completions?v=1", fetch.Header{"authorization": ""}},
		{"openai-compatible/m", []string{"OPENAI_BASE_URL=http://server.test/chat/completions"}, "http://server.test/chat/completions", nil},
	} {
		m, err := open("", append(c.settings, "PERDURE_MODEL="+c.id)...)
		require.NoError(t, err)
		assert.Equal(t, c.id, m.Info().ID)
		s := answering("")
		_, _ = s.ask(m, request(user("go")))
		assert.Equal(t, c.url, s.request.URL)
		for name, value := range c.header {
			assert.Equal(t, value, s.request.Header.Get(name))
		}
	}
}

func TestWindowsAndPrices(t *testing.T) {
	info := func(id string, settings ...string) model.Info {
		m, err := open(id, append(settings, "OPENAI_BASE_URL=http://server.test", "ANTHROPIC_API_KEY=k")...)
		require.NoError(t, err)
		return m.Info()
	}
	assert.Equal(t, model.Info{ID: "openai/new", ContextWindow: 128_000}, info("openai/new"))
	assert.Equal(t, model.Info{ID: "openai/gpt-5-2025-08-07", ContextWindow: 400_000}, info("openai/gpt-5-2025-08-07"))
	assert.Nil(t, info("openai-compatible/gpt-5").Price, "another server has its own prices")
	assert.Equal(t, model.Info{ID: "openai/gpt-5", ContextWindow: 4096, Price: &model.Price{Input: 2, Output: 10, CacheRead: 2, CacheWrite: 2}},
		info("openai/gpt-5", "PERDURE_CONTEXT_WINDOW=4096", "PERDURE_PRICE=2, 10"))
	assert.Equal(t, &model.Price{}, info("openai-compatible/local", "PERDURE_PRICE=0,0").Price)

	usage := model.Usage{Input: 100_000, Output: 10_000, CacheRead: 50_000, CacheWrite: 40_000}
	price := info("anthropic/claude-haiku-5-5").Price
	assert.InDelta(t, 0.001+0.005+0.0005+0.005, price.Cost(usage), 1e-9)
	usage.Input += 10_000
	assert.InDelta(t, 0.01+0.025+0.0025+0.025, price.Cost(usage), 1e-9, "a long request costs more")
}

func TestConnectionsAreUsedAgain(t *testing.T) {
	var mu sync.Mutex
	requests := map[string]int{}
	srv := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		requests[r.RemoteAddr]++
		_, _ = w.Write([]byte(events(delta(`"content":"a"`), "[DONE]")))
		_ = http.NewResponseController(w).Flush() // the body's end now comes after [DONE]
	}))
	defer srv.Close()
	ctx := fetch.WithClient(t.Context(), nethttp.NewClient(nethttp.Options{}))
	m := create(t, model.NewOpenAICompatible, model.Options{BaseURL: srv.URL})
	for range 20 {
		_, err := m.Stream(ctx, request(user("go")), nil)
		require.NoError(t, err)
	}
	mu.Lock()
	defer mu.Unlock()
	assert.Less(t, len(requests), 10) // on a busy machine, the end may come too late a few times
}
