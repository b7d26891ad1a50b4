//go:build !wasip1

package cli

import (
	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/client"
)

func compactCommand(inv *Invocation) *cobra.Command {
	var focus string
	cmd := &cobra.Command{
		Use: "compact CONVERSATION", Short: "Replace the older context with a summary; the history stays", Args: cobra.ExactArgs(1),
		ValidArgsFunction: inv.completeConversations,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, info, err := inv.connectTo(cmd.Context(), args, working)
			if err == nil {
				err = inv.checkReady(info.Settings.Model)
			}
			if err == nil {
				err = c.Call(cmd.Context(), "POST", client.Path("conversations", info.Name, "compact"), map[string]string{"focus": focus}, nil)
			}
			if err != nil {
				return err
			}
			return inv.report(map[string]string{"conversation": info.Name}, "Compacted "+info.Name+".")
		},
	}
	cmd.Flags().StringVar(&focus, "focus", "", "`TEXT` that says what the summary should keep")
	return cmd
}
