//go:build !wasip1

package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/screen"
)

// earlierEntries is how much of a conversation is shown when it is taken up again.
const earlierEntries = 30

const chatHelp = `Type while the agent works to steer it. Ctrl-C stops a run. Ctrl-D leaves, and a run goes on.
End a line with \ to add another.
  /later TEXT       queue a message for when the run has ended
  /retry            go on with a run that failed or was stopped
  /compact [FOCUS]  replace the older context with a summary
  /new              start another conversation
  /quit             leave`

func chatCommand(inv *Invocation) *cobra.Command {
	var last bool
	var name string
	cmd := &cobra.Command{
		Use: "chat [CONVERSATION]", Short: "Talk with the agent", Long: "Talk with the agent.\n\n" + chatHelp, Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: inv.completeConversations,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if name = append(args, name)[0]; name == "" && last {
				name, err = inv.lastConversation(cmd.Context())
			} else if name == "" {
				name = newName("chat", "")
			}
			if err != nil {
				return err
			}
			return inv.chat(cmd.Context(), name)
		},
	}
	cmd.Flags().BoolVarP(&last, "continue", "C", false, "take up the latest conversation of this workspace")
	cmd.Flags().StringVarP(&name, "conversation", "c", "", "the `NAME` of the conversation (default: a new one)")
	inv.AgentFlags(cmd)
	return cmd
}

func (inv *Invocation) lastConversation(ctx context.Context) (string, error) {
	c, err := inv.connect(reading)
	if err != nil {
		return "", err
	}
	folder, err := inv.localFolder()
	if err != nil {
		return "", err
	}
	all, err := c.Conversations(ctx)
	var latest core.ConversationInfo
	for _, info := range all {
		here := inv.url != "" || inv.describeFolder(info.Settings.Folder) == inv.describeFolder(folder)
		if here && info.Title != "" && !strings.HasPrefix(info.Name, "schedule-") && info.Updated.After(latest.Updated) {
			latest = info
		}
	}
	if err == nil && latest.Name == "" {
		err = errors.New("this workspace has no conversation yet")
	}
	return latest.Name, err
}

func (inv *Invocation) chat(ctx context.Context, name string) error {
	if err := inv.checkReady(""); err != nil {
		return err
	}
	c, err := inv.connect(working)
	if err != nil {
		return err
	}
	if inv.json || !screen.IsTerminal(os.Stdin) || !inv.progress.Terminal || !inv.out.Terminal {
		return inv.chatByLines(ctx, c, name)
	}
	if inv.url == "" {
		if err := inv.checkWorkspace(ctx); err != nil {
			return err
		}
	}
	s := &chatSession{Invocation: inv, client: c, name: name, asker: asker{screen: inv.progress}, interrupts: make(chan struct{}, 1)}
	return s.run(ctx)
}

// chatByLines answers each line of standard input in turn, as run would.
func (inv *Invocation) chatByLines(ctx context.Context, c *client.Client, name string) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case line, open := <-typedLines():
			if !open {
				return errTyping
			} else if strings.TrimSpace(line) == "" {
				continue
			}
			id, err := inv.submit(ctx, c, name, core.Input{Text: line})
			if err == nil {
				err = inv.follow(ctx, c, followed{id: id}, inv.nextInterrupt())
			}
			if inv.interrupt.Store(nil); err != nil {
				return err
			}
		}
	}
}

// chatSession is a chat at a terminal.
type chatSession struct {
	*Invocation
	asker
	client     *client.Client
	name       string
	editor     *screen.Editor
	interrupts chan struct{}

	view      *screen.Transcript
	info      core.ConversationInfo
	events    <-chan client.Event
	stopWatch context.CancelFunc
}

var errLeave = errors.New("the user has left")

func (s *chatSession) run(ctx context.Context) (err error) {
	s.progress.Note("Conversation %s. /help lists the commands, and Ctrl-D leaves.", s.name)
	if s.editor, err = s.progress.Edit(os.Stdin, s.progress.Paint(screen.Cyan, "> "), func() {
		select {
		case s.interrupts <- struct{}{}:
		default:
		}
	}); err != nil {
		return err
	}
	s.watch(ctx)
	err = s.loop(ctx)
	s.stopWatch()
	s.editor.Close()
	if s.info.ID != "" {
		s.progress.Note("To come back: %s", s.hint("chat", s.name))
	}
	if errors.Is(err, errLeave) {
		return nil
	}
	return err
}

func (s *chatSession) watch(ctx context.Context) {
	ctx, s.stopWatch = context.WithCancel(ctx)
	s.view, s.info = &screen.Transcript{Screen: s.progress, Answers: true, Inputs: true}, core.ConversationInfo{}
	s.events = s.client.Watch(ctx, s.name, core.WatchOptions{Last: earlierEntries})
}

func (s *chatSession) loop(ctx context.Context) error {
	lines, ended := make(chan string), make(chan error, 1)
	go func() {
		for {
			line, err := s.editor.Read()
			if err != nil {
				ended <- err
				return
			}
			lines <- line
		}
	}()
	for warned := false; ; {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-ended:
			if errors.Is(err, io.EOF) {
				return errLeave
			}
			return err
		case e := <-s.events:
			if e.Err != nil {
				return e.Err
			}
			if s.view.Show(e.Update); e.Info != nil {
				s.info = *e.Info
				s.ask(s.info.Questions)
			}
		case <-s.interrupts:
			if atWork(s.info) {
				err = s.client.Abort(ctx, s.name)
			} else if warned = !warned; warned {
				s.progress.Note("Press Ctrl-C again to leave.")
			} else {
				return errLeave
			}
		case line := <-lines:
			warned, err = false, s.enter(ctx, line)
		}
		if errors.Is(err, errLeave) {
			return err
		} else if err != nil {
			s.progress.Print(s.progress.Paint(screen.Red, screen.Safe(err.Error())))
		}
	}
}

// enter acts on a typed line. One that starts with a slash and is no command, such as a path, is a message.
func (s *chatSession) enter(ctx context.Context, line string) (err error) {
	in := core.Input{Text: line, WhenBusy: core.Steer}
	switch command, rest, _ := strings.Cut(line, " "); command {
	case "/quit", "/exit":
		return errLeave
	case "/help":
		s.progress.Note("%s", chatHelp)
		return nil
	case "/new":
		s.stopWatch()
		s.view.Clear()
		s.name, s.asked = newName("chat", ""), nil
		s.progress.Note("Conversation %s.", s.name)
		s.watch(ctx)
		return nil
	case "/compact":
		s.progress.Note("Compacting…")
		go func(path string) {
			if err := s.client.Call(ctx, "POST", path, object{"focus": rest}, nil); err != nil {
				s.progress.Note("%v", err)
			}
		}(client.Path("conversations", s.name, "compact"))
		return nil
	case "/retry":
		in = core.Input{Continue: true}
	case "/later":
		in = core.Input{Text: rest}
	default:
		if s.asked != nil {
			s.progress.Note("> %s", line)
			return s.reply(ctx, s.client, line)
		} else if line == "" {
			return nil
		}
	}
	if _, err = s.submit(ctx, s.client, s.name, in); err == nil && atWork(s.info) {
		s.progress.Note("Stored for the next %s: %s", map[bool]string{true: "step", false: "run"}[in.WhenBusy == core.Steer], screen.Line(in.Text, 60))
	}
	return err
}
