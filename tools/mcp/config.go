package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/mcpwire"
)

// maxServers bounds the servers of one agent.
const maxServers = 64

// Server is a table [mcp.NAME]: a URL, or a program that the runner starts. In the URL, headers,
// arguments and variables, ${VAR} stands for a variable's value, and $${ for a plain ${.
type Server struct {
	URL     string            `toml:"url,omitempty" json:"url,omitempty"`
	Headers map[string]string `toml:"headers,omitempty" json:"headers,omitempty"`

	Command string            `toml:"command,omitempty" json:"command,omitempty"`
	Args    []string          `toml:"args,omitempty" json:"args,omitempty"`
	Env     map[string]string `toml:"env,omitempty" json:"env,omitempty"`
	// Dir, Network (by default true), Read, Write and Sandbox ("none", or empty) say where the program
	// runs and what it may reach. They count only in a runner's own configuration: see [Programs].
	Dir     string   `toml:"cwd,omitempty" json:"cwd,omitempty"`
	Network *bool    `toml:"network,omitempty" json:"network,omitempty"`
	Read    []string `toml:"read,omitempty" json:"read,omitempty"`
	Write   []string `toml:"write,omitempty" json:"write,omitempty"`
	Sandbox string   `toml:"sandbox,omitempty" json:"sandbox,omitempty"`

	// Tools, if not empty, names the only tools to offer, and Safe those that may be called again when
	// a call is cut off. Both take the server's own names, which may hold '*'.
	Tools []string `toml:"tools,omitempty" json:"tools,omitempty"`
	Safe  []string `toml:"safe,omitempty" json:"safe,omitempty"`
	// Timeout bounds a call (by default 300), and StartTimeout the wait for the list of tools (10,
	// or 120 the first time that a launcher such as npx runs), in seconds.
	Timeout      float64 `toml:"timeout,omitempty" json:"timeout,omitempty"`
	StartTimeout float64 `toml:"start_timeout,omitempty" json:"start_timeout,omitempty"`
}

// Check says what is wrong with a server of that name. If getenv is nil, unset variables are not.
func (s Server) Check(name string, getenv func(string) string) error {
	if getenv == nil {
		getenv = func(string) string { return "0" }
		if strings.HasPrefix(s.URL, "${") {
			s.URL = "https://unknown"
		}
	}
	_, err := s.resolve(name, getenv)
	return err
}

// Programs returns the servers that are programs, for a runner's configuration.
func Programs(servers map[string]Server, getenv func(string) string) (map[string]env.Program, error) {
	programs := map[string]env.Program{}
	for name, s := range servers {
		if s.Command == "" {
			continue
		}
		r, err := s.resolve(name, getenv)
		if err != nil {
			return nil, err
		}
		programs[name] = env.Program{
			Command: r.command, Env: r.variables, Dir: s.Dir, Read: s.Read, Write: s.Write,
			Network: s.Network == nil || *s.Network, Unconfined: s.Sandbox == "none",
		}
	}
	return programs, nil
}

// server is a [Server] with its variables filled in, which is why it is never stored.
type server struct {
	Server
	name, url          string
	header             fetch.Header
	command, variables []string
	// secrets are kept out of all that is stored or logged, and private texts out of errors too.
	secrets, private []string
}

func (s Server) resolve(name string, getenv func(string) string) (*server, error) {
	r := &server{Server: s, name: name, header: fetch.Header{}}
	if getenv == nil {
		getenv = func(string) string { return "" }
	}
	if err := cmp.Or(r.check(), r.fillIn(getenv)); err != nil {
		return nil, fmt.Errorf("the MCP server %.40q: %w", name, err)
	}
	return r, nil
}

