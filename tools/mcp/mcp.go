// Package mcp gives an agent the tools of Model Context Protocol servers: those with a Streamable
// HTTP address on every host, and programs wherever there is a runner.
package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/perdure/perdure/core"
)

// Options configure the extension.
type Options struct {
	Servers map[string]Server
	// Getenv gives the values for ${VAR}.
	Getenv func(name string) string
	// MaxOffered is how many of the servers' tools are sent to the model outright. With more, or with
	// over 1.5 kB for each of that many, it loads them with tool_search. The default is 40.
	MaxOffered int
	// Elicit, if set, fills in the forms with which an HTTP server asks for input during a call, or
	// returns false to decline. Fields that it leaves out take their defaults. The call's timeout runs meanwhile.
	Elicit func(ctx context.Context, form Form) (values map[string]any, ok bool)
}

// Form is a server's request for input.
type Form struct {
	Server, Message string
	// Schema is a JSON Schema of an object with plain fields.
	Schema json.RawMessage
}

type extension struct {
	Options
	servers []*server
}

// Extension returns the extension "mcp". It sends nothing until a run needs the tools, which are
// named mcp__SERVER__TOOL.
func Extension(opts Options) (core.Extension, error) {
	if len(opts.Servers) > maxServers {
		return core.Extension{}, fmt.Errorf("an agent may have at most %d MCP servers", maxServers)
	}
	x := &extension{Options: opts}
	if x.MaxOffered <= 0 {
		x.MaxOffered = 40
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Servers)) {
		s, err := opts.Servers[name].resolve(name, opts.Getenv)
		if err != nil {
			return core.Extension{}, err
		}
		x.servers = append(x.servers, s)
	}
	return core.Extension{
		Name: "mcp", Prompt: x.prompt, MoreTools: x.tools,
		Endpoints: map[string]core.Endpoint{"servers": core.NewEndpoint(x.statuses)},
	}, nil
}

// catalogs returns what each server offers, asking at once all those whose lists are due.
func (x *extension) catalogs(ctx context.Context, space *core.Space, force bool) ([]*catalog, error) {
	catalogs, failures := make([]*catalog, len(x.servers)), make([]error, len(x.servers))
	var asking sync.WaitGroup
	for i, s := range x.servers {
		asking.Go(func() { catalogs[i], failures[i] = x.link(ctx, space, s).current(ctx, force) })
	}
	asking.Wait()
	for _, err := range failures {
		if err != nil {
			return nil, err
		}
	}
	return catalogs, nil
}

func (x *extension) tools(ctx context.Context, conv *core.Conversation) ([]core.Tool, error) {
	catalogs, err := x.catalogs(ctx, conv.Space(), false)
	if err != nil {
		return nil, err
	}
	var tools []core.Tool
	for _, c := range catalogs {
		tools = append(tools, c.tools...)
	}
	if !x.tooMany(catalogs) {
		return tools, nil
	}
	return onDemand(ctx, conv, tools)
}

func (x *extension) tooMany(catalogs []*catalog) bool {
	const bytesPerTool = 1536
	count, size := 0, 0
	for _, c := range catalogs {
		count, size = count+len(c.tools), size+c.size
	}
	return count > x.MaxOffered || size/bytesPerTool > x.MaxOffered
}

func (x *extension) prompt(ctx context.Context, conv *core.Conversation) (string, error) {
	var catalogs []*catalog
	for _, s := range x.servers {
		catalogs = append(catalogs, x.link(ctx, conv.Space(), s).latest.Load())
	}
	if slices.Contains(catalogs, nil) {
		var err error
		if catalogs, err = x.catalogs(ctx, conv.Space(), false); err != nil {
			return "", err
		}
	}
	var sections []string
	for i, c := range catalogs {
		name := x.servers[i].name
		if c.Problem != "" {
			sections = append(sections, fmt.Sprintf("The MCP server %s was unavailable when this run began: %.300q. Tell the user if that matters.", name, c.Problem))
		}
		if len(c.tools) > 0 && x.tooMany(catalogs) {
			sections = append(sections, fmt.Sprintf("The MCP server %s has %d tools, which %s finds and loads.", name, len(c.tools), searchName))
		}
		if len(c.tools) > 0 && c.Instructions != "" {
			sections = append(sections, fmt.Sprintf("The MCP server %s says this of its tools:\n%.4000s", name, c.Instructions))
		}
	}
	return strings.Join(sections, "\n\n"), nil
}
