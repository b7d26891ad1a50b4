//go:build !wasip1

package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/exttest"
)

const address = "https://hooks.example/token"

type delivery struct {
	id    string
	at    time.Time
	event Event
}

// receiver stands in for the network, and verifies each request with the specification's own library.
type receiver struct {
	mu         sync.Mutex
	deliveries []delivery
}

func (h *receiver) got() []delivery {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.deliveries)
}

// listen answers with the statuses in turn, and then with 204. Zero is a connection that fails.
func listen(t *testing.T, c *core.Config, statuses ...int) *receiver {
	h := &receiver{}
	verifier, err := webhooks.NewWebhook(secret)
	require.NoError(t, err)
	c.HTTP = fetch.ClientFunc(func(_ context.Context, req *fetch.Request) (*fetch.Response, error) {
		h.mu.Lock()
		defer h.mu.Unlock()
		body, err := io.ReadAll(req.Body)
		header := http.Header{}
		for name, value := range req.Header {
			header.Set(name, value)
		}
		got := delivery{id: header.Get("webhook-id"), at: time.Now()}
		assert.NoError(t, errors.Join(err, verifier.Verify(body, header), json.Unmarshal(body, &got.event)))
		assert.Equal(t, "POST "+address, req.Method+" "+req.URL)
		answer := &fetch.Response{Status: 204, Header: fetch.Header{}, Body: io.NopCloser(strings.NewReader(""))}
		if n := len(h.deliveries); n < len(statuses) {
			answer.Status = statuses[n]
		}
		if h.deliveries = append(h.deliveries, got); answer.Status == 0 {
			return nil, errors.New("POST " + address + ": connection refused")
		} else if answer.Status == 429 {
			answer.Header["retry-after"] = "600"
		}
		return answer, nil
	})
	return h
}

func TestAWebhookIsSignedAndRetriedUnderOneID(t *testing.T) {
	c := config()
	hooks := listen(t, &c, 0, 302, 429)
	bubble(t, c, func(t *testing.T, r *exttest.Rig) {
		save(r, Spec{Name: "s", Prompt: "p", Every: "1h", Webhook: address})
		pass(time.Hour + time.Minute)
		s := do(r, "get")
		require.Equal(t, "pending", s.Last.Delivery)
		require.NotContains(t, r.Stored(""), strings.TrimPrefix(secret, "whsec_"))
		r.Restart()
		pass(time.Hour)

		got := hooks.got()
		require.Len(t, got, 5)
		require.Equal(t, Event{"schedule.done", s.Last.Due, Outcome{
			Schedule: "s", Due: s.Last.Due, Conversation: "schedule-s", Submission: s.Last.Submission, Answer: "ok",
		}}, got[3].event)
		require.Equal(t, got[0].id, got[3].id)
		require.NotEqual(t, got[0].id, got[4].id)
		require.Equal(t, 10*time.Minute, got[3].at.Sub(got[2].at))
		require.Equal(t, "delivered", do(r, "get").Last.Delivery)
	})
}

func TestADeliveryGivesUpAndSaysWhy(t *testing.T) {
	for status, want := range map[int]struct {
		attempts int
		state    string
	}{0: {webhookAttempts, "POST the webhook: connection refused"}, 410: {1, "410"}} {
		c := config()
		hooks := listen(t, &c, slices.Repeat([]int{status}, 100)...)
		bubble(t, c, func(t *testing.T, r *exttest.Rig) {
			save(r, Spec{Name: "s", Prompt: "!fail", At: "+1h", Webhook: address})
			pass(48 * time.Hour)
			require.Len(t, hooks.got(), want.attempts)
			require.Equal(t, "schedule.failed", hooks.got()[0].event.Type)
			require.Contains(t, hooks.got()[0].event.Data.Reason, "the key is wrong")
			require.Regexp(t, "^failed: .*"+want.state, do(r, "get").Last.Delivery)
			require.Empty(t, tasks(r))
		})
	}
}

func TestADeadReceiverLeavesABoundedBacklog(t *testing.T) {
	c := config()
	listen(t, &c, slices.Repeat([]int{500}, 10_000)...)
	bubble(t, c, func(t *testing.T, r *exttest.Rig) {
		save(r, Spec{Name: "s", Prompt: "p", Every: "1s", Webhook: address})
		pass((maxDeliveries + 5) * time.Second)
		require.Len(t, tasks(r), maxDeliveries+1)
		require.Contains(t, do(r, "get").Last.Delivery, "failed: 100 earlier deliveries")
	})
}
