//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

// Cloudflare lets six requests wait for their headers, and queues the rest. If silent commands held
// theirs back for a heartbeat, the first of these would time out before the last had started.
func TestSilentCommandsDoNotUseUpAWorkersConnections(t *testing.T) {
	const commands = 36
	t.Parallel()
	r := newRig(t, scripted.New())
	s := r.start(durableObject).in(t, "s")
	s.answer(s.play(bash(": >started")))
	pipe := filepath.Join(filepath.Dir(r.find("started")), "pipe")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	held, err := os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = held.Close() }) // it is closed already unless the test failed

	wait := scripted.Call("bash", object{"command": "{ echo >>started; read; } <pipe; true", "timeout": 45})
	id := s.play(scripted.Parallel(slices.Repeat([]scripted.Step{wait}, commands)...))
	eventually(t, "all have started", func() bool { return len(r.read("started")) == commands })
	require.NoError(t, held.Close())
	s.answer(id)
	require.Equal(t, slices.Repeat([]string{"[no output]"}, commands+1), s.texts("c", core.KindTool))
}

// An invocation may send 50 requests on the free plan. A run that needs more goes on in the next.
func TestARunOutlastsAnInvocationsSubrequests(t *testing.T) {
	const commands = 60
	t.Parallel()
	r := newRig(t, scripted.New())
	s := r.start(durableObject.with(func(c *hosttest.Config) { c.Subrequests, c.Heartbeat = 50, 2*time.Second })).in(t, "s")
	id := s.play(slices.Repeat([]scripted.Step{bash("echo >>count")}, commands)...)
	eventually(t, "the alarms have got through the run", func() bool { return len(r.read("count")) >= commands })
	require.Equal(t, "done", s.answer(id))
	require.Equal(t, strings.Repeat("\n", commands), r.read("count"))
	require.Equal(t, slices.Repeat([]string{"[no output]"}, commands), s.texts("c", core.KindTool))
	require.Contains(t, s.Output(), "over the limit of subrequests")
}
