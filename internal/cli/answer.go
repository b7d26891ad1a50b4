//go:build !wasip1

package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
)

func approveCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "approve QUESTION", Short: "Let a call that waits for approval run", Args: cobra.ExactArgs(1),
		ValidArgsFunction: inv.completeQuestions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return inv.settle(cmd.Context(), args[0], true, core.Answer{Approve: true})
		},
	}
}

func denyCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "deny QUESTION [REASON]", Short: "Refuse a call that waits for approval", Args: cobra.MinimumNArgs(1),
		ValidArgsFunction: inv.completeQuestions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return inv.settle(cmd.Context(), args[0], true, core.Answer{Text: strings.Join(args[1:], " ")})
		},
	}
}

func answerCommand(inv *Invocation) *cobra.Command {
	return &cobra.Command{
		Use: "answer QUESTION TEXT", Short: "Answer a question of the agent's", Args: cobra.MinimumNArgs(2),
		ValidArgsFunction: inv.completeQuestions,
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := readPrompt(args[1:])
			if err != nil {
				return err
			}
			return inv.settle(cmd.Context(), args[0], false, core.Answer{Text: text})
		},
	}
}

// settle stores an answer, and leaves the run to go on in the background.
func (inv *Invocation) settle(ctx context.Context, id string, approval bool, answer core.Answer) error {
	c, err := inv.connect(reading)
	if err != nil {
		return err
	}
	questions, err := c.Questions(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(questions, func(q core.Question) bool { return q.ID == id })
	if i < 0 {
		return fmt.Errorf("no question %s is waiting; it may have been answered or stopped. See: %s", id, inv.hint("status"))
	}
	q := questions[i]
	if q.Approval != approval {
		return usage("that question takes: %s", inv.howToAnswer(q))
	}
	c, info, err := inv.connectTo(ctx, []string{q.Conversation}, writing)
	if err != nil {
		return err
	}
	if err := c.Answer(ctx, id, answer); err != nil {
		return err
	}
	if err := inv.goOn(info.Settings.Model); err != nil {
		return err
	}
	return inv.report(map[string]string{"question": id, "conversation": q.Conversation},
		"Stored. Follow the run with: "+inv.hint("resume", q.Conversation))
}

// goOn continues the space's work in the background, unless it would fail here for want of a key.
func (inv *Invocation) goOn(modelID string) error {
	if err := inv.checkReady(modelID); err != nil {
		inv.progress.Note("No run can go on from this shell: %v", err)
		return nil
	}
	return inv.continueInBackground()
}
