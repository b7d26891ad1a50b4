//go:build !wasip1

package cli

import (
	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
)

func forkCommand(inv *Invocation) *cobra.Command {
	var at int64
	cmd := &cobra.Command{
		Use: "fork CONVERSATION [NAME]", Short: "Start a conversation from another's history, and print its name", Args: cobra.RangeArgs(1, 2),
		ValidArgsFunction: inv.completeConversations,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := inv.connect(inv.withCode(writing))
			if err != nil {
				return err
			}
			var fork core.ConversationInfo
			in := map[string]any{"name": append(args, newName("fork", ""))[1], "at": at}
			if err := c.Once(cmd.Context(), "POST", client.Path("conversations", args[0], "fork"), in, &fork); err != nil {
				return err
			}
			return inv.report(fork, fork.Name)
		},
	}
	cmd.Flags().Int64Var(&at, "at", 0, "the `POSITION` of the last entry to share (default: the latest)")
	return cmd
}
