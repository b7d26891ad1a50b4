//go:build !wasip1

package schedule

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/exttest"
	"github.com/perdure/perdure/tools"
)

// The fake clock of these tests starts at midnight UTC on 1 January 2000.

const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

func config() core.Config {
	c := exttest.With(Extension(Options{WebhookSecret: secret}))
	c.Agent.Tools = []core.Tool{tools.AskUser()}
	return c
}

func bubble(t *testing.T, c core.Config, test func(t *testing.T, r *exttest.Rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, exttest.New(t, c)) })
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func save(r *exttest.Rig, spec Spec) Schedule {
	return exttest.Call[Schedule](r, "schedule/save", spec)
}

func do(r *exttest.Rig, endpoint string) Schedule {
	r.T.Helper()
	return exttest.Call[Schedule](r, "schedule/"+endpoint, Named{"s"})
}

// fired is the time of each message that the schedule "s" has sent.
func fired(r *exttest.Rig) (times []string) {
	entries, _ := r.Conversation("schedule-s").Entries(r.T.Context(), core.EntryPage{})
	for _, e := range entries {
		if e.Kind == core.KindUser {
			times = append(times, e.Time.Format("01-02 15:04"))
		}
	}
	return times
}

func tasks(r *exttest.Rig) (list []durable.TaskInfo) {
	require.NoError(r.T, r.Engine().View(r.T.Context(), func(tx *durable.Tx) error {
		list = tx.Tasks(durable.TaskPage{Ended: true})
		return nil
	}))
	return list
}

func TestADailyScheduleKeepsItsLocalTimeThroughBothClockChanges(t *testing.T) {
	bubble(t, config(), func(t *testing.T, r *exttest.Rig) {
		save(r, Spec{Name: "s", Prompt: "p", Cron: "30 2 25-27 3 *", Zone: "Europe/Oslo"})
		pass(100 * 24 * time.Hour)
		save(r, Spec{Name: "s", Prompt: "p", Cron: "30 2 28-30 10 *", Zone: "Europe/Oslo"})
		pass(250 * 24 * time.Hour)
		require.Equal(t, []string{"03-25 01:30", "03-26 01:00", "03-27 00:30", "10-28 00:30", "10-29 00:30", "10-30 01:30"}, fired(r))
		require.Contains(t, r.Model.Requests()[1].Last("user").Text, "due at Sun 2000-03-26 03:00 +02:00")
	})
}

// A deployment declares its schedules at each start, and is restarted over and over.
func TestRestartsAddNoScheduleAndSleepingWritesNothing(t *testing.T) {
	bubble(t, config(), func(t *testing.T, r *exttest.Rig) {
		spec := Spec{Name: "s", Prompt: "p", Every: "2h"}
		first := save(r, spec)
		rows := r.Rows.Load()
		for range 100 {
			pass(time.Minute)
			r.Restart()
			require.Equal(t, first, save(r, spec))
		}
		require.Equal(t, rows, r.Rows.Load())
		require.False(t, r.Engine().Busy())
		require.EqualValues(t, first.Next.UnixMilli(), r.Engine().NextWake())
		pass(time.Hour)
		require.Equal(t, []string{"01-01 02:00"}, fired(r))
		require.Len(t, tasks(r), 1)
	})
}

func TestMissedTimesBecomeOneFiring(t *testing.T) {
	for _, spec := range []Spec{{Every: "1h"}, {Cron: "@hourly"}} {
		bubble(t, config(), func(t *testing.T, r *exttest.Rig) {
			spec.Name, spec.Prompt = "s", "p"
			save(r, spec)
			r.Kill()
			pass(5*time.Hour + 20*time.Minute)
			r.Open()
			pass(time.Hour)
			require.Equal(t, []string{"01-01 05:20", "01-01 06:00"}, fired(r))
			require.Equal(t, 4, do(r, "get").Skipped)
		})
	}
}

func TestATimeIsSkippedWhileTheLastRunGoesOn(t *testing.T) {
	bubble(t, config(), func(t *testing.T, r *exttest.Rig) {
		save(r, Spec{Name: "s", Prompt: `!ask_user {"question":"Well?"}`, Every: "1h"})
		pass(3*time.Hour + time.Minute)
		r.Restart()
		s := do(r, "get")
		require.Equal(t, []any{true, 1, 2}, []any{s.Running, s.Firings, s.Skipped})
		_, err := exttest.Try[any](t.Context(), r, "schedule/run", Named{"s"})
		require.ErrorIs(t, err, core.ErrConflict)

		require.NoError(t, r.Answer(t.Context(), r.Pending(r.Submission(s.Last.Submission)).ID, core.Answer{Text: "yes"}))
		pass(time.Hour)
		require.Equal(t, []string{"01-01 01:00", "01-01 04:00"}, fired(r))

		_, err = r.Conversation("schedule-s").Erase(t.Context())
		require.NoError(t, err)
		pass(time.Minute)
		s = do(r, "get")
		require.Equal(t, []any{false, core.Cancelled, 0}, []any{s.Running, s.Last.Status, s.Failures})
		pass(time.Hour)
		require.Equal(t, []string{"01-01 05:00"}, fired(r))
	})
}

