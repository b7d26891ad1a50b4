// Package acp serves version 1 of the Agent Client Protocol, by which editors talk to agents. A
// session is a conversation, and its id is the conversation's name.
package acp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/tools/mcp"
)

// Agent is what is served.
type Agent struct {
	Name, Version string
	// Open prepares a folder for a session, with the MCP servers that the editor names.
	Open func(dir string, servers map[string]mcp.Server) (Workspace, error)
}

// Workspace reaches the space for one folder.
type Workspace struct {
	Client *client.Client
	// Submit sends a message to a conversation that works in the folder, and returns the submission.
	Submit func(ctx context.Context, conversation string, in core.Input) (string, error)
}

type server struct {
	conn
	agent    Agent
	sessions sync.Map // of *session, by id
}

// Serve answers an editor until its input or ctx ends. Runs that are under way stay stored.
func Serve(ctx context.Context, in io.Reader, out io.Writer, agent Agent) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &server{conn: conn{out: json.NewEncoder(out), waiting: map[string]chan message{}}, agent: agent}
	ended := make(chan error, 1)
	go func() {
		ended <- s.serve(in, func(method string, params json.RawMessage) (work, error) { return s.accept(ctx, method, params) })
	}()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

type namedValue struct{ Name, Value string }

// params are those of every method.
type params struct {
	SessionID  string
	Cwd        string
	Prompt     []block
	MCPServers []struct {
		Name, Command, URL string
		Args               []string
		Env, Headers       []namedValue
	}
}

func (s *server) accept(ctx context.Context, method string, raw json.RawMessage) (work, error) {
	var p params
	if err := json.Unmarshal(raw, &p); err != nil && raw != nil {
		return nil, &rpcError{codeParams, err.Error()}
	}
	switch method {
	case "initialize":
		return s.describe, nil
	case "session/new":
		p.SessionID = "editor-" + strings.ToLower(rand.Text()[:10])
		return func() (any, error) {
			_, err := s.open(p)
			return object{"sessionId": p.SessionID}, err
		}, nil
	case "session/load":
		return func() (any, error) {
			session, err := s.open(p)
			if err == nil {
				err = session.replay(ctx)
			}
			return object{}, err
		}, nil
	case "session/prompt", "session/cancel":
		found, ok := s.sessions.Load(p.SessionID)
		if !ok {
			return nil, &rpcError{codeNotFound, fmt.Sprintf("there is no open session %q", p.SessionID)}
		}
		if method == "session/cancel" {
			found.(*session).cancel()
			return nil, nil
		}
		return found.(*session).prompt(ctx, p.Prompt)
	}
	return nil, &rpcError{codeMethod, "there is no method " + method}
}

func (s *server) describe() (any, error) {
	return object{
		"protocolVersion": 1, "agentInfo": object{"name": s.agent.Name, "version": s.agent.Version}, "authMethods": []object{},
		"agentCapabilities": object{
			"loadSession": true, "promptCapabilities": object{"image": true, "embeddedContext": true}, "mcpCapabilities": object{"http": true},
		},
	}, nil
}

func (s *server) open(p params) (*session, error) {
	if !filepath.IsAbs(p.Cwd) {
		return nil, &rpcError{codeParams, "cwd must be an absolute path"}
	}
	workspace, err := s.agent.Open(p.Cwd, p.servers())
	if err != nil {
		return nil, err
	}
	opened, _ := s.sessions.LoadOrStore(p.SessionID, &session{conn: &s.conn, Workspace: workspace, id: p.SessionID, dir: p.Cwd})
	return opened.(*session), nil
}

// servers runs an editor's programs as the editor itself would, outside the sandbox.
func (p *params) servers() map[string]mcp.Server {
	plain := strings.NewReplacer("${", "$${").Replace
	table := func(pairs []namedValue) (values map[string]string) {
		for _, pair := range pairs {
			if values == nil {
				values = map[string]string{}
			}
			values[pair.Name] = plain(pair.Value)
		}
		return values
	}
	servers := map[string]mcp.Server{}
	for _, given := range p.MCPServers {
		server := mcp.Server{URL: plain(given.URL), Headers: table(given.Headers), Command: given.Command, Env: table(given.Env)}
		for _, arg := range given.Args {
			server.Args = append(server.Args, plain(arg))
		}
		if server.Command != "" {
			server.Sandbox = "none"
		}
		words := strings.FieldsFunc(strings.ToLower(given.Name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
		name := strings.Join(words, "-")
		servers[name[:min(len(name), 32)]] = server
	}
	return servers
}
