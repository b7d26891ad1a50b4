//go:build !wasip1

package hosttest_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
)

const quickBeat = 100 * time.Millisecond

var withAlarms = []hosttest.Kind{hosttest.Object, hosttest.Node}

// The host dies in mid-run with no client connected. What was set before the work was acknowledged
// must bring it back, with no request to help.
func TestKilledHostResumesByItself(t *testing.T) {
	config := hosttest.Config{Heartbeat: quickBeat, Vars: map[string]string{"PERDURE_D1_LEASE": "1"}}
	onEach(t, everyKind, config, func(t *testing.T, h *hosttest.Host) {
		server := newStall(t)
		post(t, h, "Space-1/job?url="+server.url, "")
		server.await(t, 1)
		require.NoError(t, h.Restart(t.Context()))
		eventually(t, "the job goes on", func() bool {
			if h.Kind == hosttest.D1 {
				require.NoError(t, h.Cron(t.Context()))
			}
			return server.requests.Load() == 2
		})
		require.Equal(t, "1", get(t, h, "Space-1/finished?count=1&wait=100"))
		require.Contains(t, get(t, h, "Space-1/about"), " Space-1 ", "an instance that an alarm started knows its space")
	})
}

func TestSleepingWorkWakesAfterAKill(t *testing.T) {
	onEach(t, withAlarms, hosttest.Config{Heartbeat: quickBeat}, func(t *testing.T, h *hosttest.Host) {
		server := newStall(t)
		post(t, h, "s/job?sleep=1500&url="+server.url, "")
		require.NoError(t, h.Restart(t.Context()))
		server.await(t, 1)
	})
}

// An object is evicted in mid-run, and its alarm also fires early and twice. The work must finish, once.
func TestEvictedObjectResumesAndSpareAlarmsDoNoHarm(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.Object, Heartbeat: quickBeat, BudgetMiB: oneInstance.BudgetMiB})
	ring := func() hosttest.Stats {
		fired := stats(t, h, "s").AlarmsFired
		require.NoError(t, h.RingEarly(t.Context(), "s"))
		eventually(t, "the alarm fires", func() bool { return stats(t, h, "s").AlarmsFired > fired })
		return stats(t, h, "s")
	}
	server := newStall(t)
	post(t, h, "s/job?url="+server.url, "")
	server.await(t, 1)
	ring()
	ring()
	require.EqualValues(t, 1, server.requests.Load())
	require.NoError(t, h.Evict(t.Context(), "s"))
	server.await(t, 2)
	require.Equal(t, "1", get(t, h, "s/finished?count=1&wait=100"))

	post(t, h, "s/job?sleep=86400000", "")
	asleep := resting(t, h, "s")
	require.InDelta(t, time.Now().Add(24*time.Hour).UnixMilli(), asleep.Alarm, float64(patience.Milliseconds()))
	for range 2 {
		ring()
		after := resting(t, h, "s")
		require.Equal(t, asleep.Alarm, after.Alarm)
		require.Equal(t, asleep.RowsWritten, after.RowsWritten)
		require.NoError(t, h.Evict(t.Context(), "s"))
	}
	require.Equal(t, "1", get(t, h, "s/finished"))
}

// A space with nothing to do has no alarm and writes nothing, however often it is restarted and read.
func TestIdleObjectHasNoAlarmAndWritesNothing(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.Object, Heartbeat: time.Hour})
	require.Equal(t, "0", get(t, h, "s/finished"))
	require.Zero(t, resting(t, h, "s").Tables, "reading creates nothing")

	post(t, h, "s/job?steps=3", "")
	require.Equal(t, "1", get(t, h, "s/finished?count=1&wait=100"))
	idle := resting(t, h, "s")
	require.Zero(t, idle.Alarm)
	require.Equal(t, 2, idle.AlarmWrites, "one to set it and one to remove it")
	for range 20 {
		require.NoError(t, h.Evict(t.Context(), "s"))
		require.Equal(t, "1", get(t, h, "s/finished"))
	}
	after := resting(t, h, "s")
	require.Equal(t, []any{idle.RowsWritten, idle.AlarmWrites, int64(0)}, []any{after.RowsWritten, after.AlarmWrites, after.Alarm})
}