func TestRepeatedFailurePausesAndBudgetsCount(t *testing.T) {
	c := config()
	c.Agent.DailyBudget.Turns = 2
	bubble(t, c, func(t *testing.T, r *exttest.Rig) {
		save(r, Spec{Name: "s", Prompt: "p", Every: "1h"})
		pass(30*time.Hour + time.Minute)
		s := do(r, "get")
		require.Equal(t, []any{Paused, 5, 3, 2}, []any{s.Status, s.Firings, s.Failures, r.Model.Count()})
		require.Regexp(t, "^3 firings failed in a row: .*budget", s.Reason)
		require.Empty(t, tasks(r))

		do(r, "resume")
		pass(time.Hour)
		s = do(r, "get")
		require.Equal(t, []any{Active, 6, 0, core.Done}, []any{s.Status, s.Firings, s.Failures, s.Last.Status})
	})
}

func TestOncePauseRunAndDelete(t *testing.T) {
	bubble(t, config(), func(t *testing.T, r *exttest.Rig) {
		save(r, Spec{Name: "s", Prompt: "p", At: "2000-01-01T03:00", Zone: "Europe/Oslo"})
		do(r, "pause")
		do(r, "run")
		pass(5 * time.Hour)
		require.Equal(t, Paused, save(r, Spec{Name: "s", Prompt: "edited", At: "2000-01-01T03:00", Zone: "Europe/Oslo"}).Status)
		do(r, "resume")
		pass(time.Hour)
		require.Equal(t, []string{"01-01 00:00", "01-01 05:00"}, fired(r))
		require.Equal(t, Finished, do(r, "get").Status)

		save(r, Spec{Name: "s", Prompt: "p", Every: "1h"})
		require.NoError(t, r.Engine().Update(t.Context(), func(tx *durable.Tx) error {
			tx.Abort(tx.Tasks(durable.TaskPage{})[0].ID, "by hand")
			return nil
		}))
		require.Equal(t, Paused, do(r, "get").Status)
		require.Equal(t, Active, do(r, "resume").Status)
		do(r, "delete")
		pass(5 * time.Hour)
		require.Len(t, fired(r), 2)
		require.Empty(t, tasks(r))
		require.Empty(t, exttest.Call[List](r, "schedule/list", nil).Schedules)
	})
}

func TestBadSpecsStoreNothing(t *testing.T) {
	r := exttest.New(t, exttest.With(Extension(Options{})))
	for spec, cause := range map[Spec]string{
		{Name: "a b", Prompt: "p", Every: "1h"}: "name", {Name: "s", Every: "1h"}: "no prompt",
		{Name: "s", Prompt: "p", At: "2001-01-01T00:00"}: "never fire", {Name: "s", Prompt: "p", Cron: "0 0 30 2 *"}: "never fire",
		{Name: "s", Prompt: "p", Every: "1h", Webhook: "http://hooks.example/"}:      "https",
		{Name: "s", Prompt: "p", Every: "1h", Webhook: "https://me@hooks.example/"}:  "without a user",
		{Name: "s", Prompt: "p", Every: "1h", Webhook: "https://hooks.example/path"}: "PERDURE_WEBHOOK_SECRET",
	} {
		_, err := exttest.Try[any](t.Context(), r, "schedule/save", spec)
		require.ErrorIs(t, err, core.ErrInvalid)
		require.ErrorContains(t, err, cause)
	}
	require.Empty(t, r.Stored(""))
}

func TestTheAgentAsksFirstAndPassesOnItsRestrictions(t *testing.T) {
	bubble(t, config(), func(t *testing.T, r *exttest.Rig) {
		settings := core.Settings{Tools: []string{"schedule*"}, Folder: "notes"}
		require.NoError(t, r.Conversation("a").Configure(t.Context(), settings))
		for _, approve := range []bool{false, true} {
			sub, err := r.Conversation("a").Send(t.Context(), core.Input{Text: `!schedule {"name":"s","prompt":"p","cron":"0 9 * * *"}`})
			require.NoError(t, err)
			require.NoError(t, r.Answer(t.Context(), r.Pending(sub).ID, core.Answer{Approve: approve}))
			answer, err := sub.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, approve, strings.Contains(answer, "Next: Sat 2000-01-01 09:00"), answer)
			require.Equal(t, approve, r.Stored("schedule.schedule") != "")
		}
		pass(10 * time.Hour)
		info, err := r.Conversation("schedule-s").Info(t.Context())
		require.NoError(t, err)
		require.Equal(t, settings, info.Settings)
		require.Equal(t, "agent", do(r, "get").Origin)
		require.Contains(t, r.Say("a", "!schedule_list {}"), "It is now Sat 2000-01-01 10:00 +00:00 (UTC). Schedules: 1.")
	})
}

