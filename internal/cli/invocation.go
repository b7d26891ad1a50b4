//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/cli/config"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/internal/settings"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/tools/mcp"
)

// Invocation is one run of a command: its flags, its settings and what it has opened.
type Invocation struct {
	// Module is the flag --module.
	Module string

	program       Program
	command       *cobra.Command
	out, progress *screen.Screen
	started       bool
	interrupt     *atomic.Pointer[chan struct{}]

	space, workspace, url     string
	configs                   []string
	json                      bool
	moduleVars, moduleOrigins []string
	model, sandbox            string
	grants                    runner.Grants

	// servers are an editor's, besides those of the settings.
	servers map[string]mcp.Server

	// The rest is set by load.
	home    local.Home
	dir     string // the workspace, as an absolute path
	config  *config.Config
	vars    map[string]string // win over the environment
	harness *harness.Harness
	log     *slog.Logger
	noted   map[string]bool
	admit   func(workspace string) error // see keyGuard

	link    *local.Link
	blocked []durable.ID
	// handOn says that work which is under way when the command ends goes on in the background.
	handOn    bool
	tailoring tailoring
}

// AgentFlags adds the flags of a command that runs the agent.
func (inv *Invocation) AgentFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&inv.model, "model", "", "the model, as `PROVIDER/NAME` (default: PERDURE_MODEL)")
	inv.sandboxFlags(cmd)
}

func (inv *Invocation) sandboxFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&inv.sandbox, "sandbox", "", "the `LEVEL` of confinement for commands: auto, full, reduced or none")
	flags.StringArrayVar(&inv.grants.Read, "allow-read", nil, "let commands read this `PATH`")
	flags.StringArrayVar(&inv.grants.Write, "allow-write", nil, "let commands write this `PATH`")
	flags.StringArrayVar(&inv.grants.Env, "allow-env", nil, "give commands this variable, as `NAME` or NAME=VALUE")
	flags.BoolVar(&inv.grants.Network, "allow-network", false, "let commands use the network")
	must(cmd.RegisterFlagCompletionFunc("sandbox", cobra.FixedCompletions([]string{"auto", "full", "reduced", "none"}, cobra.ShellCompDirectiveNoFileComp)))
}

// findHome sets what a command needs even if the settings are broken.
func (inv *Invocation) findHome() (err error) {
	agent := inv.program.Name
	if agent == Stock {
		agent = ""
	}
	if inv.home, err = local.FindHome(agent); err != nil {
		return err
	}
	if inv.dir, err = filepath.Abs(inv.workspace); err != nil {
		return err
	}
	if info, err := os.Stat(inv.dir); err != nil || !info.IsDir() {
		return fmt.Errorf("the workspace %s is not a folder", inv.dir)
	}
	inv.dir, err = filepath.EvalSymlinks(inv.dir)
	return err
}

// load reads the settings, unless it has.
func (inv *Invocation) load() error {
	if inv.harness != nil {
		return nil
	}
	if err := api.CheckSpaceName(inv.space); err != nil {
		return usage("--space: %w", err)
	}
	if err := inv.findHome(); err != nil {
		return err
	}
	var err error
	if inv.config, err = config.Load(inv.home, inv.dir, inv.configs); err != nil {
		return err
	}
	for _, path := range inv.config.Ignored {
		inv.noteOnce("%s is ignored: it is new or has changed. Read it, then run: %s trust", path, inv.program.Name)
	}
	if len(inv.servers) > 0 {
		own := inv.config.MCP
		inv.config.MCP = maps.Clone(inv.servers)
		maps.Copy(inv.config.MCP, own)
	}
	if inv.Module != "" && inv.Module != BuiltIn {
		inv.Module = absolute([]string{inv.Module})[0]
	}
	inv.vars = map[string]string{"PERDURE_MODEL": inv.model}
	if inv.vars[settings.Variable], err = inv.config.Encode(); err != nil {
		return fmt.Errorf("the settings: %w", err)
	}
	level := slog.LevelWarn
	if text := inv.getenv("PERDURE_LOG"); text != "" && level.UnmarshalText([]byte(text)) != nil {
		return fmt.Errorf("PERDURE_LOG is %q: set it to debug, info, warn or error", text)
	}
	inv.log = slog.New(slog.NewTextHandler(inv.progress, &slog.HandlerOptions{Level: level, ReplaceAttr: inv.logAttr}))
	if inv.command != nil && level == slog.LevelWarn && slices.Contains([]string{"run", "resume", "chat"}, inv.command.Name()) {
		inv.log = slog.New(besideTranscript{inv.log.Handler()})
	}
	inv.url = cmp.Or(inv.url, inv.getenv("PERDURE_URL"))
	inv.admit = inv.keyGuard(inv.program.Name == Stock && (inv.Module == "" || inv.Module == BuiltIn))
	inv.harness = harness.New(inv.program.Definition, inv.getenv)
	return nil
}

