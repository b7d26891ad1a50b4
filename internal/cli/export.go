//go:build !wasip1

package cli

import (
	"bufio"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/model"
)

func exportCommand(inv *Invocation) *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use: "export FILE", Short: "Copy the space to a file, unfinished work included", Args: cobra.ExactArgs(1),
		Long: `Copy the space to an archive, unfinished work included. Files in the workspace are not part of it.
With --format messages, write each conversation as one line of chat messages instead.
A FILE of - is standard output.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			a, write := writing, writeArchive
			if format == "messages" {
				a, write = reading, writeMessages
			} else if format != "archive" {
				return usage("--format is archive or messages, not %q", format)
			}
			c, err := inv.connectExisting(a)
			if err != nil {
				return err
			}
			if args[0] == "-" {
				return write(cmd.Context(), c, os.Stdout)
			}
			if err := replaceFile(args[0], func(w io.Writer) error { return write(cmd.Context(), c, w) }); err != nil {
				return err
			}
			return inv.report(map[string]string{"file": args[0]}, "Wrote "+args[0]+".")
		},
	}
	cmd.Flags().StringVar(&format, "format", "archive", "`archive` or messages")
	must(cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions([]string{"archive", "messages"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

// connectExisting does not take a misspelt name for an empty space.
func (inv *Invocation) connectExisting(a access) (*client.Client, error) {
	c, err := inv.connect(a)
	if err != nil || inv.url != "" {
		return c, err
	}
	if _, err := os.Stat(inv.home.Store(inv.space)); err != nil {
		return nil, fmt.Errorf("there is no space %s in %s", inv.space, inv.home.Spaces())
	}
	return c, nil
}

// replaceFile leaves the old file as it was unless the new one is complete. A device or a pipe is written to.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	if err = errors.Join(write(temp), temp.Sync(), temp.Close()); err == nil {
		return os.Rename(temp.Name(), path)
	}
	return errors.Join(err, os.Remove(temp.Name()))
}

func writeArchive(ctx context.Context, c *client.Client, w io.Writer) error {
	body, err := c.Stream(ctx, "GET", "/archive", nil, nil)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, body)
	return errors.Join(err, body.Close())
}

type object = map[string]any

// writeMessages holds one conversation in memory at a time.
func writeMessages(ctx context.Context, c *client.Client, w io.Writer) error {
	conversations, err := c.Conversations(ctx)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(w)
	for _, info := range conversations {
		var messages []object
		for e, err := range c.Entries(ctx, info.Name, 0) {
			if err != nil {
				return err
			}
			if e.Message != nil {
				messages = append(messages, chatMessage(e.Message))
			}
		}
		if len(messages) > 0 {
			if err := screen.WriteJSON(buffered, object{"conversation": info.Name, "messages": messages}); err != nil {
				return err
			}
		}
	}
	return buffered.Flush()
}

// chatMessage has the form of OpenAI's Chat Completions, in which only a user's message can hold images.
func chatMessage(m *model.Message) object {
	message := object{"role": m.Role, "content": m.Text}
	if m.Role == model.Tool {
		message["tool_call_id"] = m.CallID
	}
	if m.Reasoning != "" {
		message["reasoning_content"] = m.Reasoning
	}
	var calls []object
	for _, call := range m.Calls {
		calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": string(call.Args)}})
		message["tool_calls"] = calls
	}
	if m.Role == model.User && len(m.Images) > 0 {
		parts := []object{{"type": "text", "text": m.Text}}
		for _, image := range m.Images {
			url := "data:" + image.MediaType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
			parts = append(parts, object{"type": "image_url", "image_url": object{"url": url}})
		}
		message["content"] = parts
	}
	return message
}
