//go:build !wasip1

package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli"
	"github.com/perdure/perdure/internal/project"
)

func newCommand(inv *cli.Invocation) *cobra.Command {
	var checkout string
	cmd := &cobra.Command{
		Use: "new DIR", Short: "Start an agent of your own, in Go", Args: cobra.ExactArgs(1), GroupID: cli.GroupWrite,
		Long: `Write an agent with one tool and a test into DIR, which must be new or empty, and fetch what it
needs to build. It depends on the version of Perdure that this program is, or on the checkout that
this program was built in.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := project.FindSource(checkout)
			if err != nil {
				return err
			}
			from := cmp.Or(source.Checkout, source.Version)
			inv.Progress().Note("Fetching what Perdure (%s) needs", from)
			if err := project.New(cmd.Context(), args[0], source); err != nil {
				return err
			}
			return inv.Report(map[string]string{"dir": args[0], "perdure": from},
				fmt.Sprintf("The agent is in %s. Run go test there to test it, or perdure dev to talk to it.", args[0]))
		},
	}
	cmd.Flags().StringVar(&checkout, "source", "", "depend on the checkout of Perdure in this `DIR`")
	return cmd
}
