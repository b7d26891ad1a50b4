//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/settings"
)

// hostedModule is a module with the runners that it uses.
type hostedModule struct {
	Module
	token   string
	folders *local.Folders
}

func (m *hostedModule) Close() error { return errors.Join(m.Module.Close(), m.folders.Close()) }

// moduleVariables are Perdure's own variables and those that were named.
func (inv *Invocation) moduleVariables() map[string]string {
	names := slices.Concat(inv.moduleVars, inv.config.Mentioned, []string{"PERDURE_MODEL", "PERDURE_HOSTS", "PERDURE_ORIGINS", settings.Variable})
	for _, variable := range os.Environ() {
		if prefix, _, _ := strings.Cut(variable, "_"); prefix == "PERDURE" || prefix == "OPENAI" || prefix == "ANTHROPIC" {
			name, _, _ := strings.Cut(variable, "=")
			names = append(names, name)
		}
	}
	vars := map[string]string{}
	for _, name := range names {
		vars[name] = inv.getenv(name)
	}
	return vars
}

// openModule lets the module reach only its model, its runner, its MCP servers and the origins that were named.
func (inv *Invocation) openModule(ctx context.Context) (m *hostedModule, err error) {
	m = &hostedModule{}
	if m.token, err = inv.token(); err != nil {
		return nil, err
	}
	if m.folders, err = inv.folders(); err != nil {
		return nil, err
	}
	vars := inv.moduleVariables()
	vars["PERDURE_TOKEN"], vars["PERDURE_FOLDER"] = m.token, m.folders.Default
	key := rand.Text()
	if m.folders.Remote == nil {
		vars["PERDURE_RUNNER_URL"], vars["PERDURE_RUNNER_TOKEN"] = local.RunnerURL, key
	}
	origins := append(slices.Clone(inv.moduleOrigins), vars["PERDURE_RUNNER_URL"],
		cmp.Or(inv.setting("OPENAI_BASE_URL"), "https://api.openai.com"), cmp.Or(inv.setting("ANTHROPIC_BASE_URL"), "https://api.anthropic.com"))
	for _, server := range inv.config.MCP {
		if server.URL != "" {
			origins = append(origins, os.Expand(server.URL, inv.getenv))
		}
	}
	m.Module, err = inv.program.OpenModule(ctx, ModuleOptions{
		Path: inv.Module, Dir: inv.home.Spaces(), CacheDir: inv.home.Path("cache"), Vars: vars, Origins: origins,
		Client: m.folders.Client(key, nethttp.NewClient(nethttp.Options{})), Logger: inv.log,
	})
	return m, err
}

func (inv *Invocation) openInModule(ctx context.Context, space string) (local.Backend, error) {
	m, err := inv.openModule(ctx)
	if err != nil {
		return local.Backend{}, err
	}
	if err := m.Wake(ctx, space); err != nil {
		return local.Backend{}, errors.Join(err, m.Close())
	}
	return local.Backend{Handler: m, Token: m.token, Folders: m.folders, Close: m.Close}, nil
}