// A schedule's conversation outlives it. One that is saved under the same name, by an agent with
// fewer rights or for another folder, must not run with what the earlier one had.
func TestASchedulesConversationFollowsTheLatestSave(t *testing.T) {
	c := config()
	c.Agent.Approvals = []core.Rule{{Tool: "*", Action: core.Allow}}
	bubble(t, c, func(t *testing.T, r *exttest.Rig) {
		own := r.Conversation("schedule-s")
		firesWith := func(want core.Settings) {
			t.Helper()
			before := do(r, "get").Firings
			pass(time.Hour)
			require.Equal(t, before+1, do(r, "get").Firings)
			info, err := own.Info(t.Context())
			require.NoError(t, err)
			require.Equal(t, want, info.Settings)
		}
		save(r, Spec{Name: "s", Prompt: "p", Every: "1h", Folder: "first"})
		firesWith(core.Settings{Folder: "first"})
		save(r, Spec{Name: "s", Prompt: "p", Every: "1h", Folder: "second"})
		firesWith(core.Settings{Folder: "second"})

		narrow := core.Settings{Tools: []string{"schedule"}, Folder: "third", Approvals: []core.Rule{{Tool: "bash", Action: core.Deny}}}
		require.NoError(t, r.Conversation("a").Configure(t.Context(), narrow))
		r.Say("a", `!schedule {"name":"s","prompt":"q","every":"1h"}`)
		firesWith(narrow)

		byHand := core.Settings{Instructions: "Be brief.", Folder: "third"}
		require.NoError(t, own.Configure(t.Context(), byHand))
		firesWith(byHand)
	})
}

func TestARuleThatAllowsSchedulingDoesNotAllowAWebhook(t *testing.T) {
	c := config()
	c.Agent.Approvals = []core.Rule{{Tool: "*", Action: core.Allow}}
	bubble(t, c, func(t *testing.T, r *exttest.Rig) {
		require.Contains(t, r.Say("a", `!schedule {"name":"s","prompt":"p","every":"5s"}`), "at least 1m")
		for _, word := range []string{"no", "yes, but not there", "Yes."} {
			sub, err := r.Conversation("a").Send(t.Context(), core.Input{Text: `!schedule {"name":"s","prompt":"p","every":"1h","webhook":"https://hooks.example/a"}`})
			require.NoError(t, err)
			question := r.Pending(sub)
			require.Contains(t, question.Text, "https://hooks.example/a")
			require.NoError(t, r.Answer(t.Context(), question.ID, core.Answer{Text: word}))
			_, err = sub.Wait(t.Context())
			require.NoError(t, err)
			require.Equal(t, word == "Yes.", r.Stored("schedule.schedule") != "")
		}
	})
}

func TestAKillAtAnyCommitGivesOneFiringAndOneWebhookID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hooks *receiver
		exttest.AtEveryCommit(t, func() *exttest.Rig {
			c := config()
			hooks = listen(t, &c, 500)
			r := exttest.New(t, c)
			save(r, Spec{Name: "s", Prompt: "p", At: "+1h", Webhook: address})
			return r
		}, func(ctx context.Context, r *exttest.Rig) error {
			return durable.Until(ctx, r.Engine(), func(tx *durable.Tx) bool {
				rec, _ := docs.At("s").Get(tx)
				return rec.Last != nil && rec.Last.Delivery == "delivered"
			})
		}, func(r *exttest.Rig) {
			require.Len(t, fired(r), 1)
			s := do(r, "get")
			require.Equal(t, "finished 1 done", fmt.Sprint(s.Status, " ", s.Firings, " ", s.Last.Status))
			for _, got := range hooks.got() {
				require.Equal(t, hooks.got()[0].id, got.id)
				require.Equal(t, hooks.got()[0].event, got.event)
			}
		})
	})
}

func TestAFullSpaceTakesANewScheduleOnceOneIsDeleted(t *testing.T) {
	bubble(t, config(), func(t *testing.T, r *exttest.Rig) {
		try := func(name string) error {
			_, err := exttest.Try[Schedule](t.Context(), r, "schedule/save", Spec{Name: name, Prompt: "p", Every: "1d"})
			return err
		}
		require.NoError(t, try("s"))
		require.NoError(t, r.Engine().Update(t.Context(), func(tx *durable.Tx) error {
			saved.Doc.Delete(tx) // a space may have schedules and no tally
			return nil
		}))
		for i := range maxSchedules - 1 {
			require.NoError(t, try(fmt.Sprint(i)))
		}
		require.ErrorIs(t, try("more"), core.ErrLimit)
		do(r, "delete")
		require.NoError(t, try("more"))
		require.ErrorIs(t, try("s"), core.ErrLimit)
	})
}
