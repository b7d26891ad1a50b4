//go:build !wasip1

package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/files"
	"github.com/perdure/perdure/runner/internal/grants"
	"github.com/perdure/perdure/runner/internal/sandbox"
	"github.com/perdure/perdure/runner/internal/script"
	"github.com/perdure/perdure/runner/internal/supervisor"
)

const maxScript = 1 << 20

// scriptRun is a script's process, which waits at a call for that call's result.
type scriptRun struct {
	// start is called once, by the first step or by stop.
	start  func() (*supervisor.Piped, error)
	limits Limits

	mu    sync.Mutex
	lines *json.Decoder
	// next is the step that is due, and last the answer to the one before, in case that is sent again.
	next  int
	last  env.ScriptState
	spent time.Duration
}

func (s *scriptRun) ended() bool { return false }

func (s *scriptRun) stop() {
	if process, err := s.start(); err == nil {
		_ = process.Wait()
	}
}

// advanceScript finishes a step even if its caller leaves, since that caller may ask again.
func (r *Runner) advanceScript(ctx context.Context, args env.Script) (env.Result, error) {
	if err := envwire.CheckName("script's name", args.Run); err != nil {
		return env.Result{}, err
	}
	if args.Stop {
		r.scripts.drop(args.Run)
		return env.Result{}, nil
	}
	if len(args.Code) > maxScript {
		return files.Refusal("it is over the limit of 1 MiB"), nil
	}
	var start func() *scriptRun
	if args.Step == 0 {
		start = func() *scriptRun { return &scriptRun{start: sync.OnceValues(r.startScript), limits: r.config.Limits} }
	}
	s, done, err := r.scripts.use(args.Run, start)
	if errors.Is(err, errNotKept) {
		return valueResult(env.ScriptState{Lost: true}), nil
	} else if err != nil {
		return env.Result{}, err
	}
	stepped := make(chan env.ScriptState, 1)
	go func() {
		defer done()
		state := s.step(args)
		if state.Tool == "" {
			r.scripts.drop(args.Run)
		}
		stepped <- state
	}()
	select {
	case state := <-stepped:
		return valueResult(state), nil
	case <-ctx.Done():
		return env.Result{}, ctx.Err()
	}
}

func (s *scriptRun) step(args env.Script) env.ScriptState {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch args.Step {
	case s.next:
		s.last = s.compute(args)
		s.next++
		return s.last
	case s.next - 1:
		return s.last
	}
	return env.ScriptState{Lost: true}
}

// compute lets the script run, for what is left of its time, until it makes a call or ends.
func (s *scriptRun) compute(args env.Script) env.ScriptState {
	process, err := s.start()
	if err != nil {
		return env.ScriptState{Error: err.Error()}
	}
	if s.lines == nil {
		s.lines = json.NewDecoder(process.Out)
	}
	began := time.Now()
	defer func() { s.spent += time.Since(began) }()
	deadline := began.Add(s.limits.ScriptTime - s.spent)
	_ = errors.Join(process.In.SetDeadline(deadline), process.Out.SetDeadline(deadline)) // pipes have deadlines
	_ = json.NewEncoder(process.In).Encode(args)                                         // a failure shows in the output
	var output strings.Builder
	for {
		var line env.ScriptState
		err := s.lines.Decode(&line)
		output.WriteString(line.Output)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			line.Error = fmt.Sprintf("it computed for longer than the limit of %v", s.limits.ScriptTime)
		case errors.Is(err, os.ErrClosed): // the runner is shutting down
			return env.ScriptState{Lost: true}
		case err != nil:
			line.Error = process.Wait().Error()
			if script.OutOfMemory(line.Error) {
				line.Error = fmt.Sprintf("it used more memory than the limit of %d MiB", s.limits.ScriptMemory>>20)
			} else if err != io.EOF {
				line.Error = "its process wrote something unexpected; " + line.Error
			}
		case line.Output != "":
			continue
		}
		line.Output = output.String()
		return line
	}
}

// startScript starts this program again as the script's engine. It sees the system's libraries and
// nothing else: no workspace, no grant, no variable and no network.
func (r *Runner) startScript() (*supervisor.Piped, error) {
	level, err := r.level()
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	program = grants.Actual(program)
	spec := r.baseSpec(level, "")
	spec.Timeout, spec.Command.Args, spec.Command.Env = keptAtMost, script.Command(program, r.config.Limits.ScriptMemory), script.Env()
	p := &spec.Policy
	library := func(path string) bool {
		return strings.HasPrefix(path, "/lib") || path == "/usr" || path == "/etc/ld.so.cache" || path == "/nix/store"
	}
	p.Network, p.Paths = false, slices.DeleteFunc(p.Paths, func(path sandbox.Path) bool { return path.Writable || !library(path.Source) })
	maps.DeleteFunc(p.Links, func(name, _ string) bool { return !library(name) })
	p.Paths = append(p.Paths, sandbox.Path{Source: program, Target: program})
	return supervisor.StartPiped(spec)
}
