//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/tools/schedule"
)

func scheduleCommand(inv *Invocation) *cobra.Command {
	show := func(cmd *cobra.Command, _ []string) error {
		var all schedule.List
		if err := inv.request(cmd.Context(), reading, "schedule", "list", object{}, &all); err != nil {
			return err
		}
		return list(inv, all.Schedules, "There is no schedule.", "NAME STATUS WHEN NEXT LAST PROMPT", scheduleRow)
	}
	cmd := &cobra.Command{Use: "schedule", Short: "Send prompts at set times", Args: cobra.NoArgs, RunE: show}
	cmd.AddCommand(&cobra.Command{Use: "list", Short: "List the schedules", Args: cobra.NoArgs, RunE: show}, scheduleAddCommand(inv))
	for _, action := range []struct{ name, help, done string }{
		{"run", "Fire a schedule now", "Started"},
		{"pause", "Keep a schedule from firing", "Paused"},
		{"resume", "Let a paused schedule fire again", "Resumed"},
		{"delete", "Remove a schedule; its conversation stays", "Deleted"},
	} {
		cmd.AddCommand(&cobra.Command{
			Use: action.name + " NAME", Short: action.help, Args: cobra.ExactArgs(1), ValidArgsFunction: cobra.NoFileCompletions,
			RunE: func(cmd *cobra.Command, args []string) error {
				var out json.RawMessage
				err := inv.request(cmd.Context(), writing, "schedule", action.name, schedule.Named{Name: args[0]}, &out)
				if err == nil && action.name == "run" {
					err = inv.goOn("")
				}
				if err != nil {
					return err
				}
				return inv.report(out, action.done+" "+args[0]+".")
			},
		})
	}
	return cmd
}

func scheduleRow(s schedule.Schedule) []string {
	timing, last := cmp.Or(s.Cron, s.At, "every "+s.Every), "-"
	if s.Last != nil {
		last = string(s.Last.Status)
	}
	return []string{s.Name, string(s.Status), timing, when(s.Next), last, s.Prompt}
}

func scheduleAddCommand(inv *Invocation) *cobra.Command {
	var spec schedule.Spec
	cmd := &cobra.Command{
		Use: "add NAME PROMPT", Short: "Add a schedule, or replace the one of that name", Args: cobra.MinimumNArgs(2),
		Example:           `  ` + inv.program.Name + ` schedule add summary --cron "0 9 * * *" "Summarise yesterday's commits"`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			spec.Name = args[0]
			if spec.Prompt, err = readPrompt(args[1:]); err != nil {
				return err
			}
			return inv.addSchedule(cmd.Context(), spec)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&spec.Cron, "cron", "", "a cron `EXPRESSION` of five fields, or @daily and its kin")
	flags.StringVar(&spec.Every, "every", "", "an `INTERVAL`, such as 90m or 7d")
	flags.StringVar(&spec.At, "at", "", "one `TIME`, such as 2027-03-01T09:00 or +20m")
	flags.StringVar(&spec.Zone, "zone", "", "the time `ZONE`, such as Europe/Oslo (default: the host's)")
	flags.StringVarP(&spec.Conversation, "conversation", "c", "", "the `NAME` of the conversation (default: schedule-NAME)")
	flags.StringVar(&spec.Webhook, "webhook", "", "a `URL` that gets each outcome, signed with PERDURE_WEBHOOK_SECRET")
	inv.AgentFlags(cmd)
	return cmd
}

func (inv *Invocation) addSchedule(ctx context.Context, spec schedule.Spec) (err error) {
	if spec.Folder, err = inv.localFolder(); err != nil {
		return err
	}
	var saved schedule.Schedule
	if err := inv.request(ctx, writing, "schedule", "save", spec, &saved); err != nil {
		return err
	}
	if inv.url == "" {
		// Whichever process fires it, it is to run with the model and the rules of this folder.
		if err := inv.bind(ctx, clientOf(inv.link), cmp.Or(saved.Conversation, "schedule-"+saved.Name)); err != nil {
			inv.progress.Note("It will run with the settings of whichever process fires it: %v", err)
		}
		if !inv.owner().Serving {
			inv.progress.Note("Schedules fire on time while this runs: %s", inv.hint("serve"))
		}
	}
	return inv.report(saved, fmt.Sprintf("Scheduled %s. It next fires at %s (%s).", saved.Name, saved.Next.Local().Format(time.RFC1123), when(saved.Next)))
}
