//go:build !wasip1

// Demo kills a Worker in the middle of a coding job, and shows its alarm finishing the job.
// Run it with make demo.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	d := &demo{screen: newScreen(os.Stdout), beat: 400 * time.Millisecond, getenv: os.Getenv}
	dist, err := filepath.Abs("dist")
	if err == nil {
		d.perdure, d.module = filepath.Join(dist, "perdure"), filepath.Join(dist, "agent.wasm")
		err = d.run(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		os.Exit(1)
	}
}
