//go:build !wasip1

package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
)

func deleteCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "delete CONVERSATION", Short: "Erase a conversation from the store and the runner's journal", Args: cobra.ExactArgs(1),
		ValidArgsFunction: inv.completeConversations,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			c, info, err := inv.connectTo(ctx, args, writing)
			if err == nil && atWork(info) {
				err = c.Abort(ctx, info.Name) // so that opening the space takes no further step of its run
			}
			if err == nil {
				c, err = inv.connect(working)
			}
			if err != nil {
				return err
			}
			var erased core.Erased
			if err := c.Call(ctx, "DELETE", client.Path("conversations", info.Name), nil, &erased); err != nil && !client.Is(err, "not_found") {
				return err
			}
			line := "Erased " + info.Name + "."
			if len(erased.KeptBy) > 0 {
				line += " These forks keep part of its history: " + strings.Join(erased.KeptBy, ", ")
			}
			return inv.report(erased, line)
		},
	}
}