func TestATaskStepWritesOneRow(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.Object, Heartbeat: time.Hour})
	rows := func(steps int) int {
		space := fmt.Sprint("s", steps)
		post(t, h, fmt.Sprintf("%s/job?steps=%d", space, steps), "")
		require.Equal(t, "1", get(t, h, space+"/finished?count=1&wait=100"))
		s := resting(t, h, space)
		return s.RowsWritten + s.AlarmWrites
	}
	require.Equal(t, 1000, rows(1001)-rows(1))
}

// Start-up fails every time. The wakes must go on, further and further apart, also across
// evictions, say why, and finish the work once the fault is mended.
func TestFailingWakesBackOffAndNeverGiveUp(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.Object, Heartbeat: 10 * time.Millisecond})
	server := newStall(t)
	post(t, h, "s/job?url="+server.url, "")
	server.await(t, 1)
	h.Vars["PROBE_BROKEN"] = "yes"
	require.NoError(t, h.Restart(t.Context()))
	pauses := func() (seconds []string) {
		for _, match := range regexp.MustCompile(`again in ([\d.]+) s: .*panic: the probe cannot start`).FindAllStringSubmatch(h.Output(), -1) {
			seconds = append(seconds, match[1])
		}
		return seconds
	}
	// The platform's own retries would have ended after the seventh failure.
	eventually(t, "eight wakes have failed", func() bool { return len(pauses()) >= 8 })
	require.Equal(t, []string{"0.01", "0.02", "0.04", "0.08", "0.16", "0.32", "0.64", "1.28"}, pauses()[:8])
	require.NoError(t, h.Evict(t.Context(), "s"))
	eventually(t, "another has failed", func() bool { return len(pauses()) >= 9 })
	require.Equal(t, "2.56", pauses()[8])

	delete(h.Vars, "PROBE_BROKEN")
	require.NoError(t, h.Restart(t.Context()))
	server.await(t, 2)
}

// The instance panics, exits or runs out of memory. Open requests must fail with that cause, its
// neighbour must go on, and a fresh instance must finish the stored work.
func TestCrashFailsPendingCallsWithItsCauseAndTheNextEventRecovers(t *testing.T) {
	onEach(t, withAlarms, hosttest.Config{Heartbeat: quickBeat, InstanceMiB: 32}, func(t *testing.T, h *hosttest.Host) {
		neighbour := get(t, h, "neighbour/instance")
		for route, cause := range map[string]string{
			"panic": "panic: asked to", "exit": "it exited with status 7", "grow": "out of memory: it grew past its limit of 32 MiB",
		} {
			job, held := newStall(t), newStall(t)
			post(t, h, route+"/job?url="+job.url, "")
			pending := later(t, h, route+"/fetch?url="+held.url)
			job.await(t, 1)
			held.await(t, 1)
			for _, a := range []answer{<-later(t, h, route+"/"+route), <-pending} {
				require.Equal(t, 500, a.status)
				require.Contains(t, a.text, "the agent's module stopped: "+cause)
			}
			job.await(t, 2)
			require.Equal(t, "1", get(t, h, route+"/finished?count=1&wait=100"))
		}
		require.Equal(t, neighbour, get(t, h, "neighbour/instance"))
	})
}

func TestEndlessSynchronousWorkLetsOtherRequestsIn(t *testing.T) {
	config := hosttest.Config{Vars: map[string]string{"PERDURE_SYNCHRONOUS": "normal"}}
	onEach(t, withAlarms, config, func(t *testing.T, h *hosttest.Host) {
		post(t, h, "s/job?steps=2000000000", "")
		require.Equal(t, "0", get(t, h, "s/finished"))
		require.Equal(t, "context deadline exceeded", get(t, h, "other/sleep?ms=10"))
	})
}

func TestRefusedRequestsCreateNothing(t *testing.T) {
	onEach(t, withAlarms, hosttest.Config{}, func(t *testing.T, h *hosttest.Host) {
		status := func(credentials string) int {
			req, err := http.NewRequestWithContext(t.Context(), "POST", h.URL+"/v1/spaces/s/job", strings.NewReader("{}"))
			require.NoError(t, err)
			req.Header.Set("Authorization", credentials)
			return read(client.Do(req)).status
		}
		for _, credentials := range []string{"", "Bearer wrong", "Bearer " + token[1:], "Bearer " + token + "x"} {
			require.Equal(t, 401, status(credentials))
		}
		require.Equal(t, hosttest.Stats{}, stats(t, h, ""))
		require.NoDirExists(t, filepath.Join(h.Dir, "spaces"))
		require.Equal(t, 200, status("Bearer scoped"), "the module's authorizer decides")
		require.Equal(t, "1", get(t, h, "s/finished?count=1&wait=100"))
	})
}

