package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/mcpwire"
)

// Status is how one server is doing. Its texts come from the server, and may hold any character.
type Status struct {
	Name string `json:"name"`
	// Transport is "http" or "stdio".
	Transport string `json:"transport"`
	// Protocol is the revision in use, and Server the name and version that the server gives.
	Protocol string `json:"protocol,omitempty"`
	Server   string `json:"server,omitempty"`
	// Problem is empty if the server answers.
	Problem string `json:"problem,omitempty"`
	// Skipped says which of its tools cannot be used, and why.
	Skipped []string   `json:"skipped,omitempty"`
	Tools   []ToolInfo `json:"tools"`
}

// ToolInfo describes one of a server's tools.
type ToolInfo struct {
	// Name is what the model and approval rules call it, and Original what its server does.
	Name        string `json:"name"`
	Original    string `json:"original"`
	Description string `json:"description,omitempty"`
	Safe        bool   `json:"safe,omitempty"`
}

// Inspect asks every server for its tools, with no space. The context holds the HTTP client, and
// programs run in the environment, which may be nil.
func Inspect(ctx context.Context, opts Options, environment env.Env) []Status {
	statuses := make([]Status, len(opts.Servers))
	look := func(ctx context.Context, args env.Args) (env.Result, error) {
		raw, err := json.Marshal(args)
		if err != nil || environment == nil {
			return env.Result{}, errors.Join(err, errors.New("a server that is a program needs a runner"))
		}
		return environment.Do(ctx, env.Op{Workspace: "0", Kind: args.Kind(), Args: raw}, nil)
	}
	var asking sync.WaitGroup
	for i, name := range slices.Sorted(maps.Keys(opts.Servers)) {
		s, err := opts.Servers[name].resolve(name, opts.Getenv)
		if err != nil {
			statuses[i] = (&server{Server: opts.Servers[name], name: name}).status(known{Problem: err.Error()})
			continue
		}
		asking.Go(func() {
			var client *mcpwire.Client
			if s.url != "" {
				client = mcpwire.NewHTTP(s.url, s.header, false)
				defer client.End(ctx)
			}
			listing, err := s.list(ctx, client, look, s.patience(true))
			if statuses[i] = s.status(known{Listing: listing}); err != nil {
				statuses[i].Problem = s.describe(err)
			}
		})
	}
	asking.Wait()
	return statuses
}

func (s *server) status(k known) Status {
	status := Status{Name: s.name, Transport: "http", Protocol: k.Protocol, Server: k.Server, Problem: k.Problem, Skipped: k.Skipped, Tools: []ToolInfo{}}
	if s.Command != "" {
		status.Transport = "stdio"
	}
	for _, t := range k.Tools {
		status.Tools = append(status.Tools, ToolInfo{toolName(s.name, t.Name), t.Name, t.Description, matchesAny(s.Safe, t.Name)})
	}
	return status
}

type statusList struct {
	Servers []Status `json:"servers"`
}

// statuses is the endpoint that asks every server now, even one that is being left alone.
func (x *extension) statuses(ctx context.Context, space *core.Space, _ struct{}) (list statusList, err error) {
	catalogs, err := x.catalogs(ctx, space, true)
	for i, c := range catalogs {
		list.Servers = append(list.Servers, x.servers[i].status(c.known))
	}
	return list, err
}
