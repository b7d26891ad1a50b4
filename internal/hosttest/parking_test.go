//go:build unix

package hosttest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/runner"
)

// waitAtGate is a command that runs until the test closes the gate.
const waitAtGate = "{ echo >> started; cat; } < gate; echo passed"

// startParking runs the stock agent on Durable Objects whose commands park almost at once.
func startParking(t *testing.T, commands int) (h *hosttest.Host, workspace string, gate *os.File) {
	config := stock(t, hosttest.Object)
	config.Vars["PERDURE_PARK"], config.Heartbeat = "50ms", time.Hour
	workspace = addRunner(t, &config, runner.Limits{Commands: commands})
	h = start(t, config)
	// The address is known only once the host listens.
	h.Vars["PERDURE_PUBLIC_URL"] = h.URL
	require.NoError(t, h.Restart(t.Context()))

	require.NoError(t, syscall.Mkfifo(filepath.Join(workspace, "gate"), 0o600))
	gate, err := os.OpenFile(filepath.Join(workspace, "gate"), os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = gate.Close() }) // it is closed already unless the test failed
	return h, workspace, gate
}

func TestTheRunnersCallBackWakesAParkedObject(t *testing.T) {
	t.Parallel()
	h, workspace, gate := startParking(t, 2)
	submit(t, h, "s", scripted.Script(bash(waitAtGate), bash("echo >> next")))
	eventually(t, "the command runs", func() bool { return lines(workspace, "started") == 1 })
	require.NotZero(t, resting(t, h, "s").Alarm, "a parked call has an alarm to fall back on")
	require.NoError(t, h.Evict(t.Context(), "s"))
	require.NoError(t, gate.Close())
	eventually(t, "the run goes on", func() bool { return lines(workspace, "next") == 1 })
	require.Zero(t, stats(t, h, "s").AlarmsFired)
}

func TestTwoHundredObjectsWaitForCommandsWithFewResident(t *testing.T) {
	const objects = 200
	t.Parallel()
	h, workspace, gate := startParking(t, objects)
	var ids []string
	for i := range objects {
		ids = append(ids, submit(t, h, fmt.Sprint("s", i), scripted.Script(bash(waitAtGate), scripted.Echo())))
	}
	eventually(t, "every command runs", func() bool { return lines(workspace, "started") == objects })
	require.NoError(t, gate.Close())
	for i, id := range ids {
		require.Contains(t, answerTo(t, h, fmt.Sprint("s", i), id), "passed")
	}
	require.Equal(t, objects, lines(workspace, "started"))
	s := stats(t, h, "")
	t.Logf("%d runs were in progress, with at most %d instances resident, counted as %d MiB", objects, s.PeakResident, s.PeakBytes>>20)
	require.LessOrEqual(t, s.PeakResident, 8)
}
