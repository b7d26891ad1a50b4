package scripted

import (
	"errors"
	"fmt"

	"github.com/perdure/perdure/model"
)

// check refuses what a strict provider would: every call must be directly followed by exactly one
// result, in the order of the calls, and the model must not be asked to continue its own message.
func check(messages []model.Message) error {
	var open []model.Call
	for i, m := range messages {
		switch {
		case m.Role == model.Tool && (len(open) == 0 || open[0].ID != m.CallID):
			return fmt.Errorf("message %d: the result for %q does not answer the next open call", i, m.CallID)
		case m.Role == model.Tool:
			open = open[1:]
		case len(open) > 0:
			return fmt.Errorf("message %d: the call %q has no result", i, open[0].ID)
		case m.Role == model.Assistant:
			open = m.Calls
		case m.Role != model.User:
			return fmt.Errorf("message %d: unknown role %q", i, m.Role)
		}
	}
	switch {
	case len(messages) == 0:
		return errors.New("the request has no messages")
	case len(open) > 0:
		return fmt.Errorf("the call %q has no result", open[0].ID)
	case messages[len(messages)-1].Role == model.Assistant:
		return errors.New("the request ends in an assistant message")
	}
	return nil
}
