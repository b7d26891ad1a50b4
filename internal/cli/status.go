//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/screen"
)

// recentConversations is how many idle ones status lists.
const recentConversations = 20

// conversationState is a conversation, with what only this machine knows about it.
type conversationState struct {
	core.ConversationInfo
	// State is "interrupted" for a run that no process carries on, and otherwise the status of the latest run.
	State     string `json:"state"`
	Workspace string `json:"workspace,omitempty"`
}

func statusCommand(inv *Invocation) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "status [ID]", Short: "List conversations and what they wait for, or describe one", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: inv.completeConversations,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := inv.connect(reading)
			if err != nil {
				return err
			}
			unattended := inv.url == "" && !inv.hasOwner()
			if len(args) == 0 {
				return inv.listConversations(cmd.Context(), c, all, unattended)
			}
			info, err := findConversation(cmd.Context(), c, args)
			if err != nil {
				return err
			}
			return inv.describe(inv.stateOf(info, unattended))
		},
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, fmt.Sprintf("list every idle conversation, not only the latest %d", recentConversations))
	return cmd
}

func (inv *Invocation) stateOf(info core.ConversationInfo, unattended bool) conversationState {
	s := conversationState{ConversationInfo: info, State: string(info.Status)}
	if inv.url == "" {
		s.Workspace = inv.describeFolder(info.Settings.Folder)
	}
	switch {
	case isPaused(info):
		s.State = "paused"
	case unattended && info.Status == core.Running:
		s.State = "interrupted"
	case info.Last != nil && (info.Status == core.Idle || info.Last.Status == core.Queued):
		s.State, s.Reason = string(info.Last.Status), cmp.Or(info.Reason, info.Last.Reason)
	}
	return s
}

func (inv *Invocation) listConversations(ctx context.Context, c *client.Client, all, unattended bool) error {
	listed, err := c.Conversations(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(listed, func(a, b core.ConversationInfo) int { return b.Updated.Compare(a.Updated) })
	var states []conversationState
	for i, info := range listed {
		if i < recentConversations || atWork(info) {
			if info, err = c.Conversation(ctx, info.Name); client.Is(err, "not_found") {
				continue
			} else if err != nil {
				return err
			}
		} else if !all {
			continue
		}
		states = append(states, inv.stateOf(info, unattended))
	}
	if err := list(inv, states, "There is no conversation yet.", "CONVERSATION STATE UPDATED TITLE", func(s conversationState) []string {
		return []string{s.Name, s.State, when(s.Updated), s.Title}
	}); err != nil || inv.json {
		return err
	}
	if more := len(listed) - len(states); more > 0 {
		inv.progress.Note("%d more: %s", more, inv.hint("status", "--all"))
	}
	for _, s := range states {
		inv.advise(s)
	}
	return nil
}

// advise says what a person can do for a run that cannot go on by itself.
func (inv *Invocation) advise(s conversationState) {
	if s.State == "interrupted" || s.State == "paused" {
		inv.progress.Note("%s is %s. To go on: %s", s.Name, s.State, inv.hint("resume", s.Name))
	}
	for _, q := range s.Questions {
		inv.progress.Note("\n%s waits for you:", s.Name)
		inv.progress.Print(inv.progress.Question(q)...)
		inv.progress.Note("  %s", inv.howToAnswer(q))
	}
}

func (inv *Invocation) describe(s conversationState) error {
	var lines []string
	field := func(name, value string) {
		if value != "" {
			lines = append(lines, fmt.Sprintf("%-14s%s", name+":", value))
		}
	}
	field("Conversation", s.Name)
	field("Title", screen.Line(s.Title, 100))
	field("State", s.State)
	field("Reason", s.Reason)
	field("Workspace", s.Workspace)
	field("Model", s.Settings.Model)
	field("Updated", when(s.Updated))
	field("Entries", fmt.Sprint(s.LastEntry))
	if len(s.Queue) > 0 {
		field("Queued", fmt.Sprint(len(s.Queue)))
	}
	if s.Run != nil {
		field("This run", screen.Spend(s.Run.Spend))
	}
	for _, id := range slices.Sorted(maps.Keys(s.Spend)) {
		spent := screen.Spend(s.Spend[id])
		if cost := s.Spend[id].Cost; cost.Unknown && cost.USD == 0 {
			spent += " · cost unknown"
		}
		field("Spent", spent+" on "+id)
	}
	err := inv.report(s, lines...)
	if !inv.json {
		inv.advise(s)
	}
	return err
}
