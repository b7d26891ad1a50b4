//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

const diskMiB = 8

// onSmallDisk starts a command in a mount namespace of its own, where folder is a small disk.
func onSmallDisk(folder string) []string {
	return []string{"unshare", "-Urm", "sh", "-c", fmt.Sprintf(`mkdir -p "$0" && mount -t tmpfs -o size=%dm tmpfs "$0" && exec "$@"`, diskMiB), folder}
}

// seenBy is the path by which the test reaches a path of that process's.
func seenBy(h *hosttest.Host, path string) string {
	return fmt.Sprintf("/proc/%d/root%s", h.Pid(), path)
}

func fill(t *testing.T, disk string) (free func()) {
	filler := filepath.Join(disk, "filler")
	require.ErrorIs(t, os.WriteFile(filler, make([]byte, 2*diskMiB<<20), 0o600), syscall.ENOSPC)
	return func() { require.NoError(t, os.Remove(filler)) }
}

// The store's disk fills while a command runs, so that its result cannot be stored for a while.
func TestAFullDiskUnderTheStoreLosesNothing(t *testing.T) {
	onEach(t, []Kind{native, wazero}, func(t *testing.T, kind Kind) {
		r := newRig(t, scripted.New())
		disk := r.path("home", "spaces")
		s := r.start(kind.with(func(c *hosttest.Config) { c.Command = slices.Concat(onSmallDisk(disk), c.Command) })).in(t, "s")
		g := s.gate()
		id := s.play(g.step(), scripted.Echo())
		g.reached()

		free := fill(t, seenBy(s.Host, disk))
		var acknowledged []string
		eventually(t, "a message is refused", func() bool {
			status, answer := s.try("POST", "/conversations/aside/messages", core.Input{Text: strings.Repeat("x", 4096)})
			if status == 202 {
				acknowledged = append(acknowledged, decode[struct{ Submission string }](t, answer).Submission)
				return false
			}
			require.Equal(t, 507, status, "%s", answer)
			return true
		})
		g.open()
		eventually(t, "the command ends", func() bool { return len(processesIn(filepath.Dir(r.find(g.name)))) == 0 })
		s.expect(507, "POST", "/conversations/aside/messages", core.Input{Text: strings.Repeat("y", 1<<20)})
		require.Len(t, s.texts("c", core.KindUser), 1, "what is stored can still be read")

		free()
		require.Equal(t, "before\nafter\n", s.answer(id))
		g.ranOnce()
		for _, id := range acknowledged {
			s.answer(id)
		}
		s.answer(s.send("aside", core.Input{Text: "afterwards"}))
		require.Len(t, s.texts("aside", core.KindUser), len(acknowledged)+1)
	})
}

// The disk of the runner's journal and workspaces fills. The run waits, and goes on once there is room.
func TestAFullDiskUnderTheRunnerDoublesAndTearsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, scripted.New(), onSmallDisk("../workspaces")...)
	s := r.start(native).in(t, "s")
	disk := seenBy(r.runner, r.path("workspaces"))
	read := func(name string) string {
		paths, _ := filepath.Glob(filepath.Join(disk, "*", name))
		require.Len(t, paths, 1)
		content, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		return string(content)
	}
	s.answer(s.play(scripted.Call("write", object{"path": "file", "content": "end"})))

	free := fill(t, disk)
	id := s.play(scripted.Call("edit", object{"path": "file", "old_text": "end", "new_text": "+end"}), bash("echo ran >>count; echo real"), scripted.Echo())
	eventually(t, "the run says why it waits", func() bool { return strings.Contains(s.submission(id).Reason, "no space left") })
	require.Equal(t, "end", read("file"))
	free()
	require.Equal(t, "real\n", s.answer(id))
	require.Equal(t, []string{"+end", "ran\n"}, []string{read("file"), read("count")})
}
