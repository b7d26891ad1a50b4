//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/config"
	"github.com/perdure/perdure/internal/cli/local"
)

func runCommand(inv *Invocation) *cobra.Command {
	var conversation string
	var in core.Input
	var background, steer, reject bool
	cmd := &cobra.Command{
		Use: "run PROMPT", Short: "Give the agent a job, and print its answer", Args: cobra.MinimumNArgs(1),
		Long: `Give the agent a job. The answer goes to standard output and progress to standard error.
A PROMPT of - is read from standard input.

Ctrl-C aborts the run. If the process is killed, the run stays stored and resume finishes it.
The exit status is 0 for an answer, 1 for a failure, and 3 if the run waits for a person.`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if in.Text, err = readPrompt(args); err != nil {
				return err
			}
			if err := inv.tailoring.attach(&in); err != nil {
				return err
			}
			if steer {
				in.WhenBusy = core.Steer
			} else if reject {
				in.WhenBusy = core.Reject
			}
			return inv.run(cmd.Context(), cmp.Or(conversation, newName("run", in.RequestID)), in, background)
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&conversation, "conversation", "c", "", "the `NAME` of the conversation (default: a new one)")
	flags.StringVar(&in.RequestID, "request-id", "", "makes the command safe to repeat: the same `ID` attaches to the same run")
	flags.BoolVarP(&background, "background", "b", false, "print the conversation's name and leave the run to a background process")
	flags.BoolVar(&steer, "steer", false, "if the conversation is at work, add to that run instead of queueing")
	flags.BoolVar(&reject, "reject", false, "if the conversation is at work, fail instead of queueing")
	inv.tailoring.flags(cmd)
	cmd.MarkFlagsMutuallyExclusive("steer", "reject")
	must(cmd.RegisterFlagCompletionFunc("conversation", inv.completeConversations))
	inv.AgentFlags(cmd)
	return cmd
}

func readPrompt(args []string) (string, error) {
	text := strings.Join(args, " ")
	if text == "-" {
		raw, err := io.ReadAll(io.LimitReader(os.Stdin, core.MaxMessageBytes+1))
		if err == nil && len(raw) > core.MaxMessageBytes {
			err = fmt.Errorf("a message may have at most %d MiB", core.MaxMessageBytes>>20)
		}
		if err == nil {
			raw, err = config.Decode(raw)
		}
		if err != nil {
			return "", fmt.Errorf("standard input: %w", err)
		}
		text = string(raw)
	}
	if strings.TrimSpace(text) == "" {
		return "", usage("the text is empty")
	}
	return text, nil
}

// newName names a conversation. A request id always gives the same name, so that a repeat finds it.
func newName(kind, requestID string) string {
	if requestID != "" {
		return kind + "-" + local.Digest(requestID)[:16]
	}
	return kind + "-" + strings.ToLower(rand.Text()[:8])
}

func (inv *Invocation) run(ctx context.Context, conversation string, in core.Input, background bool) error {
	if err := inv.checkReady(""); err != nil {
		return err
	}
	a := working
	if background {
		a = writing
	}
	c, err := inv.connect(a)
	if err != nil {
		return err
	}
	interrupt := inv.nextInterrupt()
	id, err := inv.submit(ctx, c, conversation, in)
	if err != nil {
		return err
	}
	if !background {
		return inv.follow(ctx, c, followed{id: id}, interrupt)
	}
	if err := inv.continueInBackground(); err != nil {
		return err
	}
	inv.progress.Note("Started. Follow it with: %s", inv.hint("logs", "-f", conversation))
	return inv.report(event{Type: "accepted", Conversation: conversation, Submission: id}, conversation)
}
