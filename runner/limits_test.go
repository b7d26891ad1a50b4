//go:build linux

package runner_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/runner/internal/journal"
)

// A command ignores SIGTERM, and one of its children has left its session and its parent.
func TestStoppingEndsTheWholeTree(t *testing.T) {
	atEveryLevel(t, func(t *testing.T, config runner.Config) {
		h := newHarness(t, open(t, config))
		op := h.op(env.Bash{Command: "trap '' TERM; (setsid sleep 120 &); echo so far; sleep 120"})
		h.start(op)
		require.NotEmpty(t, processesOf(op))
		result, err := h.Cancel(h.ctx, op)
		require.NoError(t, err)
		require.Equal(t, "so far\n[cancelled]", result.Text)
		require.Empty(t, processesOf(op))

		op = h.op(env.Bash{Command: "(setsid sleep 120 >/dev/null 2>&1 &); echo left"})
		require.Equal(t, "left\n", h.do(op).Text)
		require.Empty(t, processesOf(op))
	})
}

func TestTimeoutsHaveADefaultAndACeiling(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	config.Limits = runner.Limits{Timeout: 50 * time.Millisecond, MaxTimeout: 80 * time.Millisecond}
	h := newHarness(t, open(t, config))
	require.Equal(t, "[timed out after 50ms]", h.bash("exec sleep 120").Text)
	require.Equal(t, "[timed out after 80ms]", h.do(h.op(env.Bash{Command: "exec sleep 120", Timeout: 1e300})).Text)
}

// A command prints 200 MB with no line break.
func TestAFloodOfOutputStaysBounded(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h := newHarness(t, open(t, config))
	op, shown := h.op(env.Bash{Command: "head -c 200000000 /dev/zero; printf end; touch printed; until [ -e go ]; do sleep 0.02; done"}), 0
	h.start(op)
	eventually(t, "all is printed", func() bool { return len(names(t, config.Workspace)) > 0 })
	_, peak, _ := strings.Cut(get(t, fmt.Sprintf("/proc/%d/status", supervisorOf(t, op))), "RssAnon:")
	var kilobytes int
	_, err := fmt.Sscan(peak, &kilobytes)
	require.NoError(t, err)
	require.Less(t, kilobytes, 64<<10)
	put(t, "", config.Workspace, "go")

	result, err := h.Do(h.ctx, op, func(text string) { shown += len(text) })
	require.NoError(t, err)
	require.Equal(t, "\ufffd\n[199967235 bytes of output left out]\n\ufffdend", result.Text)
	require.Less(t, shown, 2<<20)
	require.Less(t, len(get(t, config.Journal, "ops", journal.Name(op.ID)+".out")), 1<<20+100)

	config.Limits.Output = 1 << 20
	require.Contains(t, newHarness(t, open(t, config)).bash("yes").Text, "over the limit of 1048576 bytes of output")
}

func TestTooManyProcessesStopTheCommand(t *testing.T) {
	atEveryLevel(t, func(t *testing.T, config runner.Config) {
		config.Limits.Processes = 10
		h := newHarness(t, open(t, config))
		op := h.op(env.Bash{Command: "for i in $(seq 20); do sleep 120 & done; wait"})
		require.Contains(t, h.do(op).Text, "over the limit of 10 processes")
		require.Empty(t, processesOf(op))
	})
}

func TestABusyRunnerRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	config.Limits = runner.Limits{Commands: 1, Operations: 3}
	h := newHarness(t, open(t, config))
	first, second := h.op(gated), h.op(env.Bash{Command: "echo second"})
	h.start(first)
	_, err := open(t, config).Do(h.ctx, second, nil)
	require.ErrorIs(t, err, env.ErrUnreachable)
	require.ErrorContains(t, err, "limit of 1 commands")
	require.False(t, h.do(h.op(env.Write{Path: "go"})).Failed)
	require.Equal(t, gatedResult, h.do(first).Text)
	require.Equal(t, "second\n", h.do(second).Text)

	_, err = h.Do(h.ctx, h.op(env.Write{Path: "f"}), nil)
	require.ErrorIs(t, err, env.ErrUnreachable)
	require.ErrorContains(t, err, "limit of 3 unreleased")
	h.releaseAll()
	require.Contains(t, h.bash("#%s", strings.Repeat("x", 121<<10)).Text, "Write it to a file")
	require.Equal(t, "fits", h.output("echo fits #%s", strings.Repeat("x", 119<<10)))
}

