//go:build !wasip1

package cli

import (
	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/client"
)

func resetCommand(inv *Invocation) *cobra.Command {
	var note string
	cmd := &cobra.Command{
		Use: "reset CONVERSATION", Short: "Start a new context, empty or with a note; the history stays", Args: cobra.ExactArgs(1),
		ValidArgsFunction: inv.completeConversations,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, info, err := inv.connectTo(cmd.Context(), args, writing)
			if err == nil {
				err = c.Call(cmd.Context(), "POST", client.Path("conversations", info.Name, "reset"), map[string]string{"note": note}, nil)
			}
			if err != nil {
				return err
			}
			return inv.report(map[string]string{"conversation": info.Name}, "Reset "+info.Name+".")
		},
	}
	cmd.Flags().StringVar(&note, "note", "", "`TEXT` that the new context starts with")
	return cmd
}
