//go:build !wasip1

package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage/sqlite"
)

func checkCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "check", Short: "Verify that the space is intact", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := inv.connectExisting(writing)
			if err != nil {
				return err
			}
			if inv.url == "" {
				file, err := sqlite.Open(inv.home.Store(inv.space), sqlite.Options{})
				if err == nil {
					err = errors.Join(file.Check(cmd.Context()), file.Close())
				}
				if err != nil {
					return err
				}
			}
			var damage durable.Damage
			if err := c.Get(cmd.Context(), "/check", &damage); err != nil {
				return err
			}
			if len(damage.Problems) == 0 {
				return inv.report(damage, "The space is intact.")
			}
			return errors.Join(inv.report(damage, damage.Problems...), errors.New("the space is damaged"))
		},
	}
}
