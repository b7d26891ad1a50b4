package api

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/friend"
)

// document returns where the path's document is, and how to read it there.
func (c *call) document() (durable.Viewer, func(*durable.Tx) friend.RawDocument, error) {
	name, key := c.params["document"], c.query.Get("key")
	if strings.HasPrefix(name, reservedPrefix) {
		return nil, nil, errReserved
	}
	var viewer durable.Viewer = c.space.Engine()
	if c.access.Conversation != "" {
		viewer = c.conversation()
	}
	return viewer, func(tx *durable.Tx) friend.RawDocument { return internals.RawDocument(tx, name, key) }, nil
}

func (c *call) readDocument() error {
	viewer, read, err := c.document()
	if err != nil {
		return err
	}
	var doc friend.RawDocument
	err = viewer.View(c.ctx, func(tx *durable.Tx) error {
		if doc = read(tx); doc.Value == nil {
			return fmt.Errorf("document %.200q %w", c.params["document"], core.ErrNotFound)
		}
		return nil
	})
	return c.reply(doc, err)
}

func (c *call) watchDocument() error {
	viewer, read, err := c.document()
	if err != nil {
		return err
	}
	events := c.events()
	// An event's id is a digest of its value, so that a watcher that comes back is not sent it again.
	last := c.req.Header["last-event-id"]
	for doc, err := range durable.Follow(c.ctx, viewer, read) {
		if err != nil {
			return err
		}
		events.begin()
		if id := digest(strconv.Itoa(doc.Version), string(doc.Value)); id != last {
			if err := events.send(id, doc); err != nil {
				return err
			}
			last = id
		}
	}
	return nil
}
