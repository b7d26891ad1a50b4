//go:build !wasip1

package project_test

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/tools"
	"github.com/perdure/perdure/tools/project"
)

func open(t *testing.T) (*exttest.Rig, *exttest.Workspace) {
	config := exttest.With(tools.Coding(), project.Extension())
	w := exttest.NewWorkspace(t, &config)
	return exttest.New(t, config), w
}

func TestThePromptKeepsTheFileAsItWasUntilTheContextStartsAgain(t *testing.T) {
	r, w := open(t)
	require.Empty(t, r.Prompt("before"))
	w.Write("AGENTS.md", "Use tabs.")
	first := r.Prompt("a")
	require.Contains(t, first, "Use tabs.")

	w.Write("AGENTS.md", "Use spaces.")
	r.Restart()
	trips := w.Trips.Load()
	require.Equal(t, first, r.Prompt("a"))
	require.EqualValues(t, 1, w.Trips.Load()-trips, "only the run's own probe")
	require.Empty(t, r.Prompt("before"))
	require.Contains(t, r.Prompt("b"), "Use spaces.")
	_, err := r.Conversation("a").Fork(t.Context(), "fork", 0)
	require.NoError(t, err)
	require.Equal(t, first, r.Prompt("fork"))

	require.NoError(t, r.Conversation("a").Reset(t.Context()))
	require.Contains(t, r.Prompt("a"), "Use spaces.")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	r, w := open(t)
	get := func(content string) project.File {
		w.Write("AGENTS.md", content)
		return exttest.Call[project.File](r, "project/get", nil)
	}
	for _, content := range []string{"# Né\nb", "\ufeff# Né\r\nb\r\n\r\n", "\n# Né\rb\r"} {
		require.Equal(t, project.File{Path: "AGENTS.md", Text: "# Né\nb"}, get(content))
	}
	require.Contains(t, get("\xff\xfe#\x00 \x00").Problem, "save it as UTF-8")
	require.Contains(t, r.Prompt("utf16"), "could not be read")
	require.True(t, get(strings.Repeat("界", project.MaxBytes)).Truncated)
	require.Contains(t, r.Prompt("long"), "Read AGENTS.md for the rest")
}

func TestARunStartsWithoutAnUnreachableRunnerAndGetsTheFileLater(t *testing.T) {
	config := exttest.With(tools.Coding(), project.Extension())
	w := exttest.NewWorkspace(t, &config)
	w.Write("AGENTS.md", "Use tabs.")
	synctest.Test(t, func(t *testing.T) {
		r, start := exttest.New(t, config), time.Now()
		w.Down.Store(true)
		require.Empty(t, r.Prompt("a"))
		require.Equal(t, 2*time.Second, time.Since(start), "on the fake clock: the run's one probe, and no second wait")
		w.Down.Store(false)
		require.Contains(t, r.Prompt("a"), "Use tabs.")
	})
}

func TestLookingCreatesNoWorkspaceAndNeedsNone(t *testing.T) {
	config, root := exttest.With(project.Extension()), t.TempDir()
	require.Empty(t, exttest.New(t, config).Prompt("a"))

	shared, err := runner.Open(runner.Config{Root: root, Journal: t.TempDir(), Sandbox: "none"})
	require.NoError(t, err)
	defer func() { require.NoError(t, shared.Close()) }()
	config.Env = func(*durable.Engine) env.Env { return shared }
	require.Empty(t, exttest.New(t, config).Prompt("a"))
	made, err := os.ReadDir(root)
	require.NoError(t, err)
	require.Empty(t, made)
}
