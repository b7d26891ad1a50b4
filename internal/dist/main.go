//go:build !wasip1

// Dist lays out the folders that deploy dist/agent.wasm. Run it from the repository's top.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/perdure/perdure/browser"
	"github.com/perdure/perdure/workers"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run() error {
	module, err := os.ReadFile("dist/agent.wasm")
	if err != nil {
		return err
	}
	return errors.Join(
		workers.Write("dist/worker", workers.Options{Module: module, UI: browser.UI()}),
		workers.Write("dist/worker-d1", workers.Options{Module: module, UI: browser.UI(), D1: true}),
		browser.WriteSite("dist/browser", module),
	)
}
