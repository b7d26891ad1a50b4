//go:build !wasip1

package cli

import (
	"context"
	"maps"
	"os"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/cli/acp"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/tools/mcp"
)

func acpCommand(inv *Invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use: "acp", Short: "Serve an editor over the Agent Client Protocol, on standard input and output", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			e := &editor{first: *inv}
			err := acp.Serve(cmd.Context(), os.Stdin, os.Stdout, acp.Agent{Name: inv.program.Name, Version: version(), Open: e.open})
			e.mu.Lock() // kept, so that no late request opens the space again
			if holder := e.holder.Load(); holder != nil {
				*inv = *holder
			}
			return err
		},
	}
	inv.AgentFlags(cmd)
	return cmd
}

// editor opens the space for an editor's sessions, each of which has a workspace of its own.
type editor struct {
	first Invocation // as it was before anything was loaded

	mu sync.Mutex
	// holder has the space open: with the settings of the first session, and every session's MCP servers.
	holder atomic.Pointer[Invocation]
}

func (e *editor) in(dir string, servers map[string]mcp.Server) (*Invocation, error) {
	inv := e.first
	inv.workspace, inv.servers = dir, servers
	return &inv, inv.checkReady("")
}

func (e *editor) open(dir string, servers map[string]mcp.Server) (acp.Workspace, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	holder, all := e.holder.Load(), map[string]mcp.Server{}
	if holder != nil {
		maps.Copy(all, holder.servers)
	}
	maps.Copy(all, servers)
	here, err := e.in(dir, all)
	if err != nil {
		return acp.Workspace{}, err
	}
	if here.url != "" {
		c, err := here.connect(working)
		return e.workspace(here, c), err
	}
	if holder == nil || !reflect.DeepEqual(all, holder.servers) {
		next, err := e.in(dir, all)
		if holder != nil {
			next, err = e.in(holder.dir, all)
			next.link = holder.link // which connect closes; runs that are under way resume
		}
		if err == nil {
			_, err = next.connect(working)
		}
		if err != nil {
			return acp.Workspace{}, err
		}
		e.holder.Store(next)
	}
	c := clientOf(e.holder.Load().link)
	c.HTTP = fetch.ClientFunc(func(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
		return e.holder.Load().link.Do(ctx, req)
	})
	return e.workspace(here, c), nil
}

func (e *editor) workspace(here *Invocation, c *client.Client) acp.Workspace {
	return acp.Workspace{Client: c, Submit: func(ctx context.Context, conversation string, in core.Input) (string, error) {
		e.mu.Lock()
		defer e.mu.Unlock()
		if holder := e.holder.Load(); holder != nil {
			here.link = holder.link
		}
		return here.submit(ctx, c, conversation, in)
	}}
}
