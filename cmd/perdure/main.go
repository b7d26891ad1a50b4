//go:build !wasip1

// Perdure is the command line of the stock coding agent.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/internal/stock"
)

func main() {
	os.Exit(cli.Main(cli.Program{
		Name: cli.Stock, Definition: harness.Definition{Agent: stock.Agent}, OpenModule: openModule,
		Commands: []func(*cli.Invocation) *cobra.Command{desktopCommand, newCommand, buildCommand, devCommand},
	}))
}
