package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/internal/ledger"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/internal/files"
)

// The limits are the runner's defaults.
const (
	defaultTimeout = 10 * time.Minute
	maxTimeout     = 24 * time.Hour
	maxCommand     = 120 << 10
	maxOutput      = 1 << 30
	maxLiveOutput  = 1 << 20
	// lastOutput is how long a process that left the command's group may hold its output open.
	lastOutput = 2 * time.Second
)

var errCancelled = errors.New("cancelled")

// command is a running command.
type command struct {
	stop context.CancelCauseFunc
	// done is closed once result is set.
	done   chan struct{}
	result env.Result

	mu   sync.Mutex
	live []byte
	more chan struct{} // closed when live grows
}

func (e *environment) planCommand(ctx context.Context, id env.ID, bash env.Bash) (ledger.Record, func() error) {
	if strings.TrimSpace(bash.Command) == "" || strings.ContainsRune(bash.Command, 0) || len(bash.Command) > maxCommand {
		return ledger.Record{Result: files.Refusal("Not run: the command is empty, holds a NUL character or is over %d bytes.", maxCommand)}, nil
	}
	return ledger.Record{Begun: &ledger.Begun{}}, func() error {
		stoppable, stop := context.WithCancelCause(ctx)
		c := &command{stop: stop, done: make(chan struct{}), more: make(chan struct{})}
		e.running[id] = c
		go func() {
			defer close(c.done)
			defer stop(nil)
			c.result = c.run(stoppable, e.port, e.root, bash)
			e.turn.Lock()
			defer e.turn.Unlock()
			// A result that could not be stored stays here, for the next to ask.
			if e.Finish(ctx, id, c.result) == nil {
				delete(e.running, id)
			}
		}()
		return nil
	}
}

func (c *command) run(ctx context.Context, port Port, root string, bash env.Bash) env.Result {
	timeout := defaultTimeout
	if bash.Timeout > 0 {
		timeout = time.Duration(min(bash.Timeout, maxTimeout.Seconds()) * float64(time.Second))
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
	defer cancel()
	reading, stopReading := context.WithCancel(context.WithoutCancel(ctx))
	defer stopReading()

	var output excerpt.Buffer
	name, drained := rand.Text(), make(chan struct{})
	go func() {
		defer close(drained)
		for {
			_, chunk, err := port.call(reading, message{Do: "output", Handle: name}, nil)
			if err != nil || len(chunk) == 0 {
				return
			}
			_, _ = output.Write(chunk) // it never fails
			if c.show(chunk); output.Total() > maxOutput {
				c.stop(errors.New("stopped after 1 GiB of output"))
			}
		}
	}()
	// Giving up this call is what makes the host kill the command.
	end, _, err := port.call(ctx, message{Do: "run", Handle: name, Path: root, Command: bash.Command}, nil)
	exitCode, reason := &end.Exit, ""
	if ctx.Err() != nil && err != nil {
		exitCode, reason = nil, context.Cause(ctx).Error()
	} else if err != nil {
		exitCode, reason = nil, "bash could not be started in the workspace: "+err.Error()
	}
	defer time.AfterFunc(lastOutput, stopReading).Stop()
	<-drained
	return env.Result{
		Text: excerpt.WithEnding(output.String(), exitCode, reason), ExitCode: exitCode,
		Failed: exitCode == nil || *exitCode != 0, Truncated: output.Truncated(),
	}
}

func (c *command) show(chunk []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if room := maxLiveOutput - len(c.live); room > 0 {
		c.live = append(c.live, chunk[:min(room, len(chunk))]...)
		close(c.more)
		c.more = make(chan struct{})
	}
}

// attach passes on the output from its start, and waits for the result.
func (c *command) attach(ctx context.Context, patience time.Duration, output func(string)) (env.Result, error) {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, patience, env.ErrRunning)
		defer cancel()
	}
	for sent, ended := 0, false; ; {
		c.mu.Lock()
		unsent, more := excerpt.Whole(c.live[sent:]), c.more
		c.mu.Unlock()
		if sent += len(unsent); len(unsent) > 0 && output != nil {
			output(excerpt.Text(unsent))
		}
		if ended {
			return c.result, nil
		}
		select {
		case <-more:
		case <-c.done:
			ended = true
		case <-ctx.Done():
			return env.Result{}, context.Cause(ctx)
		}
	}
}
