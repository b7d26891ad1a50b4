//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env/envtest"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

func TestEnvironmentsConformInsideEachRuntime(t *testing.T) {
	onEach(t, []Kind{chromium, durableObject, node}, func(t *testing.T, kind Kind) {
		r := newRig(t, scripted.New())
		environments := []string{"virtual", "remote"}
		if kind.Name == node.Name {
			environments, r.vars["PERDURE_NODE_WORKSPACE"] = append(environments, "node"), r.dir
		}
		h := r.start(kind.with(func(c *hosttest.Config) { c.Module = hosttest.Module(t, "./internal/e2e/testdata/environments") }))
		for _, name := range environments {
			for i, c := range envtest.Cases() {
				if c.Shell && name == "virtual" {
					continue
				}
				t.Run(name+"/"+c.Name, func(t *testing.T) {
					s := &space{h, t, fmt.Sprint(name, i)}
					require.NoError(t, os.Mkdir(r.path(s.name), 0o700))
					require.Equal(t, "<nil>", string(s.expect(200, "POST", "/check", object{"case": i, "env": name, "folder": r.path(s.name)})))
				})
			}
		}
	})
}

// inNodeWorkspace starts Node on a folder of its own, where the rig finds files as it does a runner's.
func inNodeWorkspace(t *testing.T) (s *space, folder string) {
	r := newRig(t, scripted.New())
	folder = r.path("workspaces", "node")
	require.NoError(t, os.Mkdir(folder, 0o700))
	r.vars["PERDURE_NODE_WORKSPACE"] = folder
	return r.start(node).in(t, "s"), folder
}

func TestNodesShellAsksFirstAndRerunsNothingAfterAKill(t *testing.T) {
	t.Parallel()
	s, folder := inNodeWorkspace(t)
	approve := func() {
		q := s.question()
		require.True(t, q.Approval)
		s.expect(204, "POST", "/questions/"+q.ID+"/answer", object{"approve": true})
	}
	g := s.gate()
	id := s.play(g.step(), scripted.Echo())
	s.question()
	require.Empty(t, s.rig.read(g.name))
	approve()
	g.reached()
	require.NotEmpty(t, processesIn(folder))
	require.NoError(t, s.Restart(t.Context()))
	require.Contains(t, s.answer(id), "outcome unknown")
	eventually(t, "the command has ended with Node", func() bool { return len(processesIn(folder)) == 0 })
	g.ranOnce()

	id = s.play(bash("env"), scripted.Echo())
	approve()
	require.NotContains(t, s.answer(id), "SETTINGS")
}

func TestNodesFileToolsFollowLinksOnlyInsideTheWorkspace(t *testing.T) {
	t.Parallel()
	s, folder := inNodeWorkspace(t)
	outside := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(outside, "f"), []byte("outside"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "tool"), []byte("old"), 0o700))
	require.NoError(t, syscall.Mkfifo(filepath.Join(folder, "pipe"), 0o600))
	for link, target := range map[string]string{"folder": outside, "file": filepath.Join(outside, "f"), "alias": "tool"} {
		require.NoError(t, os.Symlink(target, filepath.Join(folder, link)))
	}
	write := func(path string) scripted.Step { return scripted.Call("write", object{"path": path, "content": "new"}) }
	read := func(path string) scripted.Step { return scripted.Call("read", object{"path": path}) }
	s.answer(s.play(scripted.Parallel(read("file"), read("folder/f"), write("file"), write("folder/new/f"), read("pipe"), write("alias"))))
	results := strings.Join(s.texts("c", core.KindTool), "\n")
	require.Equal(t, 4, strings.Count(results, "is outside the workspace"), results)
	require.Contains(t, results, "pipe: is not a regular file")
	require.NoDirExists(t, filepath.Join(outside, "new"))
	require.Equal(t, "new", s.rig.read("tool"))
	info, err := os.Stat(filepath.Join(folder, "tool"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode())
}

// Node is killed while it writes the new content, or just after the rename.
func TestAKillOfNodeInAnEditTearsNothingAndTellsTheTruth(t *testing.T) {
	t.Parallel()
	s, folder := inNodeWorkspace(t)
	j, file := newJob(storm{atWrites: true}), filepath.Join(folder, "file")
	require.NoError(t, os.WriteFile(file, []byte(j.content(0)), 0o600))
	names := func() int {
		entries, err := os.ReadDir(folder)
		require.NoError(t, err)
		return len(entries)
	}
	edits := 0
	for _, whileWriting := range []bool{true, false} {
		old, err := os.Stat(file)
		require.NoError(t, err)
		id := s.play(scripted.Call("edit", object{"path": "file", "old_text": "end", "new_text": "+end"}), scripted.Echo())
		j.await(t, func() bool {
			now, _ := os.Stat(file)
			return whileWriting && names() > 1 || !os.SameFile(old, now)
		})
		require.NoError(t, s.Restart(t.Context()))
		if answer := s.answer(id); !whileWriting || !strings.Contains(answer, "outcome unknown") {
			require.Equal(t, "Edited file at line 1.", answer)
			edits++
		}
		require.True(t, s.rig.read("file") == j.content(edits), "the file is not what the model was told")
		require.Equal(t, 1, names(), "a temporary file was left")
	}
}

func TestNodesShellReadsNoStartUpFile(t *testing.T) {
	hosttest.Module(t, hosttest.StockAgent) // built before the home folder changes
	r := newRig(t, scripted.New())
	home := r.path("workspaces", "node")
	require.NoError(t, os.Mkdir(home, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".bashrc"), []byte("touch was-read\n"), 0o600))
	r.vars["PERDURE_NODE_WORKSPACE"] = home
	t.Setenv("HOME", home)
	s := r.start(node).in(t, "s")
	s.expect(202, "POST", "/conversations/c/messages", object{"text": scripted.Script(scripted.Call("bash", object{"command": "touch ran"}))})
	s.expect(204, "POST", "/questions/"+s.question().ID+"/answer", object{"approve": true})
	require.Eventually(t, func() bool { _, err := os.Stat(filepath.Join(home, "ran")); return err == nil }, time.Minute, 10*time.Millisecond)
	require.NoFileExists(t, filepath.Join(home, "was-read"))
}
