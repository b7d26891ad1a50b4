//go:build !wasip1

package hosttest_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/internal/sse"
)

// oneInstance is a budget in which a second space can start only when the first is dropped.
var oneInstance = hosttest.Config{BudgetMiB: 12}

func TestWatchersAndLongPollsPinNoInstance(t *testing.T) {
	onEach(t, withAlarms, oneInstance, func(t *testing.T, h *hosttest.Host) {
		events := sse.NewReader(open(t, h, "s/events", nil).Body, 1<<10)
		next := func() string {
			event, err := events.Next()
			require.NoError(t, err)
			return string(event.Data)
		}
		require.Equal(t, "finished 0", next())
		poll, expiring := later(t, h, "s/finished?count=2&wait=100"), later(t, h, "s/finished?count=9&wait=1")
		require.Equal(t, "0", succeeded(t, <-expiring))
		for i := 1; i <= 2; i++ {
			before := get(t, h, "s/instance")
			get(t, h, "other/about")
			require.Empty(t, poll)
			post(t, h, "s/job", "")
			require.NotEqual(t, before, get(t, h, "s/instance"))
			require.Equal(t, fmt.Sprint("finished ", i), next())
		}
		require.Equal(t, "2", succeeded(t, <-poll))
		require.Equal(t, 1, stats(t, h, "").PeakResident)
	})
}

func TestNewInstancesWaitForRoom(t *testing.T) {
	onEach(t, everyKind, hosttest.Config{BudgetMiB: 30}, func(t *testing.T, h *hosttest.Host) {
		var arrived atomic.Int32
		release := make(chan struct{})
		target := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			arrived.Add(1)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		})
		var answers []<-chan answer
		for i := range 12 {
			answers = append(answers, later(t, h, fmt.Sprintf("s%d/fetch?url=%s", i, target)))
		}
		eventually(t, "three run and nine wait", func() bool { return arrived.Load() == 3 && stats(t, h, "").Waiting == 9 })
		close(release)
		for _, a := range answers {
			succeeded(t, <-a)
		}
		require.Equal(t, 3, stats(t, h, "").PeakResident)
	})
}

func TestWebSocketWatcherLastsThroughHibernation(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.Object})
	address := strings.Replace(h.URL, "http", "ws", 1) + "/v1/spaces/s/events?last_event_id=0"
	_, refused, err := websocket.Dial(t.Context(), address, &websocket.DialOptions{Subprotocols: []string{"perdure", "bearer.wrong"}})
	require.Error(t, err)
	require.Equal(t, 401, refused.StatusCode)

	socket, _, err := websocket.Dial(t.Context(), address, &websocket.DialOptions{Subprotocols: []string{"perdure", "bearer." + token}})
	require.NoError(t, err)
	require.Equal(t, "perdure", socket.Subprotocol())
	finishJob := func(n int) {
		post(t, h, "s/job", "")
		_, message, err := socket.Read(t.Context())
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("id: %d\ndata: finished %[1]d", n), string(message))
	}
	finishJob(1)
	// Any request would put off hibernation, which comes after ten seconds of rest and only to an
	// object that has no timer and no pending I/O.
	eventually(t, "the object has hibernated", func() bool {
		before := resting(t, h, "s").Constructions
		time.Sleep(11 * time.Second)
		return stats(t, h, "s").Constructions > before
	})
	finishJob(2)
	require.NoError(t, socket.Close(websocket.StatusNormalClosure, ""))
}