func (s *server) check() error {
	const day = 24 * 60 * 60
	ofProgram := len(s.Args)+len(s.Env)+len(s.Read)+len(s.Write) > 0 || s.Dir+s.Sandbox != "" || s.Network != nil
	switch {
	case s.name == "" || len(s.name) > 32 || sanitize(s.name) != s.name || strings.Contains(s.name+"_", "__"):
		return errors.New("its name must be 1 to 32 letters, digits, '-' and single inner '_'")
	case (s.URL == "") == (s.Command == ""):
		return errors.New("it needs either a url or a command")
	case s.URL != "" && ofProgram:
		return errors.New("args, env, cwd, network, read, write and sandbox go with a command, not with a url")
	case s.Command != "" && len(s.Headers) > 0:
		return errors.New("headers go with a url, not with a command")
	case s.Sandbox != "" && s.Sandbox != "none":
		return errors.New(`sandbox is "none", or left out`)
	case !(s.Timeout >= 0 && s.Timeout <= day && s.StartTimeout >= 0 && s.StartTimeout <= day):
		return errors.New("timeout and start_timeout are seconds, up to 86400")
	}
	for _, pattern := range slices.Concat(s.Tools, s.Safe) {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%.80q is not a name or a pattern", pattern)
		}
	}
	return nil
}

func (s *server) fillIn(getenv func(string) string) (err error) {
	fill := func(text string, hide *[]string) string {
		filled, values, failure := expand(text, getenv)
		*hide, err = append(*hide, values...), cmp.Or(err, failure)
		return filled
	}
	if s.Command != "" {
		for _, word := range append([]string{s.Command}, s.Args...) {
			s.command = append(s.command, fill(word, &s.private))
		}
		for _, name := range slices.Sorted(maps.Keys(s.Env)) {
			if name == "" || strings.Contains(name, "=") {
				return fmt.Errorf("%.80q is not the name of a variable", name)
			}
			s.variables = append(s.variables, name+"="+fill(s.Env[name], &s.secrets))
			s.private = append(s.private, s.variables[len(s.variables)-1][len(name)+1:])
		}
		// A path is no secret, and hiding it would spoil the server's answers.
		s.secrets = slices.DeleteFunc(s.secrets, func(value string) bool { return strings.HasPrefix(value, "/") })
		return err
	}
	for name, text := range s.Headers {
		value := strings.TrimSpace(fill(text, &s.secrets))
		if !mcpwire.IsToken(name) || !mcpwire.IsPlain(value) {
			return cmp.Or(err, fmt.Errorf("the header %.80q must have a plain name, and a value of printable ASCII", name))
		}
		s.header[strings.ToLower(name)] = value
		s.private = append(s.private, value[strings.LastIndexByte(value, ' ')+1:])
	}
	s.url = fill(s.URL, &s.secrets)
	u, bad := url.Parse(s.url)
	if bad != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
		return cmp.Or(err, errors.New("its url must look like https://host/mcp, with no user or password"))
	}
	s.private = append(s.private, u.String(), u.RawQuery)
	return err
}

// expand fills variables in, and returns their values too.
func expand(text string, getenv func(string) string) (filled string, values []string, err error) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "${")
		if out.WriteString(before); !found {
			return out.String(), values, nil
		}
		if text = rest; strings.HasSuffix(before, "$") {
			out.WriteByte('{')
			continue
		}
		name, after, closed := strings.Cut(rest, "}")
		if !closed || name == "" || sanitize(name) != name {
			return "", nil, errors.New("a variable must be written ${NAME}")
		}
		value := strings.TrimSpace(getenv(name))
		if value == "" {
			return "", nil, fmt.Errorf("the variable %s is not set", name)
		}
		out.WriteString(value)
		text, values = after, append(values, value)
	}
}

func hide(text string, secrets []string) string {
	const shortest = 8 // anything shorter is no key, and would be found where it is not
	for _, secret := range secrets {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}

// describe words an error so that it can be stored.
func (s *server) describe(err error) string { return hide(hide(err.Error(), s.private), s.secrets) }

func matchesAny(patterns []string, name string) bool {
	flat := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") } // '*' stops at no '/'
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(flat(pattern), flat(name))
		return matched
	})
}

func seconds(n, fallback float64) time.Duration {
	return time.Duration(cmp.Or(n, fallback) * float64(time.Second))
}
