package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"net/url"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
)

// Send hands a conversation a message, once however often it has to be sent, and returns the submission.
func (c *Client) Send(ctx context.Context, conversation string, in core.Input) (id string, err error) {
	in.RequestID = cmp.Or(in.RequestID, rand.Text())
	var accepted struct{ Submission string }
	err = c.Call(ctx, "POST", Path("conversations", conversation, "messages"), in, &accepted)
	return accepted.Submission, err
}

// Submission describes one.
func (c *Client) Submission(ctx context.Context, id string) (info core.SubmissionInfo, err error) {
	err = c.Get(ctx, Path("submissions", id), &info)
	return info, err
}

// Conversation describes one.
func (c *Client) Conversation(ctx context.Context, name string) (info core.ConversationInfo, err error) {
	err = c.Get(ctx, Path("conversations", name), &info)
	return info, err
}

// Abort stops a conversation's run, and cancels its queue.
func (c *Client) Abort(ctx context.Context, conversation string) error {
	return c.Call(ctx, "POST", Path("conversations", conversation, "abort"), nil, nil)
}

// Answer settles a question.
func (c *Client) Answer(ctx context.Context, question string, answer core.Answer) error {
	return c.Call(ctx, "POST", Path("questions", question, "answer"), map[string]any{"approve": answer.Approve, "text": answer.Text}, nil)
}

// Questions lists those that wait anywhere in the space.
func (c *Client) Questions(ctx context.Context) ([]core.Question, error) {
	var list struct{ Questions []core.Question }
	err := c.Get(ctx, "/questions", &list)
	return list.Questions, err
}

// Conversations lists them all, in order of name.
func (c *Client) Conversations(ctx context.Context) (all []core.ConversationInfo, err error) {
	for after := ""; ; {
		var page struct {
			Conversations []core.ConversationInfo
			Next          string
		}
		err := c.Get(ctx, fmt.Sprintf("/conversations?limit=%d&after=%s", core.MaxPage, url.QueryEscape(after)), &page)
		if all, after = append(all, page.Conversations...), page.Next; err != nil || after == "" {
			return all, err
		}
	}
}

// Tasks lists them all, parents first.
func (c *Client) Tasks(ctx context.Context, ended bool) (all []durable.TaskInfo, err error) {
	for after := ""; ; {
		var page struct {
			Tasks []durable.TaskInfo
			Next  string
		}
		err := c.Get(ctx, fmt.Sprintf("/tasks?limit=%d&ended=%t&after=%s", core.MaxPage, ended, url.QueryEscape(after)), &page)
		if all, after = append(all, page.Tasks...), page.Next; err != nil || after == "" {
			return all, err
		}
	}
}

// Entries yields a conversation's entries after a position, a page at a time.
func (c *Client) Entries(ctx context.Context, conversation string, after int64) iter.Seq2[core.Entry, error] {
	return func(yield func(core.Entry, error) bool) {
		for {
			var page struct{ Entries []core.Entry }
			path := fmt.Sprintf("%s?limit=%d&after=%d", Path("conversations", conversation, "entries"), core.MaxPage, after)
			if err := c.Get(ctx, path, &page); err != nil {
				yield(core.Entry{}, err)
				return
			}
			if len(page.Entries) == 0 {
				return
			}
			for _, e := range page.Entries {
				if after = e.Position; !yield(e, nil) {
					return
				}
			}
		}
	}
}
