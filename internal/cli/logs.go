//go:build !wasip1

package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/screen"
)

func logsCommand(inv *Invocation) *cobra.Command {
	var follow bool
	var last int
	cmd := &cobra.Command{
		Use: "logs [ID]", Short: "Show a conversation, by default the latest", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: inv.completeConversations,
		RunE:              func(cmd *cobra.Command, args []string) error { return inv.logs(cmd.Context(), args, last, follow) },
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep showing it until its work has ended; Ctrl-C leaves the run alone")
	cmd.Flags().IntVarP(&last, "last", "n", 0, "start with only the last `N` entries")
	return cmd
}

func (inv *Invocation) logs(ctx context.Context, args []string, last int, follow bool) error {
	c, err := inv.connect(reading)
	if err != nil {
		return err
	}
	info, err := findConversation(ctx, c, args)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	view := inv.newView(screen.Transcript{Screen: inv.out, Answers: true, Inputs: true})
	defer view.Clear()
	advised := ""
	for events := c.Watch(ctx, info.Name, core.WatchOptions{Last: last}); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case e := <-events:
			if e.Err != nil {
				return e.Err
			}
			if view.Show(e.Update); e.Info == nil {
				continue
			}
			s := inv.stateOf(*e.Info, inv.url == "" && !inv.hasOwner())
			about := s.State
			for _, q := range s.Questions {
				about += " " + q.ID
			}
			if about != advised {
				view.Clear()
				inv.advise(s)
			}
			if advised = about; !follow || !atWork(*e.Info) {
				return nil
			}
		}
	}
}
