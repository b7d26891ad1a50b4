//go:build !wasip1

package cli

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
)

// span is a flag for a length of time, which may be in days.
type span time.Duration

func (s *span) Type() string { return "DURATION" }

func (s *span) String() string {
	if d := time.Duration(*s); d == 0 || d%(24*time.Hour) != 0 {
		return d.String()
	}
	return fmt.Sprintf("%dd", time.Duration(*s)/(24*time.Hour))
}

func (s *span) Set(text string) error {
	duration := text
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseFloat(number, 64); err == nil {
			duration = fmt.Sprintf("%fh", days*24)
		}
	}
	d, err := time.ParseDuration(duration)
	if err != nil || d < 0 {
		return fmt.Errorf("%q is not a length of time such as 90m, 12h or 30d", text)
	}
	*s = span(d)
	return nil
}

func pruneCommand(inv *Invocation) *cobra.Command {
	var history, dryRun bool
	age := span(30 * 24 * time.Hour)
	cmd := &cobra.Command{
		Use: "prune", Short: "Drop finished work by age", Args: cobra.NoArgs,
		Long: `Drop finished tasks, submissions and subagents by age. Conversations and their entries stay,
unless --history is given. The request id of a dropped submission can be used again.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a, verb := working, "Dropped"
			if dryRun {
				a, verb = writing, "Would drop"
			}
			c, err := inv.connect(a)
			if err != nil {
				return err
			}
			var n core.Pruned
			in := map[string]any{"older_than_seconds": time.Duration(age).Seconds(), "history": history, "dry_run": dryRun}
			if err := c.Call(cmd.Context(), "POST", "/prune", in, &n); err != nil {
				return err
			}
			return inv.report(n, fmt.Sprintf("%s %d tasks, %d submissions, %d conversations and %d entries.",
				verb, n.Tasks, n.Submissions, n.Conversations, n.Entries))
		},
	}
	cmd.Flags().Var(&age, "older-than", "how long ago the work must have ended")
	cmd.Flags().BoolVar(&history, "history", false, "also drop idle conversations, and entries that a summary has replaced")
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "only count")
	return cmd
}
