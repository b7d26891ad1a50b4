//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/api/move"
	"github.com/perdure/perdure/internal/cli/client"
)

func moveCommand(inv *Invocation) *cobra.Command {
	var to, from string
	var cancel bool
	cmd := &cobra.Command{
		Use: "move --to URL | --from URL", Short: "Move the space to or from a server, unfinished work included", Args: cobra.NoArgs,
		Long: `Move the space to or from a server. The target must be empty, and the source is retired for good.
The URL is the server's, or ends in /v1/spaces/NAME for a space of another name. Its token is in
PERDURE_PEER_TOKEN, or else PERDURE_TOKEN. After any failure, run the same command again.
Files in the workspace do not move.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (to == "") == (from == "") {
				return usage("give either --to URL or --from URL")
			}
			return inv.move(cmd.Context(), cmp.Or(to, from), to != "", cancel)
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the `URL` that the space goes to")
	cmd.Flags().StringVar(&from, "from", "", "the `URL` that the space comes from")
	cmd.Flags().BoolVar(&cancel, "cancel", false, "undo a move that stopped half way")
	return cmd
}

func (inv *Invocation) move(ctx context.Context, peerURL string, away, cancel bool) error {
	connect := inv.connect
	if away {
		connect = inv.connectExisting
	}
	here, err := connect(writing)
	if err != nil {
		return err
	}
	peer, err := inv.dial(peerURL, inv.space, cmp.Or(inv.getenv("PERDURE_PEER_TOKEN"), inv.getenv("PERDURE_TOKEN")))
	if err != nil {
		return err
	}
	end := func(c *client.Client) move.Space { return move.Space{URL: c.URL, Token: c.Token, Client: c.HTTP} }
	from, to, done := end(here), end(peer), "Moved to "+peer.URL+"."
	if !away {
		from, to, done = to, from, "Moved here. To go on with any unfinished work: "+inv.hint("resume")
	}
	if cancel {
		if err := move.Cancel(ctx, from, to); err != nil {
			return err
		}
		return inv.report(object{"cancelled": true}, "The move is cancelled.")
	}
	if err := move.Run(ctx, from, to, func(state string) { inv.progress.Note("%s", state) }); err != nil {
		return fmt.Errorf("%w; run the same command again to go on, or add --cancel", err)
	}
	return inv.report(object{"from": from.URL, "to": to.URL}, done)
}
