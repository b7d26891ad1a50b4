//go:build !wasip1

package main

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli"
	"github.com/perdure/perdure/internal/project"
)

func buildCommand(inv *cli.Invocation) *cobra.Command {
	var out, name string
	cmd := &cobra.Command{
		Use: "build [DIR]", Short: "Build an agent's module, Workers and static site", Args: cobra.MaximumNArgs(1), GroupID: cli.GroupWrite,
		Long: `Build the agent whose main package is in DIR, by default the current folder. The output is
agent.wasm, and around it worker/ (Durable Objects), worker-d1/ and browser/. A wrangler.jsonc that
is there already is kept.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir, err := project.Find(projectIn(args))
			if err != nil {
				return err
			}
			module, err := project.Compile(cmd.Context(), dir)
			if err != nil {
				return err
			}
			out = cmp.Or(out, filepath.Join(projectIn(args), "dist"))
			if err := project.Lay(out, project.Name(cmp.Or(name, dir)), module); err != nil {
				return err
			}
			return inv.Report(map[string]any{"out": out, "module_bytes": len(module)},
				fmt.Sprintf("Wrote agent.wasm (%.1f MB), worker, worker-d1 and browser to %s", float64(len(module))/1e6, out))
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write to this `FOLDER` (default: DIR/dist)")
	cmd.Flags().StringVar(&name, "name", "", "the `NAME` of a new Worker (default: that of DIR)")
	return cmd
}

func projectIn(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}