func TestRunnersThatShareAJournalShareItsLimit(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	config.Limits.Operations = 4
	h := newHarness(t, open(t, config))
	runners := []env.Env{h.Env, open(t, config)}
	for range 2 {
		for i := range 6 {
			_, err := runners[i%2].Do(h.ctx, h.op(env.Write{Path: "f"}), nil)
			require.Equal(t, i >= 4, errors.Is(err, env.ErrUnreachable), "operation %d: %v", i, err)
		}
		_, err := h.Cancel(h.ctx, h.op(env.Write{Path: "f"}))
		require.NoError(t, err)
		h.releaseAll()
	}
}

// onSmallDisk serves a runner that finds a file system of 1 MiB at folder, and returns the path by
// which the test reaches that.
func onSmallDisk(t *testing.T, config runner.Config, folder string) (*harness, string) {
	server := startChild(t, childOrders{Config: config, Listen: "127.0.0.1:0"},
		"unshare", "-Urm", "sh", "-c", `mount -t tmpfs -o size=1m tmpfs "$0" && exec "$1"`, folder, os.Args[0])
	return newHarness(t, connect(t, server.line)), fmt.Sprintf("/proc/%d/root%s", server.Process.Pid, folder)
}

func fill(t *testing.T, disk string) (free func()) {
	path := filepath.Join(disk, "filler")
	require.ErrorIs(t, os.WriteFile(path, make([]byte, 2<<20), 0o600), syscall.ENOSPC)
	return func() { require.NoError(t, os.Remove(path)) }
}

// The workspace's disk fills in the middle of a write.
func TestAFullWorkspaceKeepsTheOldFile(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h, disk := onSmallDisk(t, config, config.Workspace)
	put(t, "old", disk, "f")
	result := h.do(h.op(env.Write{Path: "f", Content: strings.Repeat("x", 2<<20)}))
	require.Equal(t, env.Result{Text: "f: no space left on device", Failed: true}, result)
	require.Equal(t, "old", get(t, disk, "f"))
	require.Equal(t, []string{"f"}, names(t, disk))
}

func TestAFullJournalStartsNothingAndLosesNoExitCode(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h, disk := onSmallDisk(t, config, config.Journal)
	running := h.op(env.Bash{Command: "echo before; until [ -e go ]; do sleep 0.02; done; seq 20000; exit 3"})
	h.start(running)
	free := fill(t, disk)
	refused := []env.Op{h.op(env.Bash{Command: "echo ran >>count"}), h.op(env.Write{Path: "f", Content: "x"})}
	for _, op := range refused {
		_, err := h.Do(h.ctx, op, nil)
		require.ErrorIs(t, err, env.ErrUnreachable)
		require.ErrorContains(t, err, "no space left")
	}
	require.Empty(t, names(t, config.Workspace))

	put(t, "", config.Workspace, "go")
	result := h.do(running)
	require.Equal(t, 3, *result.ExitCode)
	require.Contains(t, result.Text, "before\n")
	require.Contains(t, result.Text, "could not store all of the output")
	require.NoError(t, h.Release(h.ctx, env.Mark{Place: h.info.Place, Nonce: h.last.Nonce, Below: 2}))

	free()
	for _, op := range refused {
		require.False(t, h.do(op).Failed)
	}
	require.Equal(t, "ran\n", get(t, config.Workspace, "count"))
}

func TestReleaseLeavesOnlyASmallMark(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h := newHarness(t, open(t, config))
	h.output("echo confidential")
	h.do(h.op(env.Write{Path: "confidential", Content: "confidential"}))
	abandoned := h.op(gated)
	h.start(abandoned)
	h.releaseAll()
	eventually(t, "a command that was given up ends", func() bool { return len(processesOf(abandoned)) == 0 })
	require.Empty(t, names(t, config.Journal, "ops"))
	marks := names(t, config.Journal, "marks")
	require.Len(t, marks, 1)
	require.Len(t, get(t, config.Journal, "marks", marks[0]), 32)
	require.NoError(t, filepath.WalkDir(config.Journal, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(get(t, path), "confidential") {
			return errors.New(path + " still holds the text")
		}
		return err
	}))
}

func TestAnOperationCostsNoMoreBesideManyUnreleasedOnes(t *testing.T) {
	h := newHarness(t, open(t, newConfig(t)))
	write := func() { h.do(h.op(env.Write{Path: "f"})) }
	few := testing.AllocsPerRun(5, write)
	for range 300 {
		_, err := h.Cancel(h.ctx, h.op(env.Write{Path: "f"}))
		require.NoError(t, err)
	}
	require.Less(t, testing.AllocsPerRun(5, write), few+100)
}