// besideTranscript drops warnings about a run, since its transcript says the same in words.
type besideTranscript struct{ slog.Handler }

func (h besideTranscript) Handle(ctx context.Context, r slog.Record) error {
	shown := false
	r.Attrs(func(a slog.Attr) bool {
		shown = a.Key == "run" && r.Level == slog.LevelWarn
		return !shown
	})
	if shown {
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

// logAttr leaves the time out for a person who is watching.
func (inv *Invocation) logAttr(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey && inv.progress.Terminal {
		return slog.Attr{}
	}
	return a
}

func (inv *Invocation) noteOnce(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if inv.noted == nil {
		inv.noted = map[string]bool{}
	}
	if !inv.noted[text] {
		inv.noted[text] = true
		inv.progress.Note("%s", text)
	}
}

// getenv gives flags, then the environment, then .env. The harness adds perdure.toml below those.
func (inv *Invocation) getenv(name string) string {
	return cmp.Or(inv.vars[name], strings.TrimSpace(inv.config.Getenv(name)))
}

// setting is [Invocation.getenv] with perdure.toml.
func (inv *Invocation) setting(name string) string { return inv.config.Under(inv.getenv)(name) }

func (inv *Invocation) agent() (core.Agent, error) {
	agent, err := inv.program.Definition.Agent(inv.setting)
	return inv.config.Apply(agent), err
}

// token returns the master token of this machine's spaces.
func (inv *Invocation) token() (string, error) {
	if token := inv.getenv("PERDURE_TOKEN"); token != "" {
		return token, nil
	}
	return inv.home.Token()
}

// folder describes the workspace with the sandbox that the flags and the settings ask for.
func (inv *Invocation) folder() local.Folder {
	box := inv.config.Sandbox
	f := local.Folder{Path: inv.dir, Module: inv.Module, Sandbox: cmp.Or(inv.sandbox, inv.getenv("PERDURE_SANDBOX"), box.Level), Grants: runner.Grants{
		Read: slices.Concat(absolute(inv.grants.Read), box.Read), Write: slices.Concat(absolute(inv.grants.Write), box.Write),
		Env: slices.Concat(box.Env, inv.grants.Env), Network: inv.grants.Network || box.Network,
	}}
	for _, path := range inv.config.Files {
		if !local.Within(inv.dir, path) && !local.Within(string(inv.home), path) {
			f.Secret = append(f.Secret, path)
		}
	}
	return f
}

func absolute(paths []string) (out []string) {
	for _, path := range paths {
		full, _ := filepath.Abs(path) // it fails only without a current folder, and then grants nothing
		out = append(out, full)
	}
	return out
}

// folderName is the [core.Settings.Folder] of conversations that start here.
func (inv *Invocation) folderName() (string, error) {
	if inv.getenv("PERDURE_RUNNER_URL") != "" {
		return local.OnRunner, nil
	}
	return inv.home.Remember(inv.folder())
}

// adopt takes the settings of the folder that a conversation works in, in place of the current one's.
// Files in the workspace need trust again, since the agent may have changed them.
func (inv *Invocation) adopt(info core.ConversationInfo) error {
	f, ok := inv.home.Folder(info.Settings.Folder)
	if !ok || inv.url != "" {
		return nil
	}
	if inv.program.OpenModule != nil {
		inv.Module = cmp.Or(inv.Module, f.Module)
	}
	if inv.workspace != "" || !isFolder(f.Path) {
		return nil
	}
	if inv.workspace, inv.harness = f.Path, nil; len(inv.configs) == 0 {
		inv.configs = slices.DeleteFunc(f.Secret, func(path string) bool { _, err := os.Stat(path); return err != nil })
	}
	return inv.load()
}

// hint is a command line to show to the user.
func (inv *Invocation) hint(words ...string) string {
	line := []string{inv.program.Name}
	if inv.space != api.DefaultSpace {
		words = append(words, "--space", inv.space)
	}
	for _, name := range []string{"url", "module"} {
		if flag := inv.command.Flag(name); flag != nil && flag.Changed {
			words = append(words, "--"+name, flag.Value.String())
		}
	}
	for _, word := range words {
		if strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || strings.ContainsRune("!\"#$&'()*;<>?[\\]`{|}~", r) }) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		line = append(line, word)
	}
	return strings.Join(line, " ")
}
