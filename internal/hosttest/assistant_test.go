//go:build !wasip1

package hosttest_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
)

func TestTheAssistantWorksInAModuleAndAScheduleOutlivesAKill(t *testing.T) {
	const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	t.Parallel()
	for _, kind := range everyKind {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			verifier, err := webhooks.NewWebhook(secret)
			require.NoError(t, err)
			var restarted, delivered atomic.Bool
			receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				body, err := io.ReadAll(req.Body)
				if err != nil || !restarted.Load() {
					w.WriteHeader(http.StatusServiceUnavailable)
					return
				}
				assert.NoError(t, verifier.Verify(body, req.Header))
				assert.Contains(t, string(body), `"type":"schedule.done"`)
				delivered.Store(true)
			}))
			t.Cleanup(receiver.Close)
			config := stock(t, kind)
			config.Vars["PERDURE_WEBHOOK_SECRET"] = secret
			folder := filepath.Join(addRunner(t, &config, runner.Limits{}), ".agents", "skills", "mail")
			require.NoError(t, os.MkdirAll(folder, 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(folder, "SKILL.md"), []byte("---\r\ndescription: Mail.\r\n---\r\nBe brief."), 0o644))
			h := start(t, config)
			require.Contains(t, ask(t, h, "s", scripted.Call("skill", `{"name":"mail"}`), scripted.Echo()), "Be brief.")

			require.Contains(t, post(t, h, "s/extensions/schedule/save", `{"name":"far","prompt":"p","at":"2100-07-01T09:00","zone":"Europe/Oslo"}`),
				`"next":"2100-07-01T07:00:00Z"`)
			post(t, h, "s/extensions/schedule/save", `{"name":"soon","prompt":"重构数据库连接池","at":"+2s","webhook":"`+receiver.URL+`"}`)
			h.Kill()
			restarted.Store(true)
			require.NoError(t, h.Restart(t.Context()))
			eventually(t, "the webhook arrives", func() bool {
				if kind == hosttest.D1 {
					require.NoError(t, h.Cron(t.Context()))
				}
				return delivered.Load()
			})
			require.Equal(t, 1, strings.Count(post(t, h, "s/extensions/recall/search", `{"query":"数据库"}`), `"role":"user"`))
		})
	}
}
