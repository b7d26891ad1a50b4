// Package isolation is how the stock tools refuse an isolated conversation.
package isolation

import (
	"cmp"
	"context"
	"errors"

	"github.com/perdure/perdure/core"
)

// Err tells the model why a tool will not reach beyond its conversation.
var Err = errors.New("this conversation is isolated: it can neither see nor change what belongs to other conversations")

// Refuse fails for a call in an isolated conversation.
func Refuse(ctx context.Context, call *core.Call) error {
	if isolated, err := call.Conversation().Isolated(ctx); isolated || err != nil {
		return cmp.Or(err, Err)
	}
	return nil
}
