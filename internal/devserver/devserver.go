//go:build !wasip1

// Package devserver runs an agent that is being written: its Worker in local workerd, with a
// runner, built again at each change.
package devserver

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/project"
	"github.com/perdure/perdure/runner"
)

// Config says what to run.
type Config struct {
	// Project is the folder of the agent's main package.
	Project string
	// State keeps the project's spaces from one run to the next.
	State local.Home
	// Listen is a loopback address. Port 0 picks one.
	Listen string
	// Vars are the Worker's. Those that lead to the runner and back are added.
	Vars map[string]string
	// Runner is served to the Worker, unless it is nil.
	Runner *runner.Runner
	// Note tells the user what is happening, and Ready gets the Worker's URL when it first listens.
	Note  func(format string, args ...any)
	Ready func(url string)
}

type server struct {
	Config
	wrangler wrangler
}

// Run serves until ctx ends. While the agent does not build, the last one that did goes on.
func Run(ctx context.Context, c Config) (err error) {
	if err := os.MkdirAll(string(c.State), 0o700); err != nil {
		return err
	}
	lock := flock.New(c.State.Path("lock"))
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("perdure dev is running for %s already", c.Project)
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()

	s := &server{Config: c}
	if s.Listen, err = freeAddress(c.Listen); err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if s.Runner != nil {
		if err := s.serveRunner(ctx, cancel); err != nil {
			return err
		}
	}
	if s.wrangler, err = findWrangler(ctx, c.Project, c.Note); err == nil {
		err = s.rebuildOnChange(ctx)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// freeAddress settles the port now, so that the Worker knows its own URL and keeps it when it restarts.
func freeAddress(address string) (string, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return "", err
	}
	if !at.IP.IsLoopback() {
		return "", fmt.Errorf("%s is not a loopback address, and a Worker in development is for this machine alone", address)
	}
	// The workerd of a run that was just killed may still be letting go of it.
	const patience, pause = 2 * time.Second, 20 * time.Millisecond
	for began := time.Now(); ; time.Sleep(pause) {
		listener, err := net.ListenTCP("tcp", at)
		if err == nil {
			return listener.Addr().String(), listener.Close()
		} else if time.Since(began) > patience {
			return "", err
		}
	}
}

// serveRunner takes the address of the last run if it is free, since a command that was under way
// is attached to again only at the address where it started.
func (s *server) serveRunner(ctx context.Context, failed context.CancelCauseFunc) error {
	last, _ := os.ReadFile(s.State.Path("runner-address")) // there is none at first
	address, err := freeAddress(string(last))
	if err != nil {
		if address, err = freeAddress("127.0.0.1:0"); err != nil {
			return err
		}
	}
	token, ready := rand.Text(), make(chan string, 1)
	go func() {
		failed(s.Runner.Serve(ctx, runner.ServeConfig{Listen: address, Token: token, Ready: func(url string) { ready <- url }}))
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case url := <-ready:
		s.Vars["PERDURE_RUNNER_URL"], s.Vars["PERDURE_RUNNER_TOKEN"], s.Vars["PERDURE_PUBLIC_URL"] = url, token, "http://"+s.Listen
	}
	if weakness := s.Runner.Weakness(); weakness != "" {
		s.Note("%s", weakness)
	}
	return local.WriteFile(s.State.Path("runner-address"), []byte(address))
}

// rebuildOnChange kills the Worker to replace it, as a deploy does. Its runs go on in the new code.
func (s *server) rebuildOnChange(ctx context.Context) error {
	var running []byte
	worker := &process{stop: func() {}}
	defer func() { worker.stop() }()
	for {
		s.Note("Building %s", s.Project)
		sources := project.ReadSources(ctx, s.Project)
		module, err := project.Compile(ctx, s.Project)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			s.Note("%s\nThe build failed. Waiting for a change.", err)
		case bytes.Equal(module, running):
			s.Note("The module is unchanged.")
		default:
			worker.stop()
			next, err := s.startWorker(ctx, module)
			if err != nil {
				return err
			}
			if running == nil {
				s.Ready("http://" + s.Listen)
			} else {
				s.Note("Reloaded.")
			}
			worker, running = next, module
		}
		select {
		case <-ctx.Done():
			return nil
		case <-worker.exited:
			return fmt.Errorf("wrangler stopped:\n%s", worker.lastLines())
		case <-sources.Changed(ctx):
		}
	}
}
