//go:build !wasip1

package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/perdure/perdure/tools/mcp"
)

var (
	// ownTokens are Perdure's wherever they stand. A provider's variable may be the project's own.
	ownTokens    = []string{"PERDURE_TOKEN", "PERDURE_RUNNER_TOKEN", "PERDURE_PEER_TOKEN", "PERDURE_WEBHOOK_SECRET"}
	providerKeys = []string{"OPENAI_API_KEY", "ANTHROPIC_API_KEY"}

	keyName   = regexp.MustCompile(`(?i)(key|token|secret|password|(\b|_)(auth|authorization|cookie|pat))$`)
	reference = regexp.MustCompile(`\$\{([\w-]+)\}`)
	// filePath is a value that says where a key is, and is none itself.
	filePath = regexp.MustCompile(`^(/|(~|\.\.?|[A-Za-z]:)[/\\])`)
	// assignment finds the NAME=VALUE of a URL's query, and the --NAME VALUE of a command line.
	assignment = regexp.MustCompile(`(?:[?&]([\w-]+)=|--([\w-]+)[= ])([^\s&-][^\s&]*)`)
)

// key is a value that the agent must not learn. Its name is safe to show.
type key struct{ name, value string }

// keys lists those of the providers, of Perdure, of the MCP servers, and the variables among used
// that are named like keys. A value that another hides counts too: the next command may use it.
func (c *Config) keys(used []string) (keys []key) {
	names := slices.Concat(ownTokens, providerKeys, slices.DeleteFunc(slices.Clone(used), func(name string) bool { return !keyName.MatchString(name) }))
	for _, server := range c.MCP {
		variables, literal := serverKeys(server)
		names, keys = append(names, variables...), append(keys, literal...)
	}
	for _, name := range names {
		keys = append(keys, key{name, strings.TrimSpace(c.Getenv(name))})
		for _, vars := range c.dotenvs {
			keys = append(keys, key{name, strings.TrimSpace(vars[name])})
		}
	}
	return slices.DeleteFunc(keys, func(k key) bool { return k.value == "" })
}

// serverKeys returns the variables from which a server takes keys, and the keys that are written out.
func serverKeys(s mcp.Server) (variables []string, literal []key) {
	add := func(name, text string) {
		references := reference.FindAllStringSubmatch(text, -1)
		for _, match := range references {
			if keyName.MatchString(name) || keyName.MatchString(match[1]) {
				variables = append(variables, match[1])
			}
		}
		if words := strings.Fields(text); references == nil && len(words) > 0 && keyName.MatchString(name) {
			if value := words[len(words)-1]; len(value) >= shortestKey && !filePath.MatchString(value) {
				literal = append(literal, key{name, value})
			}
		}
	}
	for _, values := range []map[string]string{s.Headers, s.Env} {
		for name, text := range values {
			add(name, text)
		}
	}
	line := s.URL + " " + strings.Join(s.Args, " ")
	add("", line)
	for _, match := range assignment.FindAllStringSubmatch(line, -1) {
		add(match[1]+match[2], match[3])
	}
	return variables, literal
}

// WrittenKey names a header, variable or argument in which a server has a key and not a ${NAME}, if any.
func WrittenKey(s mcp.Server) string {
	if _, literal := serverKeys(s); len(literal) > 0 {
		return literal[0].name
	}
	return ""
}
