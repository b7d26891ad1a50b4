// Command cmd builds a module for the Makefile and the benchmark.
package main

import (
	"context"
	"log"
	"os"
	"strings"

	"github.com/perdure/perdure/internal/wasmbuild"
)

func main() {
	log.SetFlags(0)
	var err error
	switch args := os.Args[1:]; {
	case len(args) != 2:
		log.Fatal("usage: cmd PACKAGE|MODULE.wasm OUT.wasm")
	case strings.HasSuffix(args[0], ".wasm"):
		err = wasmbuild.PackFile(args[0], args[1])
	default:
		err = wasmbuild.Build(context.Background(), ".", args[0], args[1])
	}
	if err != nil {
		log.Fatal(err)
	}
}
