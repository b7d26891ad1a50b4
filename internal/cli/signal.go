//go:build !wasip1

package cli

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/client"
)

func signalCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "signal TASK NAME [JSON]", Short: "Send a signal to a task or a waiting tool call", Args: cobra.RangeArgs(2, 3),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			value := "null"
			if len(args) == 3 {
				if value, err = readPrompt(args[2:]); err != nil {
					return err
				}
			}
			if !json.Valid([]byte(value)) {
				return usage(`a signal's value is JSON, such as '{"ok":true}' or '"text"'`)
			}
			c, err := inv.connect(writing)
			if err != nil {
				return err
			}
			if err := c.Call(cmd.Context(), "POST", client.Path("tasks", args[0], "signals", args[1]), json.RawMessage(value), nil); err != nil {
				return err
			}
			if err := inv.goOn(""); err != nil {
				return err
			}
			return inv.report(map[string]string{"task": args[0], "signal": args[1]}, "Sent.")
		},
	}
}
