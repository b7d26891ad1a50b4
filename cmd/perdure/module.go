//go:build !wasip1

package main

import (
	"context"

	"github.com/perdure/perdure/internal/cli"
	"github.com/perdure/perdure/wasm/host"
	"github.com/perdure/perdure/wasm/wazero"
)

func openModule(ctx context.Context, o cli.ModuleOptions) (cli.Module, error) {
	options := host.Options{Module: o.Path, Dir: o.Dir, CacheDir: o.CacheDir, Vars: o.Vars, Origins: o.Origins, Client: o.Client, Logger: o.Logger}
	if o.Path == cli.BuiltIn && len(builtIn) > 0 {
		options.Module, options.Wasm = "", builtIn
	}
	return wazero.Open(ctx, options)
}
