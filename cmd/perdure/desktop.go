//go:build !wasip1

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/runner"
)

// appBrowsers can show a page in a window of its own.
var appBrowsers = []string{
	"chromium", "chromium-browser", "google-chrome", "microsoft-edge", "brave-browser",
	"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
	`C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe`,
}

func desktopCommand(inv *cli.Invocation) *cobra.Command {
	config := runner.ServeConfig{Listen: "127.0.0.1:0"}
	cmd := &cobra.Command{
		Use: "desktop", Short: "Open the web UI in a window, with the agent's module under wazero", Args: cobra.NoArgs, GroupID: cli.GroupWork,
		Long: `Run the agent's Wasm module under wazero, and open the web UI, signed in. It gets a window of its own
if Chrome, Chromium or Edge is installed, and closing that ends the command; runs go on in the
background. Otherwise the default browser opens it. BROWSER names a program to use instead.`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if inv.Module == "" {
				if inv.Module, err = findModule(); err != nil {
					return err
				}
			}
			window, closed := context.WithCancel(cmd.Context())
			defer closed()
			err = inv.Serve(window, config, func(link string) { go show(window, link, closed) })
			if err != nil || cmd.Context().Err() != nil {
				return err
			}
			return inv.HandOn(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&config.Listen, "listen", config.Listen, "the `ADDR` to listen on")
	inv.AgentFlags(cmd)
	return cmd
}

func findModule() (string, error) {
	if len(builtIn) > 0 {
		return cli.BuiltIn, nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(self), "agent.wasm")
	if _, err := os.Stat(path); err != nil {
		return "", errors.New("this build carries no module: pass --module FILE, put agent.wasm beside the program, or use perdure serve")
	}
	return path, nil
}

// show calls closed when a window of the UI's own has been closed.
func show(ctx context.Context, link string, closed func()) {
	var err error
	if program := os.Getenv("BROWSER"); program != "" {
		err = exec.Command(program, link).Run()
	} else if showWindow(ctx, link) {
		closed()
	} else if ctx.Err() == nil {
		browser.Stdout = os.Stderr
		err = browser.OpenURL(link)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "No browser could be started (%v). This link signs in once: %s\n", err, link)
	}
}

// showWindow waits for the window. With a profile of its own, the browser ends when it closes.
func showWindow(ctx context.Context, link string) bool {
	for _, name := range appBrowsers {
		if _, err := exec.LookPath(name); err != nil {
			continue
		}
		home, err := local.FindHome("")
		if err != nil {
			return false
		}
		profile, err := os.MkdirTemp(string(home), "window-") // the profile will hold the token
		if err != nil {
			return false
		}
		defer func() { _ = os.RemoveAll(profile) }() // it is only a cache
		return exec.CommandContext(ctx, name, "--app="+link, "--user-data-dir="+profile, "--no-first-run", "--no-default-browser-check").Run() == nil
	}
	return false
}
