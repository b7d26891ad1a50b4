//go:build linux

package runner_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner"
)

// Links in the workspace lead out of it, to a file and to a folder.
func TestFileToolsFollowNoLinkOutside(t *testing.T) {
	t.Parallel()
	config, outside := newConfig(t), t.TempDir()
	put(t, "private", outside, "file")
	relative, err := filepath.Rel(config.Workspace, outside)
	require.NoError(t, err)
	for name, target := range map[string]string{"absolute": outside + "/file", "folder": relative, "dangling": relative + "/new"} {
		require.NoError(t, os.Symlink(target, filepath.Join(config.Workspace, name)))
	}
	h := newHarness(t, open(t, config))
	for _, path := range []string{"absolute", "folder/file", "folder/new", "dangling", "folder", outside + "/file", config.Workspace + "x/f"} {
		for _, args := range []env.Args{
			env.Read{Path: path}, env.Write{Path: path}, env.Edit{Path: path, OldText: "private"},
			env.Ls{Path: path}, env.Find{Path: path, Pattern: "*"}, env.Grep{Path: path, Pattern: "private"},
		} {
			require.Contains(t, h.do(h.op(args)).Text, "is outside the workspace", "%T %s", args, path)
		}
	}
	require.Equal(t, "No matches.", h.do(h.op(env.Grep{Pattern: "private"})).Text)
	require.Equal(t, []string{"file"}, names(t, outside))
	require.Equal(t, "private", get(t, outside, "file"))
}

func TestAChangeKeepsModeAndLinks(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h := newHarness(t, open(t, config))
	h.output("mkdir a b; echo old >b/script; chmod 751 b/script; ln -s ../b/script a/link; ln -s a/link first")
	require.False(t, h.do(h.op(env.Edit{Path: "first", OldText: "old", NewText: "new"})).Failed)
	require.Equal(t, "new\n751\n../b/script\nscript", h.output("cat b/script; stat -c %%a b/script; readlink a/link; ls -A b"))
}

func TestANamedPipeHangsNoTool(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	put(t, "text", config.Workspace, "file")
	for _, name := range []string{"pipe", ".gitignore"} {
		require.NoError(t, syscall.Mkfifo(filepath.Join(config.Workspace, name), 0o600))
	}
	h := newHarness(t, open(t, config))
	for _, args := range []env.Args{env.Read{Path: "pipe"}, env.Write{Path: "pipe"}, env.Edit{Path: "pipe"}, env.Grep{Path: "pipe", Pattern: "x"}} {
		require.Equal(t, "pipe: is not a regular file", h.do(h.op(args)).Text)
	}
	require.Equal(t, "pipe: is not a folder", h.do(h.op(env.Ls{Path: "pipe"})).Text)
	require.True(t, h.do(h.op(env.Write{Path: "pipe/below/f"})).Failed)
	require.Equal(t, "file:1:text", h.do(h.op(env.Grep{Pattern: "text"})).Text)
}

// The runner's machine was rebuilt, and the files that the model believes in are gone.
func TestAWipedWorkspaceIsAnnouncedOnce(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	h := newHarness(t, open(t, runner.Config{Root: root}))
	used := func(args env.Args) env.Op {
		op := h.op(args)
		op.Used = true
		return op
	}
	require.Equal(t, "[the folder is empty]", h.do(h.op(env.Ls{})).Text)
	for _, args := range []env.Args{env.Bash{Command: "true"}, env.Write{Path: "f"}, env.Ls{}} {
		require.NoError(t, os.RemoveAll(filepath.Join(root, h.workspace)))
		require.True(t, h.do(used(env.Raw{Path: "AGENTS.md"})).NotFound)
		op := used(args)
		first := h.do(op).Text
		require.True(t, strings.HasPrefix(first, "[The workspace was not found"), first)
		if env.Changes(op.Kind) {
			require.Equal(t, first, h.do(op).Text)
		}
		require.NotContains(t, h.do(used(args)).Text, "not found")
	}
}

