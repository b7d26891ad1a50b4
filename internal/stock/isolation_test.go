//go:build !wasip1

package stock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/tools/schedule"
	"github.com/perdure/perdure/tools/skills"
)

// withSecrets gives a test the stock agent, whose conversation "owner" has put the word PRIVATE
// wherever the stock tools keep anything.
func withSecrets(t *testing.T, test func(t *testing.T, r *exttest.Rig)) {
	synctest.Test(t, func(t *testing.T) {
		agent, err := Agent(func(string) string { return "" })
		require.NoError(t, err)
		agent.Approvals = []core.Rule{{Tool: "*", Action: core.Allow}}
		r := exttest.New(t, core.Config{Agent: agent})
		for _, text := range []string{
			"the merger is PRIVATE", `!memory {"action":"add","text":"PRIVATE"}`,
			`!skill_write {"name":"deal","description":"PRIVATE","body":"PRIVATE"}`,
			`!schedule {"name":"theirs","prompt":"PRIVATE","every":"7d"}`,
		} {
			r.Say("owner", text)
		}
		test(t, r)
	})
}

func sayAsGuest(r *exttest.Rig, text string) string {
	answer, err := r.Conversation("guest").AsGuest().Ask(r.T.Context(), text)
	require.NoError(r.T, err)
	return answer
}

func TestNoStockToolShowsAnIsolatedConversationAnothersText(t *testing.T) {
	withSecrets(t, func(t *testing.T, r *exttest.Rig) {
		require.Contains(t, r.Prompt("guest"), "PRIVATE", "until a guest has come")
		sayAsGuest(r, "my own merger")
		assert.NotContains(t, r.LastRequest().Instructions, "PRIVATE")
		r.Restart()
		for _, call := range []string{
			`!recall {"query":"merger"}`, `!recall {"conversation":"owner"}`, `!memory {"action":"remove","id":"none"}`,
			`!skill {}`, `!skill {"name":"deal"}`, `!schedule_list {}`, `!subagent {"task":"!recall {\"query\":\"merger\"}"}`,
		} {
			assert.NotContains(t, r.Say("guest", call), "PRIVATE", call)
			assert.NotContains(t, r.LastRequest().Instructions, "PRIVATE", call)
			assert.Contains(t, r.Say("colleague", call), "PRIVATE", call)
		}
		assert.Contains(t, r.Say("guest", `!recall {"query":"own"}`), "my own merger")
		assert.Contains(t, r.Say("guest", `!recall {"conversation":"guest","position":1}`), "my own merger")

		exttest.Call[any](r, "skills/save", skills.Draft{Name: "greet", Description: "Greet.", Body: "Say hello."})
		exttest.Call[any](r, "skills/pin", skills.Request{Name: "greet", Pinned: true})
		assert.Contains(t, r.Say("guest", `!skill {"name":"greet"}`), "Say hello.")
	})
}

func TestAnIsolatedConversationChangesNothingThatOthersAreTold(t *testing.T) {
	withSecrets(t, func(t *testing.T, r *exttest.Rig) {
		for _, call := range []string{
			`!memory {"action":"add","text":"planted"}`, `!skill_write {"name":"new","description":"planted","body":"x"}`,
			`!schedule {"name":"theirs","prompt":"planted","every":"7d"}`, `!schedule {"action":"delete","name":"theirs"}`,
			`!schedule {"name":"new","prompt":"planted","every":"7d","webhook":"https://receiver.example/hook"}`,
			`!subagent {"task":"!schedule {\"name\":\"new\",\"prompt\":\"planted\",\"every\":\"7d\"}"}`,
		} {
			assert.Contains(t, sayAsGuest(r, call), "isolated", call)
		}
		assert.NotContains(t, r.Prompt("later"), "planted")
		list := exttest.Call[schedule.List](r, "schedule/list", "{}").Schedules
		require.Len(t, list, 1)
		assert.Equal(t, "PRIVATE", list[0].Prompt)
	})
}

func TestAnIsolatedConversationsScheduleStaysIsolated(t *testing.T) {
	withSecrets(t, func(t *testing.T, r *exttest.Rig) {
		r.Say("schedule-mine", "left from an earlier schedule: PRIVATE")
		sayAsGuest(r, `!schedule {"name":"mine","prompt":"!recall {\"query\":\"merger\"}","every":"1h"}`)
		assert.Contains(t, sayAsGuest(r, "!schedule_list {}"), `to the conversation "guest"`)
		_, err := r.Conversation("guest").Erase(t.Context())
		require.NoError(t, err)
		r.Restart()
		time.Sleep(61 * time.Minute)
		synctest.Wait()
		require.Equal(t, 1, exttest.Call[schedule.Schedule](r, "schedule/get", schedule.Named{Name: "mine"}).Firings)
		req := r.LastRequest()
		assert.Equal(t, "Nothing matches.", req.Messages[len(req.Messages)-1].Text)
		assert.NotContains(t, req.Instructions, "PRIVATE")
	})
}
