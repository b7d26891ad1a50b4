//go:build !wasip1

package hosttest_test

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/storage/storagetest"
)

// Compiled Go makes requests through each real host. Bodies must stream both ways without being
// held whole, and spaces that share an isolate must each keep to their own I/O.
func TestHTTPCrossesTheABI(t *testing.T) {
	config := hosttest.Config{Vars: map[string]string{"GREETING": "héllo ✓"}, InstanceMiB: 32}
	onEach(t, everyKind, config, func(t *testing.T, h *hosttest.Host) {
		for name, test := range map[string]func(*testing.T, *hosttest.Host){
			"settings": settingsArrive, "timers": timersFire, "pieces": piecesArriveWhole, "redirects": redirectsAreNotFollowed,
			"uploads": uploadsStream, "downloads": downloadsStream, "back-pressure": slowReadersHoldTheSenderBack,
			"cancelling": cancellingReachesTheServer, "failures": failuresAreErrors, "neighbours": neighboursKeepToTheirOwnIO,
		} {
			t.Run(name, func(t *testing.T) { test(t, h) })
		}
	})
}

func settingsArrive(t *testing.T, h *hosttest.Host) {
	kind := strings.Replace(string(h.Kind), "node", "file", 1)
	require.Equal(t, kind+" A b/é héllo ✓", get(t, h, url.PathEscape("A b/é")+"/about?var=GREETING"))
	require.Contains(t, read(send(t.Context(), h, "s/port?name=toString", nil)).text, `this host has no port "toString"`)
}

func timersFire(t *testing.T, h *hosttest.Host) {
	long, short := later(t, h, "s/sleep?ms=600"), later(t, h, "s/sleep?ms=1")
	require.Equal(t, "context deadline exceeded", succeeded(t, <-short))
	require.Equal(t, "context deadline exceeded", succeeded(t, <-long))
}

func piecesArriveWhole(t *testing.T, h *hosttest.Host) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header()["X-Answer"] = []string{r.Header.Get("X-Probe"), strconv.FormatInt(r.ContentLength, 10)}
		_, _ = w.Write(body)
	})
	var want strings.Builder
	for i := range 1500 {
		want.WriteString(strings.Repeat(strconv.Itoa(i%10), i))
	}
	resp := open(t, h, "s/fetch?pieces=1500&url="+target, nil)
	require.Equal(t, fmt.Sprint("yes, ", want.Len()), resp.Header.Get("X-Answer"))
	require.True(t, want.String() == succeeded(t, read(resp, nil)))
}

func redirectsAreNotFollowed(t *testing.T, h *hosttest.Host) {
	var requests atomic.Int32
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	require.Equal(t, "307", open(t, h, "s/fetch?url="+target, nil).Header.Get("X-Status"))
	require.EqualValues(t, 1, requests.Load())
}

// uploadsStream sends more than an instance may hold, through it and on to a server.
func uploadsStream(t *testing.T, h *hosttest.Host) {
	const size = 40 << 20
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		n, err := io.Copy(sum, r.Body)
		_, _ = fmt.Fprintf(w, "%d %x %v", n, sum.Sum(nil), err)
	})
	sum := sha256.New()
	body := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{1}), size), sum)
	got := succeeded(t, read(send(t.Context(), h, "s/fetch?url="+target, body)))
	require.Equal(t, fmt.Sprintf("%d %x <nil>", size, sum.Sum(nil)), got)
}

func downloadsStream(t *testing.T, h *hosttest.Host) {
	seen := make(chan struct{})
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "first\n")
		w.(http.Flusher).Flush()
		select {
		case <-seen:
		case <-r.Context().Done():
		}
		_, _ = io.WriteString(w, "second\n")
	})
	lines := bufio.NewScanner(open(t, h, "s/fetch?url="+target, nil).Body)
	require.True(t, lines.Scan())
	close(seen)
	require.True(t, lines.Scan())
	require.Equal(t, "second", lines.Text())
}

