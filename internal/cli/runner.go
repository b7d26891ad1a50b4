//go:build !wasip1

package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/tools/mcp"
)

func runnerCommand(inv *Invocation) *cobra.Command {
	var config runner.Config
	var serve runner.ServeConfig
	cmd := &cobra.Command{
		Use: "runner --root DIR", Short: "Run commands and file tools for agents elsewhere", Args: cobra.NoArgs,
		Long: `Run commands and file tools, sandboxed, for agents elsewhere. Each space gets a workspace of its
own under --root; with --workspace, all share that folder. Callers need the token in
PERDURE_RUNNER_TOKEN. The URL is printed when the runner is ready.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			r, err := inv.openRunner(config, serve.TLSKey)
			if err != nil {
				return err
			}
			serve.Token = inv.getenv("PERDURE_RUNNER_TOKEN")
			serve.Ready = func(url string) {
				if weakness := r.Weakness(); weakness != "" {
					inv.progress.Note("%s", weakness)
				}
				_ = inv.report(map[string]string{"url": url}, url) // it serves whether or not anyone reads
			}
			return errors.Join(r.Serve(cmd.Context(), serve), r.Close())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Root, "root", "", "the `DIR` that holds the workspaces")
	flags.StringVar(&config.Journal, "journal", "", "the `DIR` where operations are remembered (default: ROOT/.journal)")
	flags.DurationVar(&config.Limits.Timeout, "timeout", 0, "how long a command may run if it names no time (default 10m)")
	flags.IntVar(&config.Limits.Commands, "max-commands", 0, "how many commands may run at once (default 64)")
	listenFlags(cmd, &serve, "127.0.0.1:8701")
	inv.sandboxFlags(cmd)
	must(cmd.MarkFlagDirname("root"))
	return cmd
}

func listenFlags(cmd *cobra.Command, serve *runner.ServeConfig, address string) {
	flags := cmd.Flags()
	flags.StringVar(&serve.Listen, "listen", address, "the `ADDR` to listen on; port 0 picks one")
	flags.StringArrayVar(&serve.Origins, "origin", nil, "admit web pages from this `ORIGIN`")
	flags.StringArrayVar(&serve.Hosts, "host", nil, "answer to this host `NAME`, as behind a proxy or a tunnel")
	flags.StringVar(&serve.TLSCert, "tls-cert", "", "serve HTTPS with the certificate in this `FILE`")
	flags.StringVar(&serve.TLSKey, "tls-key", "", "the `FILE` with the certificate's key")
	flags.BoolVar(&serve.AllowPlainHTTP, "plain-http", false, "permit listening beyond loopback without TLS")
}

func (inv *Invocation) openRunner(config runner.Config, tlsKey string) (*runner.Runner, error) {
	if (config.Root == "") == (inv.workspace == "") {
		return nil, usage("give either --root DIR, for a workspace for each space, or --workspace DIR")
	}
	if err := inv.load(); err != nil {
		return nil, err
	}
	if inv.getenv("PERDURE_RUNNER_TOKEN") == "" {
		return nil, errors.New("the runner needs a token: set PERDURE_RUNNER_TOKEN to a long random text")
	}
	return inv.newRunner(config, tlsKey)
}

func (inv *Invocation) newRunner(config runner.Config, tlsKey string) (*runner.Runner, error) {
	f := inv.folder()
	config.Sandbox, config.Grants, config.Log = f.Sandbox, f.Grants, inv.log
	config.Secret = append(f.Secret, string(inv.home), tlsKey)
	if config.Root == "" {
		if err := inv.admit(inv.dir); err != nil {
			return nil, err
		}
		config.Workspace = inv.dir
		if config.Journal == "" {
			config.Journal = inv.home.Path("journal")
		}
	} else {
		config.Secret = append(config.Secret, inv.config.Files...)
	}
	var err error
	if config.Programs, err = mcp.Programs(inv.config.MCP, inv.getenv); err != nil {
		return nil, err
	}
	return runner.Open(config)
}
