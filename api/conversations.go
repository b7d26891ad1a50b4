package api

import (
	"cmp"

	"github.com/perdure/perdure/core"
)

type conversationList struct {
	Conversations []core.ConversationInfo `json:"conversations"`
	// Next is the "after" of the next page, if there may be one.
	Next string `json:"next,omitempty"`
}

func (c *call) listConversations() error {
	opts := core.ConversationPage{After: c.query.Get("after"), Parent: c.query.Get("parent")}
	if err := c.pageSize(&opts.Limit); err != nil {
		return err
	}
	list, err := c.space.Conversations(c.ctx, opts)
	page := conversationList{Conversations: orEmpty(list)}
	if len(list) == opts.Limit {
		page.Next = list[len(list)-1].Name
	}
	return c.reply(page, err)
}

func (c *call) describeConversation() error { return c.reply(c.conversation().Info(c.ctx)) }

func (c *call) deleteConversation() error { return c.reply(c.conversation().Erase(c.ctx)) }

func (c *call) abortRun() error { return c.reply(nil, c.conversation().Abort(c.ctx)) }

type accepted struct {
	Submission string `json:"submission"`
}

func (c *call) sendMessage() error {
	var in core.Input
	if err := c.decode(&in); err != nil {
		return err
	}
	return c.submit(in)
}

type continueRequest struct {
	RequestID string `json:"request_id,omitempty"`
}

func (c *call) continueRun() error {
	var in continueRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	return c.submit(core.Input{Continue: true, RequestID: in.RequestID})
}

func (c *call) submit(in core.Input) error {
	in.RequestID = cmp.Or(in.RequestID, c.req.Header["idempotency-key"])
	sub, err := c.conversation().Send(c.ctx, in)
	if err != nil {
		return err
	}
	return c.reply(accepted{sub.ID}, nil)
}

type entryList struct {
	Entries []core.Entry `json:"entries"`
}

func (c *call) listEntries() error {
	var page core.EntryPage
	err := cmp.Or(number(c, "after", &page.After), number(c, "before", &page.Before), c.pageSize(&page.Limit), c.flag("latest", &page.Latest))
	if err != nil {
		return err
	}
	entries, err := c.conversation().Entries(c.ctx, page)
	return c.reply(entryList{orEmpty(entries)}, err)
}

func (c *call) configure() error {
	var settings core.Settings
	if err := c.decode(&settings); err != nil {
		return err
	}
	return c.reply(nil, c.conversation().Configure(c.ctx, settings))
}

type forkRequest struct {
	Name string `json:"name"`
	At   int64  `json:"at,omitempty"`
}

func (c *call) fork() error {
	var in forkRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	if err := c.authorize(Access{Space: c.access.Space, Conversation: in.Name, Action: Send}); err != nil {
		return err
	}
	fork, err := c.conversation().Fork(c.ctx, in.Name, in.At)
	if err != nil {
		return err
	}
	return c.reply(fork.Info(c.ctx))
}

type resetRequest struct {
	Note string `json:"note,omitempty"`
}

func (c *call) reset() error {
	var in resetRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	if in.Note == "" {
		return c.reply(nil, c.conversation().Reset(c.ctx))
	}
	return c.reply(nil, c.conversation().Handoff(c.ctx, in.Note))
}

type compactRequest struct {
	Focus string `json:"focus,omitempty"`
}

func (c *call) compact() error {
	var in compactRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	return c.reply(nil, c.conversation().Compact(c.ctx, in.Focus))
}
