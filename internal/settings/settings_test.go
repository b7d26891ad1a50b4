package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/settings"
)

func TestSettingsSurviveTheirVariable(t *testing.T) {
	want := settings.Settings{
		Model:       settings.Model{ID: "openai/a", ContextWindow: 9},
		Approvals:   []core.Rule{{Tool: "bash", Args: map[string]string{"command": "git *"}, Action: core.Allow}},
		DailyBudget: core.Budget{USD: 1.5},
		Sandbox:     settings.Sandbox{Read: []string{"/opt"}, Network: true},
	}
	text, err := want.Encode()
	require.NoError(t, err)
	got, err := settings.Read(func(string) string { return text })
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestTheBaseURLServesOnlyItsOwnProvider(t *testing.T) {
	s := settings.Settings{Model: settings.Model{ID: "anthropic/a", BaseURL: "http://127.0.0.1:1"}}
	getenv := s.Under(func(name string) string { return map[string]string{"PERDURE_MODEL": "openai/b"}[name] })
	require.Equal(t, "openai/b", getenv("PERDURE_MODEL"))
	require.Empty(t, getenv("OPENAI_BASE_URL"))
	require.Equal(t, "http://127.0.0.1:1", getenv("ANTHROPIC_BASE_URL"))
}
