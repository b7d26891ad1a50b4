//go:build !wasip1

package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/cli/client"
)

func tasksCommand(inv *Invocation) *cobra.Command {
	var ended bool
	cmd := &cobra.Command{
		Use: "tasks", Short: "Show the tree of durable tasks, and what each waits for", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := inv.connect(inv.withCode(reading))
			if err != nil {
				return err
			}
			tasks, err := c.Tasks(cmd.Context(), ended)
			if err != nil {
				return err
			}
			return list(inv, tasks, "No task is unfinished.", "TASK NAME STATUS PHASE DETAIL", taskRow)
		},
	}
	cmd.Flags().BoolVarP(&ended, "all", "a", false, "include tasks that have ended")
	cmd.AddCommand(&cobra.Command{
		Use: "abort TASK", Short: "Abort a task and its children", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := inv.connect(writing)
			if err == nil {
				err = c.Call(cmd.Context(), "POST", client.Path("tasks", args[0], "abort"), nil, nil)
			}
			if err == nil {
				err = inv.goOn("")
			}
			if err != nil {
				return err
			}
			return inv.report(map[string]string{"task": args[0]}, "Aborted.")
		},
	})
	return cmd
}

// withCode is for a request that only the agent's own code can answer. A module cannot be opened
// without resuming its work.
func (inv *Invocation) withCode(a access) access {
	if inv.Module != "" {
		return working
	}
	return a
}

func taskRow(t durable.TaskInfo) []string {
	detail := cmp.Or(t.Reason, t.Note)
	if len(t.Signals) > 0 {
		detail += " [" + strings.Join(t.Signals, ", ") + "]"
	}
	if !t.Until.IsZero() {
		detail += " (due " + when(t.Until) + ")"
	}
	indent := strings.Repeat("  ", strings.Count(string(t.ID), "."))
	return []string{indent + string(t.ID), t.Name, string(t.Status), t.Phase, strings.TrimSpace(detail)}
}
