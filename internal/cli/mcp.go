//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/config"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/tools/mcp"
)

func mcpCommand(inv *Invocation) *cobra.Command {
	show := func(cmd *cobra.Command, names []string) error { return inv.listTools(cmd.Context(), names) }
	cmd := &cobra.Command{Use: "mcp", Short: "Add MCP servers, and see their tools", Args: cobra.NoArgs, RunE: show}
	cmd.AddCommand(mcpAddCommand(inv), &cobra.Command{
		Use: "list-tools [SERVER...]", Short: "Ask the servers for their tools", ValidArgsFunction: cobra.NoFileCompletions, RunE: show,
	})
	return cmd
}

func mcpAddCommand(inv *Invocation) *cobra.Command {
	var server mcp.Server
	var headers, variables []string
	var user bool
	cmd := &cobra.Command{
		Use: "add NAME (URL | -- COMMAND [ARG...])", Short: "Add a server to perdure.toml", Args: cobra.MinimumNArgs(1),
		Example: "  " + inv.program.Name + " mcp add docs https://mcp.example.com/mcp --header 'Authorization: Bearer ${DOCS_TOKEN}'\n" +
			"  " + inv.program.Name + " mcp add files -- npx -y @modelcontextprotocol/server-filesystem .",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch target := args[1:]; {
			case len(target) == 0:
				server.URL, inv.url = inv.url, ""
			case len(target) == 1 && strings.Contains(target[0], "://"):
				server.URL = target[0]
			default:
				server.Command, server.Args = target[0], target[1:]
			}
			if server.Headers, err = pairs(headers, ":", "--header takes 'NAME: VALUE'"); err != nil {
				return err
			}
			if server.Env, err = pairs(variables, "=", "--env takes NAME=VALUE"); err != nil {
				return err
			}
			return inv.addServer(cmd.Context(), args[0], server, user)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&headers, "header", nil, "send this `'NAME: VALUE'`; write a key as ${VARIABLE}")
	flags.StringArrayVar(&variables, "env", nil, "give the command this `NAME=VALUE`; write a key as ${VARIABLE}")
	flags.StringArrayVar(&server.Read, "read", nil, "let the command read this `PATH`")
	flags.StringArrayVar(&server.Write, "write", nil, "let the command write this `PATH`")
	flags.StringArrayVar(&server.Safe, "safe", nil, "this `TOOL` may be called again after a crash")
	userFlag(cmd, &user)
	return cmd
}

func pairs(items []string, separator, form string) (map[string]string, error) {
	values := map[string]string{}
	for _, item := range items {
		name, value, ok := strings.Cut(item, separator)
		if !ok {
			return nil, usage("%s", form)
		}
		values[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return values, nil
}

func (inv *Invocation) addServer(ctx context.Context, name string, server mcp.Server, user bool) error {
	path, err := inv.settingsFile(user)
	if err != nil {
		return err
	}
	if err := server.Check(name, nil); err != nil {
		return usage("%w", err)
	}
	if key := config.WrittenKey(server); key != "" && local.Within(inv.dir, path) {
		return usage("the agent could read %s in %s: put the key in %s, and write ${NAME} in its place", key, path, inv.home.Path(config.DotEnv))
	}
	// Paths were typed from the current folder, and will be read from the file's.
	if server.Read, server.Write = absolute(server.Read), absolute(server.Write); strings.ContainsRune(server.Command, filepath.Separator) {
		server.Command = absolute([]string{server.Command})[0]
	}
	text, err := toml.Marshal(object{"mcp": object{name: server}})
	if err != nil {
		return err
	}
	if err := config.Append(inv.home, path, strings.TrimPrefix(string(text), "[mcp]\n")); err != nil {
		return fmt.Errorf("nothing was added: %w", err)
	}
	if err := inv.report(object{"server": name, "file": path}, fmt.Sprintf("Added %s to %s.", name, path)); err != nil {
		return err
	}
	// A server that installs itself does so now, and not while a run waits for it.
	statuses, err := inv.inspectServers(ctx, []string{name})
	if err != nil {
		inv.progress.Note("%v", err)
	}
	for _, s := range statuses {
		inv.progress.Note("%s", cmp.Or(s.Problem, fmt.Sprintf("It offers %d tools. See: %s mcp list-tools", len(s.Tools), inv.program.Name)))
	}
	return nil
}

// inspectServers asks those that are named, or all.
func (inv *Invocation) inspectServers(ctx context.Context, names []string) ([]mcp.Status, error) {
	if err := inv.load(); err != nil {
		return nil, err
	}
	unwanted := func(name string) bool { return len(names) > 0 && !slices.Contains(names, name) }
	if inv.url != "" {
		var all struct{ Servers []mcp.Status }
		if err := inv.request(ctx, reading, "mcp", "servers", object{}, &all); err != nil && !client.Is(err, "not_found") {
			return nil, err
		}
		return slices.DeleteFunc(all.Servers, func(s mcp.Status) bool { return unwanted(s.Name) }), nil
	}
	servers := maps.Clone(inv.config.MCP)
	if maps.DeleteFunc(servers, func(name string, _ mcp.Server) bool { return unwanted(name) }); len(servers) == 0 {
		return nil, nil
	}
	folders, err := inv.folders()
	if err != nil {
		return nil, err
	}
	ctx = fetch.WithClient(ctx, nethttp.NewClient(nethttp.Options{}))
	statuses := mcp.Inspect(ctx, mcp.Options{Servers: servers, Getenv: inv.getenv}, folders)
	return statuses, folders.Close()
}

func (inv *Invocation) listTools(ctx context.Context, names []string) error {
	statuses, err := inv.inspectServers(ctx, names)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(statuses, func(s mcp.Status) bool { return s.Name == name }) {
			return fmt.Errorf("there is no MCP server %s", name)
		}
	}
	var tools []mcp.ToolInfo
	for _, s := range statuses {
		if tools = append(tools, s.Tools...); s.Problem != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s", s.Name, s.Problem))
		}
		for _, skipped := range s.Skipped {
			inv.progress.Note("%s: %s", s.Name, skipped)
		}
	}
	none := "No server offers a tool."
	if len(statuses) == 0 {
		none = "There is no MCP server. Add one with: " + inv.program.Name + " mcp add"
	}
	return errors.Join(list(inv, tools, none, "TOOL DESCRIPTION", func(t mcp.ToolInfo) []string {
		return []string{t.Name, screen.Line(t.Description, 200)}
	}), err)
}
