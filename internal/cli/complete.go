//go:build !wasip1

package cli

import (
	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/storage/sqlite"
)

// A completion that fails offers nothing.

func (inv *Invocation) completeSpaces(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if inv.findHome() == nil {
		names, _ = sqlite.Spaces(inv.home.Spaces())
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (inv *Invocation) completeConversations(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if c, err := inv.connect(reading); err == nil && len(args) == 0 {
		all, _ := c.Conversations(cmd.Context())
		for _, info := range all {
			names = append(names, screen.Safe(info.Name)+"\t"+screen.Line(info.Title, 60))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (inv *Invocation) completeQuestions(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	if c, err := inv.connect(reading); err == nil && len(args) == 0 {
		all, _ := c.Questions(cmd.Context())
		for _, q := range all {
			ids = append(ids, screen.Safe(q.ID)+"\t"+screen.Line(q.Tool+" "+q.Text+string(q.Args), 60))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
