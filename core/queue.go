package core

import (
	"fmt"
	"slices"

	"github.com/perdure/perdure/durable"
)

// queueFront is how much of a queue is in the conversation's record, which every turn reads.
const queueFront = 8

var backlogDocs = durable.NewDocument[queued]("core.queued", 1).Local() // at a ticket

type queued struct {
	ID    string `json:"id"`
	Steer bool   `json:"steer,omitempty"`
}

// backlog counts the rest of a queue, which has a document for each submission.
type backlog struct {
	Length   int   `json:"length,omitempty"`
	Steering int   `json:"steering,omitempty"`
	Tickets  int64 `json:"tickets,omitempty"`
}

func ticketKey(ticket int64) string { return fmt.Sprintf("%012x", ticket) }

func (c *conversationRecord) enqueue(tx *durable.Tx, q queued) {
	if c.Backlog.Length == 0 && len(c.Queue) < queueFront {
		c.Queue = append(c.Queue, q)
		return
	}
	c.Backlog.Length++
	c.Backlog.Tickets++
	if q.Steer {
		c.Backlog.Steering++
	}
	backlogDocs.At(ticketKey(c.Backlog.Tickets)).Set(tx.In(c.ID), q)
}

func (c *conversationRecord) dequeue(tx *durable.Tx) queued {
	first := c.Queue[0]
	c.Queue = c.Queue[1:]
	c.refill(tx)
	return first
}

// takeOut removes the queued submissions that match, and returns them in order.
func (c *conversationRecord) takeOut(tx *durable.Tx, matches func(queued) bool) (taken []queued) {
	front := c.Queue
	c.Queue = nil
	for _, q := range front {
		if matches(q) {
			taken = append(taken, q)
		} else {
			c.Queue = append(c.Queue, q)
		}
	}
	for _, item := range c.backlogged(tx, 0) {
		if matches(item.Value) {
			taken = append(taken, c.unlog(tx, item))
		}
	}
	c.refill(tx)
	return taken
}

func (c *conversationRecord) refill(tx *durable.Tx) {
	if len(c.Queue) == 0 {
		for _, item := range c.backlogged(tx, queueFront) {
			c.Queue = append(c.Queue, c.unlog(tx, item))
		}
	}
}

func (c *conversationRecord) backlogged(tx *durable.Tx, limit int) []durable.Item[queued] {
	if c.Backlog.Length == 0 {
		return nil
	}
	return backlogDocs.List(tx.In(c.ID), durable.Page{Limit: limit})
}

func (c *conversationRecord) unlog(tx *durable.Tx, item durable.Item[queued]) queued {
	backlogDocs.At(item.Key).Delete(tx.In(c.ID))
	if item.Value.Steer {
		c.Backlog.Steering--
	}
	if c.Backlog.Length--; c.Backlog.Length == 0 {
		c.Backlog = backlog{}
	}
	return item.Value
}

// queuedIDs returns the whole queue.
func (c *conversationRecord) queuedIDs(tx *durable.Tx) (ids []string) {
	for _, q := range c.Queue {
		ids = append(ids, q.ID)
	}
	for _, item := range c.backlogged(tx, 0) {
		ids = append(ids, item.Value.ID)
	}
	return ids
}

func steers(q queued) bool { return q.Steer }

func hasSteering(rec *conversationRecord) bool {
	return rec.Backlog.Steering > 0 || slices.ContainsFunc(rec.Queue, steers)
}
