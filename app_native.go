//go:build !wasip1

package perdure

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli"
)

// Main runs the command line, and exits. The agent gets the commands of perdure itself: run, chat,
// resume, serve and the rest. In a module it does nothing.
func (a *Application) Main() { os.Exit(cli.Main(a.program())) }

// Options choose what [Application.Open] opens. They are the flags of the same names.
type Options struct {
	// Space defaults to "default".
	Space string
	// Workspace is the folder that new conversations work in. The default is the current one.
	Workspace string
	// Config lists further perdure.toml and .env files.
	Config []string
}

// Open opens one of the application's spaces as its commands would, and resumes its unfinished
// work: a SQLite file under PERDURE_HOME, the model that the settings name, and tools sandboxed in
// the workspace. If another process has the space, the error matches storage.ErrOwned.
func (a *Application) Open(ctx context.Context, o Options) (*core.Space, error) {
	return cli.Open(ctx, a.program(), o.Space, o.Workspace, o.Config)
}

// program is named for its main package, so that it finds its spaces again when its file is renamed.
func (a *Application) program() cli.Program {
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	if info, ok := debug.ReadBuildInfo(); ok && info.Path != "" && info.Path != "command-line-arguments" {
		name = path.Base(info.Path)
	}
	return cli.Program{Name: name, Definition: a.definition}
}
