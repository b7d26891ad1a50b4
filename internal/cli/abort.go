//go:build !wasip1

package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
)

func abortCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "abort ID", Short: "Stop a conversation's run and its commands, and cancel its queue", Args: cobra.ExactArgs(1),
		ValidArgsFunction: inv.completeConversations,
		RunE:              func(cmd *cobra.Command, args []string) error { return inv.abort(cmd.Context(), args) },
	}
}

func (inv *Invocation) abort(ctx context.Context, args []string) error {
	c, info, err := inv.connectTo(ctx, args, writing)
	if err != nil {
		return err
	}
	if !atWork(info) {
		return inv.report(map[string]any{"conversation": info.Name, "aborted": false}, info.Name+" has no run to stop.")
	}
	// The abort is stored before any work starts, so that the run takes no further step.
	if err := c.Abort(ctx, info.Name); err != nil {
		return err
	}
	if c, err = inv.connect(working); err != nil {
		return err
	}
	if info.Last != nil {
		if err := awaitEnd(ctx, c, info.Last.ID); err != nil {
			return err
		}
	}
	return inv.report(map[string]any{"conversation": info.Name, "aborted": true}, "Aborted "+info.Name+".")
}

// awaitEnd gives a run that was aborted some time to stop its commands. What takes longer is handed on.
func awaitEnd(ctx context.Context, c *client.Client, submission string) error {
	var info core.SubmissionInfo
	for deadline := time.Now().Add(30 * time.Second); !info.Status.Ended() && time.Now().Before(deadline); {
		if err := c.Get(ctx, client.Path("submissions", submission)+"?wait=5", &info); err != nil {
			return err
		}
	}
	return nil
}

// connectTo finds a conversation, and connects with the settings of the folder that it works in.
func (inv *Invocation) connectTo(ctx context.Context, args []string, a access) (c *client.Client, info core.ConversationInfo, err error) {
	if c, err = inv.connect(reading); err != nil {
		return nil, info, err
	}
	if info, err = findConversation(ctx, c, args); err != nil {
		return nil, info, err
	}
	if err = inv.adopt(info); err == nil {
		c, err = inv.connect(a)
	}
	return c, info, err
}