func slowReadersHoldTheSenderBack(t *testing.T, h *hosttest.Host) {
	const chunk, chunks = 64 << 10, 1024
	var sent atomic.Int64
	target := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for block := bytes.Repeat([]byte("x"), chunk); sent.Load() < chunks; sent.Add(1) {
			if _, err := w.Write(block); err != nil {
				return
			}
		}
	})
	resp := open(t, h, "s/fetch?url="+target, nil)
	for last := int64(-1); sent.Load() != last; time.Sleep(300 * time.Millisecond) {
		last = sent.Load()
	}
	require.Less(t, sent.Load(), int64(chunks), "only the sockets' buffers and two windows hold bytes")
	n, err := io.Copy(io.Discard, resp.Body)
	require.NoError(t, err)
	require.EqualValues(t, chunk*chunks, n)
}

func cancellingReachesTheServer(t *testing.T, h *hosttest.Host) {
	var begun, ended atomic.Int32
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		begun.Add(1)
		defer ended.Add(1)
		for r.URL.Path == "/streaming" && r.Context().Err() == nil {
			_, _ = io.WriteString(w, "more")
			w.(http.Flusher).Flush()
			time.Sleep(glance)
		}
		<-r.Context().Done()
	})
	require.Equal(t, answer{500, "context deadline exceeded", nil}, read(send(t.Context(), h, "s/fetch?timeout=200&url="+target, nil)))
	require.NoError(t, open(t, h, "s/fetch?url="+target+"/streaming", nil).Body.Close())
	eventually(t, "the server's requests end", func() bool { return ended.Load() == begun.Load() })
}

func failuresAreErrors(t *testing.T, h *hosttest.Host) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/midway" {
			_, _ = io.WriteString(w, "half")
			w.(http.Flusher).Flush()
			time.Sleep(5 * glance)
		}
		panic(http.ErrAbortHandler)
	})
	for _, url := range []string{target, "not-a-url"} {
		refused := read(send(t.Context(), h, "s/fetch?url="+url, nil))
		require.Equal(t, 500, refused.status)
		require.NotEmpty(t, refused.text)
	}
	cut := read(send(t.Context(), h, "s/fetch?url="+target+"/midway", nil))
	require.True(t, cut.err != nil || cut.status == 500, "a body that broke off ended cleanly: %+v", cut)
}

func neighboursKeepToTheirOwnIO(t *testing.T, h *hosttest.Host) {
	const spaces = 6
	var arrived atomic.Int32
	together := make(chan struct{})
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if arrived.Add(1) == spaces {
			close(together)
		}
		select {
		case <-together:
		case <-r.Context().Done():
		}
		for range 20 {
			_, _ = io.WriteString(w, r.URL.Path)
			w.(http.Flusher).Flush()
		}
	})
	var answers []<-chan answer
	for i := range spaces {
		answers = append(answers, later(t, h, fmt.Sprintf("n%d/fetch?url=%s/%[1]d", i, target)))
	}
	for i, a := range answers {
		require.Equal(t, strings.Repeat(fmt.Sprint("/", i), 20), succeeded(t, <-a))
	}
}

// The suite stores values larger than a row may be on Cloudflare, here with that limit enforced.
// They must go in as pieces, read back identical, and leave the store working.
func TestStorageMeetsTheContractInsideEachHost(t *testing.T) {
	config := hosttest.Config{Vars: map[string]string{"PERDURE_D1_QUERIES": "100000"}}
	onEach(t, everyKind, config, func(t *testing.T, h *hosttest.Host) {
		for i, c := range storagetest.Cases() {
			t.Run(c.Name, func(t *testing.T) { require.Empty(t, get(t, h, fmt.Sprintf("case%d/suite?case=%[1]d", i))) })
		}
		if h.Kind == hosttest.Node {
			return
		}
		t.Run("the limits are in force", func(t *testing.T) {
			require.Empty(t, get(t, h, "s/sql?args=1&size=1999000&sql=SELECT+length(?)"))
			require.Contains(t, (<-later(t, h, "s/sql?args=1&size=2000001&sql=SELECT+length(?)")).text, "too big")
			require.Contains(t, (<-later(t, h, "s/sql?args=101&sql=SELECT+1")).text, "too many SQL variables")
		})
	})
}
