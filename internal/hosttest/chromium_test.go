//go:build !wasip1

package hosttest_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/internal/sse"
	"github.com/perdure/perdure/storage/storagetest"
)

// servePages is serve for a server that admits pages of any origin.
func servePages(t *testing.T, handler http.HandlerFunc) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		w.Header().Set("Access-Control-Allow-Headers", "*")
		if r.Method != "OPTIONS" {
			handler(w, r)
		}
	})
}

// One browser serves all of these, since it takes seconds to start.
func TestChromium(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.Chromium})
	t.Run("a store of a newer format is refused untouched", func(t *testing.T) { require.Empty(t, get(t, h, "later/newer")) })

	t.Run("a module that panics is replaced", func(t *testing.T) {
		require.Contains(t, (<-later(t, h, "s/panic")).text, "panic: asked to")
		require.Equal(t, "browser s ", get(t, h, "s/about"))
	})

	t.Run("a long body goes out and comes back", func(t *testing.T) {
		echo := servePages(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			_, _ = w.Write(body)
		})
		text := strings.Repeat("\ufeffgrüße 世界 ", 60_000)
		require.True(t, text == post(t, h, "s/fetch?url="+echo, text))
	})

	t.Run("a server that does not admit the page is named", func(t *testing.T) {
		closed := serve(t, func(http.ResponseWriter, *http.Request) {})
		origin, _ := url.QueryUnescape(closed)
		require.Contains(t, (<-later(t, h, "s/fetch?url="+closed)).text, origin+" cannot be reached, or does not admit pages from "+h.URL)
	})

	t.Run("a watcher hears of a commit", func(t *testing.T) {
		events := sse.NewReader(open(t, h, "watched/events", nil).Body, 1<<10)
		for i := range 3 {
			event, err := events.Next()
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint("finished ", i), string(event.Data))
			get(t, h, "watched/job?sleep=300")
		}
	})

	t.Run("work goes on by itself after the browser is killed", func(t *testing.T) {
		var requests atomic.Int32
		stalls := servePages(t, func(_ http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 1 {
				<-r.Context().Done()
			}
		})
		get(t, h, "killed/job?steps=20&url="+stalls)
		eventually(t, "the job makes its request", func() bool { return requests.Load() == 1 })
		require.NoError(t, h.Restart(t.Context()))
		eventually(t, "the job makes it again", func() bool { return requests.Load() == 2 })
		require.Equal(t, "1", get(t, h, "killed/finished?count=1&wait=100"))
	})

	for i, c := range storagetest.Cases() {
		t.Run("storage: "+c.Name, func(t *testing.T) { require.Empty(t, get(t, h, fmt.Sprintf("case%d/suite?case=%[1]d", i))) })
	}
}
