//go:build !wasip1

package cli

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/core"
)

// longestDrain is how long an owner that is leaving waits for other runs' calls.
const longestDrain = 45 * time.Second

// callCounter counts the tool calls that are under way. The next owner re-attaches to a shell
// command, but any other call, as to an MCP server, might be lost with this process.
type callCounter struct {
	next core.Observer
	open atomic.Int64
}

func (c *callCounter) Begin(ctx context.Context, span core.Span) (context.Context, func(core.SpanEnd)) {
	end := func(core.SpanEnd) {}
	if c.next != nil {
		ctx, end = c.next.Begin(ctx, span)
	}
	if span.Kind != core.SpanTool || span.Tool == "bash" {
		return ctx, end
	}
	c.open.Add(1)
	return ctx, func(e core.SpanEnd) {
		end(e)
		c.open.Add(-1)
	}
}

// drain leaves a moment after the last call, for its result to be stored.
func (c *callCounter) drain() {
	for deadline := time.Now().Add(longestDrain); c.open.Load() > 0 && time.Now().Before(deadline); {
		for c.open.Load() > 0 && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(250 * time.Millisecond)
	}
}
