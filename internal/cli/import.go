//go:build !wasip1

package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/cli/client"
)

func importCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "import FILE", Short: "Load an archive into an empty space", Args: cobra.ExactArgs(1),
		Long: `Load an archive into an empty space. The result is a copy: its unfinished work is paused until
resume. An archive that is cut off or damaged is refused whole. A FILE of - is standard input.`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			file := os.Stdin
			if args[0] != "-" {
				if file, err = os.Open(args[0]); err != nil {
					return err
				}
				defer func() { _ = file.Close() }() // it was only read
			}
			c, err := inv.connect(writing)
			if err != nil {
				return err
			}
			reply, err := c.Stream(cmd.Context(), "PUT", "/archive", fetch.Header{"content-type": "application/octet-stream"}, file)
			if client.Is(err, "not_empty") {
				return fmt.Errorf("%w: name a new one with --space", err)
			} else if err != nil {
				return err
			}
			var loaded struct {
				Paused int `json:"paused"`
			}
			if err := errors.Join(json.NewDecoder(reply).Decode(&loaded), reply.Close()); err != nil {
				return err
			}
			line := "Imported into the space " + inv.space + "."
			if loaded.Paused > 0 {
				line += " Its unfinished work is paused. To go on: " + inv.hint("resume")
			}
			return inv.report(loaded, line)
		},
	}
}
