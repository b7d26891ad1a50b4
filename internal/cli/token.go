//go:build !wasip1

package cli

import (
	"time"

	"github.com/spf13/cobra"
)

func tokenCommand(inv *Invocation) *cobra.Command {
	var conversation string
	var actions []string
	life := span(24 * time.Hour)
	cmd := &cobra.Command{
		Use: "token", Short: "Print a token that reaches one space, or one conversation", Args: cobra.NoArgs,
		Long: `Print a token for the HTTP API that reaches one space or one conversation, for a time. It is signed
with the master token and not stored, so changing the master token revokes it.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var minted struct {
				Token   string    `json:"token"`
				Expires time.Time `json:"expires"`
			}
			c, err := inv.connect(writing)
			if err != nil {
				return err
			}
			in := map[string]any{"conversation": conversation, "actions": actions, "expires_in": time.Duration(life) / time.Second}
			if err := c.Call(cmd.Context(), "POST", "/tokens", in, &minted); err != nil {
				return err
			}
			return inv.report(minted, minted.Token)
		},
	}
	cmd.Flags().StringVarP(&conversation, "conversation", "c", "", "the `NAME` of the only conversation that it reaches")
	cmd.Flags().StringSliceVar(&actions, "actions", []string{"read", "send"}, "what it allows, of read, send, approve and admin")
	cmd.Flags().Var(&life, "expires-in", "how long it lasts")
	must(cmd.RegisterFlagCompletionFunc("conversation", inv.completeConversations))
	return cmd
}
