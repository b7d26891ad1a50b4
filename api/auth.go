package api

import (
	"context"
	"errors"

	"github.com/perdure/perdure/fetch"
)

// Action is a kind of thing that a caller may be allowed to do.
type Action string

// The actions.
const (
	Read    Action = "read"    // see history, events, tasks and documents
	Send    Action = "send"    // start, stop and reshape runs
	Approve Action = "approve" // answer questions and send signals
	Admin   Action = "admin"   // change settings, erase, prune, and move data in or out
)

// Access is what a request wants.
type Access struct {
	// Space is empty for the host as a whole: listing spaces and minting tokens.
	Space string
	// Conversation is empty for the space as a whole.
	Conversation string
	Action       Action
	// Lookup says that the conversation is not known yet, because it is in the request's body or
	// in the space. Allowing this opens the space, and the authorizer is then asked again.
	Lookup bool
}

// Authorizer returns nil to let a request through. An error that matches [ErrUnauthenticated]
// gives 401 and any other 403, with its text. It must not read the body. It is asked more than
// once for some requests, and every 15 seconds during a stream. Its context has no space.
//
// For a request that brings input it is also asked for [Read] on the space, and on a conversation
// that is nobody's. If it refuses either, the input isolates its conversation: see
// [core.ConversationInfo.Isolated].
type Authorizer func(ctx context.Context, req *fetch.Request, access Access) error

// ErrUnauthenticated means that the caller has not shown who they are.
var ErrUnauthenticated = errors.New("not authenticated")

var errNoToken = &failure{401, "no_token", "this server has no token, so it refuses every request: set PERDURE_TOKEN"}

func (c *call) authorize(access Access) error {
	switch err := c.server.authorize(c.ctx, c.req, access); {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnauthenticated):
		return &failure{401, "unauthenticated", err.Error()}
	default:
		return &failure{403, "forbidden", err.Error()}
	}
}

// authorizeIn ends a lookup, now that the conversation is known.
func (c *call) authorizeIn(conversation string) error {
	c.access.Conversation, c.access.Lookup = conversation, false
	if err := c.authorize(c.access); err != nil {
		return err
	}
	return c.checkGuest()
}

// may asks for another action on the same conversation.
func (c *call) may(action Action) error {
	access := c.access
	access.Action = action
	return c.authorize(access)
}

// checkGuest notes whether a caller who may bring input is kept from reading all of the space, and
// so must not have the agent read it either. An authorizer may hold back the space as a whole, or its
// conversations by name.
func (c *call) checkGuest() error {
	if c.route.method == "GET" || c.access.Conversation == "" {
		return nil
	}
	whole := Access{Space: c.access.Space, Action: Read}
	another := Access{Space: c.access.Space, Conversation: anyConversation, Action: Read}
	if c.guest = c.authorize(whole) != nil || c.authorize(another) != nil; c.guest {
		// Isolation is for good, so a caller who has just lost every right is refused instead.
		return c.authorize(c.access)
	}
	return nil
}

// anyConversation stands for one that nobody has been given.
const anyConversation = "(any other conversation)"
