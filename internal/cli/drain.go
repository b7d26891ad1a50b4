//go:build !wasip1

package cli

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/screen"
)

// longestDrain is how long an owner that is leaving waits for other runs' calls.
const longestDrain = 45 * time.Second

// callCounter counts the tool calls that are under way. The next owner re-attaches to a shell
// command, but any other call, as to an MCP server, might be lost with this process.
type callCounter struct {
	next     core.Observer
	progress *screen.Screen
	open     atomic.Int64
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
	if c.open.Load() > 0 {
		c.progress.Note("Waiting for another run's call to end.")
	}
	for deadline := time.Now().Add(longestDrain); c.open.Load() > 0 && time.Now().Before(deadline); {
		for c.open.Load() > 0 && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(250 * time.Millisecond)
	}
}
