package core

import (
	"context"

	"github.com/perdure/perdure/durable"
)

// AsGuest returns a handle for input from someone who may not read the rest of the space. The commit
// that stores such input also isolates the conversation, for good: see [ConversationInfo.Isolated].
func (c *Conversation) AsGuest() *Conversation {
	return &Conversation{space: c.space, name: c.name, guest: true}
}

// Isolated reports [ConversationInfo.Isolated]. A tool or prompt that could show what other
// conversations hold, or change what they are told, asks this first.
func (c *Conversation) Isolated(ctx context.Context) (bool, error) {
	rec, err := conversationDoc(c.name).Read(ctx, c.space.engine)
	return rec.Isolated, err
}

// isolate includes the subagents that are at work already, since their answers come back to it.
func isolate(tx *durable.Tx, rec *conversationRecord) {
	if !rec.Isolated {
		for _, member := range family(tx, rec) {
			conversationDoc(member.Name).Edit(tx).Isolated = true
		}
	}
}