func TestADeletedJournalGetsANewIdentity(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	h := newHarness(t, open(t, config))
	op := h.op(env.Bash{Command: "echo ran >>count"})
	h.do(op)
	require.Equal(t, h.info, newHarness(t, open(t, config)).info)
	orphan := h.op(env.Bash{Command: "echo started; sleep 120"})
	h.start(orphan)
	require.NoError(t, os.RemoveAll(config.Journal))
	eventually(t, "a command that nobody can reach ends", func() bool { return len(processesOf(orphan)) == 0 })
	_, err := h.Do(h.ctx, op, nil)
	require.ErrorIs(t, err, env.ErrReplaced)
	require.Equal(t, "ran", newHarness(t, h.Env).output("cat count"))
}

func TestUnsafeConfigurationsAreRefused(t *testing.T) {
	t.Parallel()
	folder, other, newer, damaged := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	put(t, `{"format":2}`, newer, "journal.json")
	put(t, `{"form`, damaged, "journal.json")
	require.NoError(t, os.Symlink(folder, other+"/link"))
	for want, config := range map[string]runner.Config{
		"either a workspace":     {Journal: other},
		"needs a journal":        {Workspace: folder},
		"is not a folder":        {Workspace: folder + "/missing", Journal: other},
		"j must be kept":         {Workspace: folder, Journal: other + "/link/j"},
		"store must be kept":     {Workspace: folder, Journal: other, Secret: []string{folder + "/store"}},
		"k must be kept":         {Workspace: folder, Journal: other + "/k", Grants: runner.Grants{Write: []string{other}}},
		"commands must not see":  {Workspace: folder, Journal: other, Grants: runner.Grants{Read: []string{other}}},
		"where workspaces are":   {Root: folder, Journal: folder + "/journal"},
		"cannot grant a path":    {Root: folder, Grants: runner.Grants{Read: []string{other + "/missing"}}},
		"must be auto, full":     {Root: folder, Sandbox: "off"},
		"has format 2":           {Root: folder, Journal: newer},
		"journal.json is damage": {Root: folder, Journal: damaged},
	} {
		_, err := runner.Open(config)
		require.ErrorContains(t, err, want)
	}
	require.Equal(t, []string{"journal.json"}, names(t, newer))
}

// The fixture holds an operation at each point where a runner can die. Never regenerate it: every
// release must finish this work.
func TestAFormat1JournalIsFinished(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	require.NoError(t, os.CopyFS(top, os.DirFS("testdata/format1")))
	h := newHarness(t, open(t, runner.Config{Workspace: top + "/workspace", Journal: top + "/journal"}))
	require.Equal(t, "fixture", h.info.Journal)
	h.last.Nonce = "old"
	command := func(name string) env.Args { return env.Bash{Command: "echo " + name + " | tee -a log; exit 3"} }
	edit := func(path string) env.Args { return env.Edit{Path: path, OldText: "end", NewText: "+end"} }
	for _, step := range []struct {
		args env.Args
		want string // empty for an unknown outcome
	}{
		{command("released"), ""},
		{command("finished"), "finished\n[exit code 3]"},
		{command("unclaimed"), "unclaimed\n[exit code 3]"},
		{command("lost"), ""},
		{command("torn"), "torn\n\n[the runner could not store all of the output; its disk may be full]\n[exit code 3]"},
		{command("cancelled"), "Cancelled before it started."},
		{edit("half-written"), "Edited half-written at line 1."},
		{edit("staged"), "Edited staged at line 1."},
		{edit("renamed"), "Edited renamed at line 1."},
		{edit("swept"), ""},
	} {
		result, err := h.Do(h.ctx, h.op(step.args), nil)
		if step.want == "" {
			require.ErrorIs(t, err, env.ErrUnknown, step.args)
		} else {
			require.NoError(t, err, step.args)
			require.Equal(t, step.want, result.Text)
		}
	}
	require.Equal(t, "half-written:+end\nlog:unclaimed\nrenamed:+end\nstaged:+end\nswept:end", h.output("grep '' $(ls -A)"))
}
