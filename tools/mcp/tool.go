package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/mcpwire"
)

// toolName depends on nothing but its two arguments, so no other tool's coming or going changes it.
func toolName(server, tool string) string {
	const longest, mark = 64, 8
	name := "mcp__" + server + "__" + sanitize(tool)
	if sanitize(tool) == tool && len(name) <= longest {
		return name
	}
	return name[:min(len(name), longest-mark-1)] + "_" + digest([]byte(tool))[:mark]
}

func sanitize(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}

func (l *link) newCatalog(k known, due time.Time) *catalog {
	c := &catalog{known: k, due: due}
	for _, described := range k.Tools {
		if described.InputSchema == nil {
			continue
		}
		safe := matchesAny(l.Safe, described.Name)
		tool := core.NewRawTool(toolName(l.name, described.Name), fmt.Sprintf("%.8000s", described.Description), described.InputSchema,
			func(ctx context.Context, call *core.Call) (core.Result, error) {
				return l.call(ctx, call, described, safe)
			})
		switch tool.Unchecked = true; {
		case safe:
			tool.Replay = core.Safe
		case l.client == nil:
			tool.Replay = core.Reattach // the runner's journal keeps it from happening twice
		}
		c.tools, c.size = append(c.tools, tool), c.size+len(tool.Description)+len(described.InputSchema)
	}
	return c
}

func (l *link) call(ctx context.Context, call *core.Call, tool mcpwire.Tool, safe bool) (core.Result, error) {
	attempt := l.callProgram
	if l.client != nil {
		attempt = l.callHTTP
	}
	outcome, err := attempt(ctx, call, tool, safe)
	if err == nil {
		if outcome.Changed {
			l.stale.Store(true)
		}
		return l.render(outcome.Result), nil
	}
	text := fmt.Sprintf("The MCP server %s: %s.", l.name, strings.TrimSuffix(l.describe(err), "."))
	switch {
	case errors.Is(err, env.ErrUnknown):
		text = fmt.Sprintf("The runner stopped while the MCP server %s had this call.", l.name) + textUnknown
	case errors.Is(err, mcpwire.ErrCutOff) && !safe:
		text += textUnknown
	}
	return core.Result{}, &failure{text, err}
}

const textUnknown = " " + mcpwire.Unknown

// failure has a text without secrets, and still tells the engine of its own errors.
type failure struct {
	text  string
	cause error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

func (l *link) timeout() time.Duration { return seconds(l.Timeout, 300) }

func (l *link) callHTTP(ctx context.Context, call *core.Call, tool mcpwire.Tool, safe bool) (mcpwire.Outcome, error) {
	ctx, cancel := mcpwire.WithTimeout(ctx, l.timeout())
	defer cancel()
	var fill mcpwire.Filler
	if l.elicit != nil {
		fill = func(ctx context.Context, message string, schema json.RawMessage) (map[string]any, bool) {
			return l.elicit(ctx, Form{l.name, message, schema})
		}
	}
	outcome, err := l.client.Call(ctx, tool, call.Args, fill)
	if safe && errors.Is(err, mcpwire.ErrCutOff) && ctx.Err() == nil {
		return l.client.Call(ctx, tool, call.Args, fill)
	}
	return outcome, err
}

func (l *link) callProgram(ctx context.Context, call *core.Call, tool mcpwire.Tool, safe bool) (outcome mcpwire.Outcome, err error) {
	do := call.Do
	if safe {
		do = call.Look
	}
	result, err := do(ctx, env.MCP{
		Server: l.name, Command: l.command, Env: l.variables,
		Tool: tool.Name, Arguments: call.Args, Safe: safe, Timeout: l.timeout().Seconds(),
	})
	err = decode(result, err, &outcome)
	return outcome, err
}
