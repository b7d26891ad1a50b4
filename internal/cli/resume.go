//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/local"
)

func resumeCommand(inv *Invocation) *cobra.Command {
	var background bool
	cmd := &cobra.Command{
		Use: "resume [ID]", Short: "Finish runs that were interrupted, or go on with one that failed", Args: cobra.MaximumNArgs(1),
		Long: `Finish every unfinished run of the space, each in the workspace that it was started in, and
print the answers. With the ID of a conversation or a submission, follow that one alone; if its
run failed or was aborted, it goes on from where it stopped.`,
		ValidArgsFunction: inv.completeConversations,
		RunE:              func(cmd *cobra.Command, args []string) error { return inv.resume(cmd.Context(), args, background) },
	}
	cmd.Flags().BoolVarP(&background, "background", "b", false, "leave the work to a background process")
	inv.AgentFlags(cmd)
	return cmd
}

func (inv *Invocation) resume(ctx context.Context, args []string, background bool) error {
	c, err := inv.connect(reading)
	if err != nil {
		return err
	}
	targets, err := resumable(ctx, c, args)
	if err != nil {
		return err
	}
	given := inv.workspace != ""
	if len(targets) > 0 {
		if err := inv.adopt(targets[0]); err != nil {
			return err
		}
		if err := inv.checkReady(targets[0].Settings.Model); err != nil {
			return err
		}
	}
	// Changes are stored before any work starts, so that no step is taken under the old settings.
	if c, err = inv.connect(writing); err != nil {
		return err
	}
	var runs []followed
	for _, info := range targets {
		more, err := inv.revive(ctx, c, info, given)
		if err != nil {
			return err
		}
		runs = append(runs, more...)
	}
	if slices.ContainsFunc(targets, isPaused) || len(args) == 0 {
		if err := c.Call(ctx, "POST", "/resume", nil, nil); err != nil && !client.Is(err, "forbidden") {
			return err
		}
	}
	if background {
		return inv.continueInBackground()
	}
	if c, err = inv.connect(working); err != nil {
		return err
	}
	if len(runs) == 0 {
		inv.progress.Note("No run is unfinished.")
		return inv.untilQuiet(ctx, c)
	}
	return inv.followAll(ctx, c, runs)
}

// resumable returns the conversation that args name, or else all that are at work, oldest first.
func resumable(ctx context.Context, c *client.Client, args []string) (targets []core.ConversationInfo, err error) {
	if len(args) > 0 {
		info, err := findConversation(ctx, c, args)
		return []core.ConversationInfo{info}, err
	}
	all, err := c.Conversations(ctx)
	for _, listed := range slices.DeleteFunc(all, func(info core.ConversationInfo) bool { return !atWork(info) }) {
		info, err := c.Conversation(ctx, listed.Name)
		if err != nil {
			return nil, err
		}
		targets = append(targets, info)
	}
	slices.SortFunc(targets, func(a, b core.ConversationInfo) int { return a.Updated.Compare(b.Updated) })
	return targets, err
}

// revive returns the submissions to follow. It gives a conversation another workspace only if its own
// is not on this machine, or if it is a copy.
func (inv *Invocation) revive(ctx context.Context, c *client.Client, info core.ConversationInfo, workspaceGiven bool) ([]followed, error) {
	if info.Last == nil && len(info.Queue) == 0 {
		return nil, fmt.Errorf("the conversation %s has had no run", info.Name)
	}
	if !atWork(info) && info.Last.Status == core.Done {
		return []followed{{id: info.Last.ID}}, nil
	}
	want, err := inv.revivedSettings(info, workspaceGiven)
	if err == nil && (want.Model != info.Settings.Model || want.Folder != info.Settings.Folder || want.Budget != info.Settings.Budget) {
		err = c.Call(ctx, "PUT", client.Path("conversations", info.Name, "settings"), want, nil)
	}
	if err != nil {
		return nil, err
	}
	if !atWork(info) {
		id, err := c.Send(ctx, info.Name, core.Input{Continue: true})
		return []followed{{id: id, after: info.LastEntry}}, err
	}
	var runs []followed
	if info.Last != nil && !info.Last.Status.Ended() {
		runs = append(runs, followed{id: info.Last.ID})
	}
	for _, id := range info.Queue {
		runs = append(runs, followed{id: id})
	}
	return runs, nil
}

func (inv *Invocation) revivedSettings(info core.ConversationInfo, workspaceGiven bool) (core.Settings, error) {
	want := info.Settings
	if want.Model = cmp.Or(inv.model, want.Model); inv.url != "" {
		return want, nil
	}
	own, err := inv.ownSettings(want)
	if !atWork(info) { // the model or the budget may be what it failed of
		want.Model, want.Budget = own.Model, own.Budget
	}
	switch f, here := inv.home.Folder(want.Folder); {
	case here && isFolder(f.Path) && (!workspaceGiven || !isPaused(info)):
		if f.Path == inv.dir && inv.sandboxFlagsGiven() {
			want.Folder = own.Folder
		}
	case workspaceGiven || want.Folder == "" || own.Folder == local.OnRunner:
		want.Folder = own.Folder
	case want.Folder == local.OnRunner:
		return want, fmt.Errorf("the conversation %s works on a remote runner: set PERDURE_RUNNER_URL and PERDURE_RUNNER_TOKEN", info.Name)
	default:
		return want, fmt.Errorf("the conversation %s worked in %s, which is not here: name a folder with --workspace", info.Name, inv.describeFolder(want.Folder))
	}
	return want, err
}

func (inv *Invocation) sandboxFlagsGiven() bool {
	g := inv.grants
	return inv.sandbox != "" || g.Network || len(g.Read)+len(g.Write)+len(g.Env) > 0
}

// isPaused reports whether the run came with a copy of a space, and waits to be resumed.
func isPaused(info core.ConversationInfo) bool { return info.Reason == core.ReasonPaused }

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// followAll goes on after a run that fails or waits for a person, and exits as the first such one does.
func (inv *Invocation) followAll(ctx context.Context, c *client.Client, runs []followed) (first error) {
	interrupt := inv.nextInterrupt()
	for _, run := range runs {
		err := inv.follow(ctx, c, run, interrupt)
		if exit, ok := errors.AsType[*exitError](err); ctx.Err() != nil || ok && exit.status == exitInterrupted {
			return err
		}
		if first != nil && err != nil {
			inv.progress.Note("%v", err)
		}
		first = cmp.Or(first, err)
	}
	return first
}

// findConversation takes the name of a conversation or the id of a submission. With neither, it is
// the conversation that changed last.
func findConversation(ctx context.Context, c *client.Client, args []string) (core.ConversationInfo, error) {
	if len(args) == 0 {
		all, err := c.Conversations(ctx)
		if err != nil || len(all) == 0 {
			return core.ConversationInfo{}, cmp.Or(err, errors.New("the space has no conversation yet"))
		}
		args = []string{slices.MaxFunc(all, func(a, b core.ConversationInfo) int { return a.Updated.Compare(b.Updated) }).Name}
	}
	info, err := c.Conversation(ctx, args[0])
	if client.Is(err, "not_found") {
		if sub, subErr := c.Submission(ctx, args[0]); subErr == nil {
			return c.Conversation(ctx, sub.Conversation)
		}
	}
	return info, err
}
