package stock

import (
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/settings"
	"github.com/perdure/perdure/tools/codemode"
	"github.com/perdure/perdure/tools/mcp"
)

// configured returns the extensions that are absent unless the settings ask for them.
func configured(getenv func(string) string) (extensions []core.Extension, err error) {
	s, err := settings.Read(getenv)
	if s.CodeMode {
		extensions = append(extensions, codemode.Extension())
	}
	if err != nil || len(s.MCP) == 0 {
		return extensions, err
	}
	servers, err := mcp.Extension(mcp.Options{Servers: s.MCP, Getenv: getenv})
	return append(extensions, servers), err
}