func TestMoreRequestsThanTheGateTakesAtOnceAreAllAnswered(t *testing.T) {
	onEach(t, everyKind, hosttest.Config{}, func(t *testing.T, h *hosttest.Host) {
		const requests = 80
		statuses := make(chan int, requests)
		for i := range requests {
			req, err := http.NewRequestWithContext(t.Context(), "GET", h.URL+"/v1/spaces/s/about", nil)
			require.NoError(t, err)
			req.Header.Set("Authorization", []string{"Bearer scoped", "Bearer wrong"}[i%2])
			go func() { statuses <- read(client.Do(req)).status }()
		}
		counts := map[int]int{}
		for range requests {
			counts[<-statuses]++
		}
		require.Equal(t, map[int]int{200: requests / 2, 401: requests / 2}, counts)
	})
}

func TestNodeAndGoShareAFileAndItsLock(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.Node})
	const name = ".Ab é"
	post(t, h, ".Ab%20%C3%A9/job", "")
	require.Equal(t, "1", get(t, h, ".Ab%20%C3%A9/finished?count=1&wait=100"))
	path := sqlite.PathIn(filepath.Join(h.Dir, "spaces"), name)
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode().Perm())

	store, err := sqlite.Open(path, sqlite.Options{})
	require.NoError(t, err)
	_, err = store.Claim(t.Context(), storage.Claim{Owner: "go"})
	require.ErrorIs(t, err, storage.ErrOwned)
	require.NoError(t, h.Restart(t.Context()))
	_, err = store.Claim(t.Context(), storage.Claim{Owner: "go"})
	require.NoError(t, err)
	require.Contains(t, (<-later(t, h, ".Ab%20%C3%A9/job")).text, storage.ErrOwned.Error())

	require.NoError(t, store.Close())
	post(t, h, ".Ab%20%C3%A9/job", "")
	require.Equal(t, "2", get(t, h, ".Ab%20%C3%A9/finished?count=2&wait=100"))
}

func TestD1WorkOutlastsAnInvocationsQueries(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.D1, Vars: map[string]string{"PERDURE_D1_QUERIES": "50"}})
	servers := []*stall{newStall(t), newStall(t)}
	for i, server := range servers {
		server.requests.Store(1)
		post(t, h, fmt.Sprintf("s%d/job?steps=100&url=%s", i, server.url), "")
	}
	triggers := 0
	eventually(t, "cron triggers have finished both", func() bool {
		triggers++
		require.NoError(t, h.Cron(t.Context()))
		return servers[0].requests.Load() > 1 && servers[1].requests.Load() > 1
	})
	require.Greater(t, triggers, 1)
	eventually(t, "the log says why", func() bool { return strings.Contains(h.Output(), "queries are used up") })
	require.Equal(t, "1", get(t, h, "s0/finished?count=1&wait=5"))
	require.NotContains(t, h.Output(), "over the limit of queries")
}

func TestD1GivesTheSpaceBackWhenItsTimeIsUp(t *testing.T) {
	t.Parallel()
	h := start(t, hosttest.Config{Kind: hosttest.D1, AfterResponse: time.Second, Vars: map[string]string{"PERDURE_D1_LEASE": "3600"}})
	server := newStall(t)
	post(t, h, "s/job?url="+server.url, "")
	watcher := later(t, h, "s/finished?count=1&wait=100")
	eventually(t, "a cron trigger has taken over", func() bool {
		require.NoError(t, h.Cron(t.Context()))
		return server.requests.Load() == 2
	})
	require.Equal(t, "1", succeeded(t, <-watcher))
	eventually(t, "the log says why", func() bool { return strings.Contains(h.Output(), "time is up") })
	eventually(t, "every instance is gone", func() bool { return stats(t, h, "").Resident == 0 })
}
