//go:build !wasip1

package main

import (
	"errors"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli"
	"github.com/perdure/perdure/internal/devserver"
	"github.com/perdure/perdure/internal/project"
)

func devCommand(inv *cli.Invocation) *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use: "dev [DIR]", Short: "Run an agent in a local Worker with a runner, and rebuild it on change", Args: cobra.MaximumNArgs(1), GroupID: cli.GroupWrite,
		Long: `Run the agent in DIR, by default the current folder, as a Cloudflare Worker on this machine, and
print a link that signs in to its web UI. It is built again when its sources change, and its spaces
and runs carry over. Its tools act under DIR/.perdure, or in --workspace. With no model set, a
scripted one answers. Wrangler is fetched with npm if none that is new enough is installed.`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			dir, err := project.Find(projectIn(args))
			if err != nil {
				return err
			}
			d, err := inv.Develop(dir)
			if err != nil {
				return err
			}
			if d.Runner != nil {
				defer func() { err = errors.Join(err, d.Runner.Close()) }()
			}
			note := inv.Progress().Note
			if d.Vars["PERDURE_MODEL"] == "" {
				d.Vars["PERDURE_MODEL"] = "scripted/dev"
				note(scriptedNotice)
			}
			signIn := url.Values{"space": {d.Space}}
			// A token of the user's own may be good elsewhere, so it must not reach a log.
			showToken := d.Vars["PERDURE_TOKEN"] == "" || inv.Progress().Terminal
			if d.Vars["PERDURE_TOKEN"] == "" {
				if d.Vars["PERDURE_TOKEN"], err = d.State.Token(); err != nil {
					return err
				}
			}
			if showToken {
				signIn.Set("token", d.Vars["PERDURE_TOKEN"])
			}
			err = devserver.Run(cmd.Context(), devserver.Config{
				Project: d.Project, State: d.State, Listen: listen, Vars: d.Vars, Runner: d.Runner, Note: note,
				Ready: func(address string) {
					note("The web UI: %s/#%s", address, signIn.Encode())
					_ = inv.Report(map[string]string{"url": address}, address) // it serves whether or not anyone reads
				},
			})
			if cmd.Context().Err() != nil {
				return nil // a signal is how it is meant to end
			}
			return err
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8787", "the loopback `ADDR` to listen on; port 0 picks one")
	inv.AgentFlags(cmd)
	return cmd
}

const scriptedNotice = `PERDURE_MODEL is not set, so the default model is a scripted one, which understands nothing.
It calls a tool when it is sent a message like this:
  script [{"tool":"weather","args":{"city":"Oslo"}},{"echo_last_result":true}]`
