//go:build linux

package runner_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/runner/internal/journal"
)

// processesOf lists the processes of an operation's command.
func processesOf(op env.Op) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		environ, _ := os.ReadFile(path)
		if strings.Contains(string(environ), "PERDURE_OPERATION="+journal.Name(op.ID)+"\x00") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, pid)
		}
	}
	return pids
}

// supervisorOf finds the supervisor among the parents of the command's processes.
func supervisorOf(t *testing.T, op env.Op) int {
	for _, pid := range processesOf(op) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, _ := strings.Cut(string(status), "PPid:")
		var parent int
		_, _ = fmt.Sscan(rest, &parent)
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", parent)); string(name) == "perdure-supervisor\x00" {
			return parent
		}
	}
	t.Fatal("the command has no supervisor")
	return 0
}

// A harness with the runner inside it is killed while a command waits. The command ends with nobody
// there, and the next process gets all of its output and its exit code.
func TestACommandOutlivesItsHarness(t *testing.T) {
	atEveryLevel(t, func(t *testing.T, config runner.Config) {
		h := newHarness(t, open(t, config))
		op := h.op(gated)
		first := startChild(t, childOrders{Config: config, Op: &op})
		require.Equal(t, "before", first.line)
		first.kill()
		put(t, "", config.Workspace, "go")
		eventually(t, "the command ends", func() bool { return len(processesOf(op)) == 0 })
		require.Equal(t, gatedResult, h.do(op).Text)
		require.Equal(t, "ran\n", get(t, config.Workspace, "count"))
	})
}

// The runner is killed under a waiting client and comes back. The one call carries on from its
// offset, so that no output is lost or repeated.
func TestOutputResumesWhenTheRunnerRestarts(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	server := startChild(t, childOrders{Config: config, Listen: "127.0.0.1:0"})
	h := newHarness(t, connect(t, server.line))
	var output string
	result, err := h.Do(h.ctx, h.op(gated), func(text string) {
		if output += text; output == "before\n" {
			server = server.restart(t, config)
			put(t, "", config.Workspace, "go")
		}
	})
	require.NoError(t, err)
	require.Equal(t, gatedResult, result.Text)
	require.Equal(t, "before\nafter\n", output)
	require.Equal(t, "ran\n", get(t, config.Workspace, "count"))
}

// Another runner, with another journal, takes the address while a command runs.
func TestAReplacedRunnerRerunsNothing(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	server := startChild(t, childOrders{Config: config, Listen: "127.0.0.1:0"})
	h := newHarness(t, connect(t, server.line))
	op, replacement := h.op(gated), config
	replacement.Journal = t.TempDir()
	_, err := h.Do(h.ctx, op, func(string) { server = server.restart(t, replacement) })
	require.ErrorIs(t, err, env.ErrUnknown)
	require.NotErrorIs(t, err, env.ErrReplaced)
	_, err = h.Do(h.ctx, h.op(gated), nil)
	require.ErrorIs(t, err, env.ErrReplaced)

	put(t, "", config.Workspace, "go")
	require.Equal(t, gatedResult, newHarness(t, connect(t, server.restart(t, config).line)).do(op).Text)
	require.Equal(t, "ran\n", get(t, config.Workspace, "count"))
}

// The supervisor dies, as it would with its machine. Nobody can know how the command would have ended.
func TestALostCommandIsUnknownAndLeavesNothing(t *testing.T) {
	atEveryLevel(t, func(t *testing.T, config runner.Config) {
		h := newHarness(t, open(t, config))
		op := h.op(env.Bash{Command: "echo ran >>count; setsid sleep 120 & echo started; wait"})
		h.start(op)
		require.NoError(t, syscall.Kill(supervisorOf(t, op), syscall.SIGKILL))
		for range 2 {
			_, err := h.Do(h.ctx, op, nil)
			require.ErrorIs(t, err, env.ErrUnknown)
		}
		_, err := h.Cancel(h.ctx, op)
		require.ErrorIs(t, err, env.ErrUnknown)
		eventually(t, "no process is left", func() bool { return len(processesOf(op)) == 0 })
		require.Equal(t, "ran\n", get(t, config.Workspace, "count"))
	})
}

// storm kills the runner at a seeded moment of each operation, and returns how many kills came
// before the result.
func storm(t *testing.T, rounds int, prepare func(workspace string), args func(round int) env.Args, check func(workspace string, landed int, settled bool)) (interrupted int) {
	config := newConfig(t)
	prepare(config.Workspace)
	server := startChild(t, childOrders{Config: config, Listen: "127.0.0.1:0"})
	h := newHarness(t, connect(t, server.line))
	began := time.Now()
	require.False(t, h.do(h.op(args(0))).Failed)
	span, random := time.Since(began), rand.New(rand.NewPCG(1, 2))
	for round := 1; round <= rounds; round++ {
		op, finished := h.op(args(round)), make(chan error, 1)
		go func() {
			result, err := h.Do(h.ctx, op, nil)
			if result.Failed {
				err = fmt.Errorf("failed: %s", result.Text)
			}
			finished <- err
		}()
		time.Sleep(time.Duration(random.Float64() * float64(span))) // chooses the moment; waits for nothing
		server.kill()
		interrupted += 1 - len(finished)
		check(config.Workspace, round, false)
		server = server.restart(t, config)
		require.NoError(t, <-finished)
		check(config.Workspace, round+1, true)
		_, err := h.Info(h.ctx) // so that the next kill does not just hit the sandbox's trial
		require.NoError(t, err)
	}
	t.Logf("%d of %d kills came before the result", interrupted, rounds)
	return interrupted
}

func TestCommandsRunOnceWhenTheRunnerIsKilledAtRandom(t *testing.T) {
	t.Parallel()
	require.Positive(t, storm(t, 40, func(string) {},
		func(round int) env.Args { return env.Bash{Command: fmt.Sprintf("echo %d >>log", round)} },
		func(workspace string, landed int, settled bool) {
			var want string
			for round := range landed {
				want += fmt.Sprintln(round)
			}
			if settled {
				require.Equal(t, want, get(t, workspace, "log"))
			}
		}))
}

// The runner is killed during an edit that would apply twice if it were simply repeated.
func TestAKilledEditIsWholeAndLandsOnce(t *testing.T) {
	t.Parallel()
	padding := strings.Repeat("a line that makes the write take a while\n", 50_000)
	content := func(edits int) string { return padding + strings.Repeat("+", edits) + "END" }
	require.Positive(t, storm(t, 40, func(workspace string) { put(t, content(0), workspace, "f") },
		func(int) env.Args { return env.Edit{Path: "f", OldText: "END", NewText: "+END"} },
		func(workspace string, landed int, settled bool) {
			got := get(t, workspace, "f")
			require.True(t, got == content(landed) || !settled && got == content(landed+1), "after %d edits the file ends in %q", landed, got[max(0, len(got)-50):])
			if settled {
				require.Equal(t, []string{"f"}, names(t, workspace))
			}
		}))
}

func TestProcessesShareAJournal(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h := newHarness(t, open(t, config))
	op := h.op(gated)
	children := []*child{startChild(t, childOrders{Config: config, Op: &op}), startChild(t, childOrders{Config: config, Op: &op})}
	put(t, "", config.Workspace, "go")
	require.Equal(t, gatedResult, h.do(op).Text)
	require.False(t, slices.ContainsFunc(children, func(c *child) bool { return c.line != "before" }))
	require.Equal(t, "ran\n", get(t, config.Workspace, "count"))
}
