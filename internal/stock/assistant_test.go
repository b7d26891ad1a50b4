//go:build !wasip1

package stock

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/tools"
	"github.com/perdure/perdure/tools/memory"
	"github.com/perdure/perdure/tools/schedule"
)

func TestTheAssistantAddsNoRowToAFirstAnswerOrToATurn(t *testing.T) {
	rows := func(withAssistant bool) (first, later int64) {
		config := exttest.With(tools.Coding())
		if withAssistant {
			config.Agent.Extensions = append(config.Agent.Extensions, assistant(func(string) string { return "" })...)
		}
		w := exttest.NewWorkspace(t, &config)
		r := exttest.New(t, config)
		r.Say("a", "hello")
		first = r.Rows.Load()
		if w.Write("AGENTS.md", "Use tabs."); withAssistant {
			exttest.Call[any](r, "memory/add", memory.Change{Text: "Likes tea."})
		}
		r.Say("b", "!ls {}")
		before := r.Rows.Load()
		r.Say("b", "!ls {}")
		return first, r.Rows.Load() - before
	}
	first, later := rows(false)
	firstWith, laterWith := rows(true)
	require.Equal(t, []int64{first, later}, []int64{firstWith, laterWith})
}

func TestTheUsersSkillsAndTimeZoneComeFromTheMachine(t *testing.T) {
	vars := map[string]string{"HOME": t.TempDir(), "TZ": ":/usr/share/zoneinfo/Asia/Tokyo"}
	folder := filepath.Join(vars["HOME"], ".agents", "skills", "mail")
	require.NoError(t, os.MkdirAll(folder, 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "SKILL.md"), []byte("---\ndescription: Write mail.\n---\nBe brief."), 0o644))
	r := exttest.New(t, exttest.With(assistant(func(name string) string { return vars[name] })...))
	require.Contains(t, r.Prompt("a"), "- mail: Write mail.")
	require.Equal(t, "Asia/Tokyo", exttest.Call[schedule.Schedule](r, "schedule/save", schedule.Spec{Name: "s", Prompt: "p", Cron: "@daily"}).Zone)
}
