//go:build !wasip1

// Package cli is the command line that every agent gets. Each command drives its space through the
// HTTP API, so it works the same in this process, through the space's owner, in a module and on a
// deployed server.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/internal/harness"
)

// The exit statuses, besides 0. A signal gives 128 plus its number.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitNeedsPerson = 3
	exitInterrupted = 130
)

// Program is an agent with a command line.
type Program struct {
	// Name is the command's. Every program but the stock one keeps its spaces under its name.
	Name       string
	Definition harness.Definition
	// OpenModule, if set, adds the flag --module.
	OpenModule func(ctx context.Context, o ModuleOptions) (Module, error)
	// Commands are added to the usual ones.
	Commands []func(*Invocation) *cobra.Command
}

// Stock is the [Program.Name] of the stock agent.
const Stock = "perdure"

// BuiltIn, in place of a module's path, names the one that a release carries inside it.
const BuiltIn = "built-in"

// ModuleOptions say how to host a module. See package wasm/host.
type ModuleOptions struct {
	Path, Dir, CacheDir string
	Vars                map[string]string
	Origins             []string
	Client              fetch.Client
	Logger              *slog.Logger
}

// Module is a hosted module.
type Module interface {
	fetch.Handler
	Wake(ctx context.Context, space string) error
	Close() error
}

// exitError ends the program with a status. With no error, the reason has been shown already.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprint(cmp.Or(e.err, errors.New("stopped"))) }

func usage(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// Main runs the command that the process's arguments name, and returns the exit status.
func Main(p Program) int {
	inv := &Invocation{program: p, out: screen.New(os.Stdout), progress: screen.New(os.Stderr), interrupt: new(atomic.Pointer[chan struct{}])}
	ctx, stop := inv.handleSignals()
	defer stop()
	cmd, err := inv.root().ExecuteContextC(ctx)
	if err != nil && !inv.started {
		err = usage("%w; see %s --help", err, cmd.CommandPath())
	}
	if ctx.Err() != nil && err != nil {
		err = context.Cause(ctx)
	}
	// Work is handed on only by a command that ends of its own accord.
	if closeErr := inv.finish(context.WithoutCancel(ctx), ctx.Err() == nil); err == nil {
		err = closeErr
	}
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{exitFailed, err}
	}
	if exit.err != nil {
		inv.progress.Update([]string{inv.progress.Paint(screen.Red, p.Name+":") + " " + screen.Safe(exit.err.Error())}, nil)
	}
	return exit.status
}

// handleSignals returns a context that a signal ends, unless a command has asked for the next Ctrl-C.
// One more signal after that has its usual effect.
func (inv *Invocation) handleSignals() (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		if sig != syscall.SIGHUP || !signal.Ignored(sig) { // as under nohup
			signal.Notify(signals, sig)
		}
	}
	go func() {
		defer signal.Stop(signals)
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case sig := <-signals:
				if asked := inv.interrupt.Swap(nil); asked != nil && sig == os.Interrupt {
					close(*asked)
				} else {
					cancel(&exitError{status: 128 + int(sig.(syscall.Signal))})
				}
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// nextInterrupt returns a channel that the next Ctrl-C closes, in place of ending the program.
func (inv *Invocation) nextInterrupt() <-chan struct{} {
	asked := make(chan struct{})
	inv.interrupt.Store(&asked)
	return asked
}

func (inv *Invocation) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: inv.program.Name, Short: "An agent whose work survives being killed", Version: version(),
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) { inv.started, inv.command = true, cmd },
	}
	flags := root.PersistentFlags()
	flags.StringVar(&inv.space, "space", api.DefaultSpace, "the `NAME` of the space")
	flags.StringVar(&inv.workspace, "workspace", "", "the `DIR` that tools act in (default: the current folder)")
	flags.StringArrayVar(&inv.configs, "config", nil, "also read this perdure.toml or .env `FILE`")
	flags.StringVar(&inv.url, "url", "", "drive the server at this `URL`, with the token in PERDURE_TOKEN")
	flags.BoolVar(&inv.json, "json", false, "print JSON, one value a line")
	if inv.program.OpenModule != nil {
		flags.StringVar(&inv.Module, "module", "", "run the Wasm agent in this `FILE`")
		flags.StringArrayVar(&inv.moduleVars, "module-env", nil, "give the module this variable, by `NAME`")
		flags.StringArrayVar(&inv.moduleOrigins, "module-origin", nil, "let the module reach this `ORIGIN`")
	}
	must(root.RegisterFlagCompletionFunc("space", inv.completeSpaces), root.MarkPersistentFlagDirname("workspace"))
	for _, group := range commandGroups() {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, build := range group.commands {
			cmd := build(inv)
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.SetHelpCommandGroupID(GroupSetUp)
	root.SetCompletionCommandGroupID(GroupSetUp)
	for _, build := range inv.program.Commands {
		cmd := build(inv)
		if cmd.GroupID != "" && !root.ContainsGroup(cmd.GroupID) {
			root.AddGroup(&cobra.Group{ID: cmd.GroupID, Title: cmd.GroupID + ":"})
		}
		root.AddCommand(cmd)
	}
	return root
}

// must stops the program for a mistake in the definition of a command.
func must(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(err)
	}
}
