//go:build !wasip1

package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/tools/memory"
)

func memoryCommand(inv *Invocation) *cobra.Command {
	action := func(use, help string, rule cobra.PositionalArgs, a access, change func(args []string) memory.Change) *cobra.Command {
		endpoint, _, _ := strings.Cut(use, " ")
		return &cobra.Command{
			Use: use, Short: help, Args: rule, ValidArgsFunction: cobra.NoFileCompletions,
			RunE: func(cmd *cobra.Command, args []string) error {
				var m memory.Memory
				if err := inv.request(cmd.Context(), a, "memory", endpoint, change(args), &m); err != nil {
					return err
				}
				return list(inv, m.Entries, "The memory is empty.", "ID BY TEXT", func(e memory.Entry) []string {
					return []string{e.ID, e.Origin, e.Text}
				})
			},
		}
	}
	textOnly := func(args []string) memory.Change { return memory.Change{Text: strings.Join(args, " ")} }
	withID := func(args []string) memory.Change {
		return memory.Change{ID: args[0], Text: strings.Join(args[1:], " ")}
	}
	show := action("list", "List the facts", cobra.NoArgs, reading, textOnly)
	cmd := &cobra.Command{Use: "memory", Short: "Show and edit the facts that every conversation is given", Args: cobra.NoArgs, RunE: show.RunE}
	cmd.AddCommand(show,
		action("add TEXT", "Add a fact", cobra.MinimumNArgs(1), writing, textOnly),
		action("replace ID TEXT", "Reword a fact", cobra.MinimumNArgs(2), writing, withID),
		action("remove ID", "Remove a fact", cobra.ExactArgs(1), writing, withID))
	return cmd
}
