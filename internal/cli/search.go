//go:build !wasip1

package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/tools/recall"
)

func searchCommand(inv *Invocation) *cobra.Command {
	var query recall.Query
	cmd := &cobra.Command{
		Use: "search WORDS", Short: "Search past conversations", Args: cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			var found recall.Results
			query.Query = strings.Join(args, " ")
			if err := inv.request(cmd.Context(), writing, "recall", "search", query, &found); err != nil {
				return err
			}
			if found.Partial {
				inv.progress.Note("Not everything has been searched yet. Searching again looks further.")
			}
			return list(inv, found.Hits, "Nothing matches.", "CONVERSATION ENTRY WHEN TEXT", func(h recall.Hit) []string {
				return []string{h.Conversation, fmt.Sprint(h.Position), when(h.Time), h.Snippet}
			})
		},
	}
	cmd.Flags().IntVarP(&query.Limit, "limit", "n", 10, "the most matches to show")
	return cmd
}

// request calls an endpoint of one of the agent's extensions.
func (inv *Invocation) request(ctx context.Context, a access, extension, endpoint string, in, out any) error {
	c, err := inv.connect(inv.withCode(a))
	if err != nil {
		return err
	}
	return c.Once(ctx, "POST", client.Path("extensions", extension, endpoint), in, out)
}

// localFolder is this workspace's name for an endpoint, or "" on a server, which has its own.
func (inv *Invocation) localFolder() (string, error) {
	if err := inv.load(); err != nil || inv.url != "" {
		return "", err
	}
	return inv.folderName()
}
