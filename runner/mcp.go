//go:build !wasip1

package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/files"
	"github.com/perdure/perdure/internal/mcpwire"
	"github.com/perdure/perdure/runner/internal/record"
	"github.com/perdure/perdure/runner/internal/supervisor"
)

// serverStartTime is long enough for a server that first downloads itself. Callers wait for less.
const serverStartTime = 5 * time.Minute

// mcpServer is an MCP server's process, and the runner's session with it. Harnesses come and go.
type mcpServer struct {
	// ready closes once client or failure is set, and gone once the process has ended.
	ready, gone chan struct{}
	// silent closes when its output ends, which is sooner.
	silent  chan struct{}
	client  *mcpwire.Client
	failure error
	cancel  func()
}

func startServer(describe func() (supervisor.Spec, error)) *mcpServer {
	ctx, cancel := context.WithCancel(context.Background())
	s := &mcpServer{ready: make(chan struct{}), gone: make(chan struct{}), cancel: cancel}
	go func() {
		defer cancel()
		spec, err := describe()
		var wait func() error
		if s.failure = err; err == nil {
			wait, s.failure = s.connect(ctx, spec, true)
		}
		if errors.Is(s.failure, errExited) && ctx.Err() == nil { // perhaps of a message that it did not know
			wait, s.failure = s.connect(ctx, spec, false)
		}
		if s.failure != nil {
			close(s.gone)
			close(s.ready)
			return
		}
		close(s.ready)
		_ = wait()
		close(s.gone)
	}()
	return s
}

var errExited = errors.New("it did not start")

// connect starts the process and opens a session. wait returns when the process has ended.
func (s *mcpServer) connect(ctx context.Context, spec supervisor.Spec, probe bool) (wait func() error, err error) {
	process, err := supervisor.StartPiped(spec)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, process.Stop)
	silent := make(chan struct{})
	s.client = mcpwire.NewStream(process.In, process.Out, probe, func() error {
		close(silent)
		return process.Wait()
	})
	wait = func() error {
		<-silent
		return process.Wait()
	}
	opening, cancel := mcpwire.WithTimeout(ctx, serverStartTime)
	defer cancel()
	if err := s.client.Open(opening); err == nil {
		s.silent = silent
		return wait, nil
	} else if !isClosed(silent) {
		_ = process.Wait()
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w%s", errExited, wait(), confinement(spec))
}

func confinement(spec supervisor.Spec) string {
	switch {
	case spec.Policy.Level == env.SandboxNone:
		return ""
	case spec.Policy.Network:
		return " (it runs in a sandbox; its settings read and write give it more paths)"
	}
	return " (it runs in a sandbox with no network; only the runner's own settings can give it that, or more paths)"
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *mcpServer) ended() bool { return isClosed(s.gone) || isClosed(s.ready) && isClosed(s.silent) }

func (s *mcpServer) stop() {
	s.cancel()
	<-s.gone
}

// askServer lists a server's tools or calls one, and starts the server if need be.
func (r *Runner) askServer(ctx context.Context, workspace string, args env.MCP) (env.Result, error) {
	wanted := env.MCP{Server: args.Server}
	if _, own := r.config.Programs[args.Server]; !own {
		wanted.Command, wanted.Env = args.Command, args.Env
	}
	s, done, err := r.servers.use(r.workspaceFolder(workspace)+envwire.Digest(wanted), func() *mcpServer {
		return startServer(func() (supervisor.Spec, error) { return r.serverSpec(workspace, wanted) })
	})
	if err != nil {
		return env.Result{}, err
	}
	defer done()
	limits := r.config.Limits
	limit := time.Duration(min(cmp.Or(max(args.Timeout, 0), limits.Timeout.Seconds()), limits.MaxTimeout.Seconds()) * float64(time.Second))
	bounded, cancel := mcpwire.WithTimeout(ctx, limit)
	defer cancel()
	answer, err := s.ask(bounded, args)
	switch {
	case err == nil:
		return valueResult(answer), nil
	case errors.Is(err, mcpwire.ErrCutOff) && args.Kind() == env.KindMCP:
		return files.Refusal("%v. %s", err, mcpwire.Unknown), ctx.Err()
	}
	return files.Refusal("%v", err), ctx.Err()
}

func (s *mcpServer) ask(ctx context.Context, args env.MCP) (any, error) {
	select {
	case <-s.ready:
	case <-ctx.Done():
		return nil, fmt.Errorf("it is still starting: %w", context.Cause(ctx))
	}
	switch {
	case s.failure != nil:
		return nil, s.failure
	case args.Tool == "":
		return s.client.List(ctx)
	}
	return s.client.Call(ctx, mcpwire.Tool{Name: args.Tool}, args.Arguments, nil)
}

func valueResult(value any) env.Result {
	const frameOverhead = 4 << 10
	raw, err := json.Marshal(value)
	if err != nil || len(raw) > envwire.MaxFrame-frameOverhead {
		return files.Refusal("the answer is over the runner's limit of 8 MiB")
	}
	return env.Result{Value: raw}
}

// startCall claims the operation and hands it, with its lock, to a goroutine that outlives the caller.
func (o *operation) startCall(call env.MCP) error {
	r, id, workspace := o.runner, o.ID, o.Workspace
	unlocked, err := r.journal.Open(id, 0)
	if err != nil {
		return unavailable(err)
	}
	if err := o.commit(record.State{Claimed: true}); err != nil {
		_ = unlocked.Close()
		return err
	}
	locked, finished := o.record, make(chan error, 1)
	o.record, o.finished = unlocked, finished
	go func() {
		ctx, cancel := context.WithCancelCause(context.Background())
		watched := make(chan struct{})
		go func() {
			defer close(watched)
			cancel(awaitCancel(ctx, locked))
		}()
		result, err := r.askServer(ctx, workspace, call)
		if err != nil && !result.Failed {
			result = files.Refusal("not sent: %v", err)
		}
		cancel(nil)
		<-watched
		_ = locked.Add(record.State{Result: &result}) // if it is lost, the outcome is unknown
		record.Unlock(locked.File)
		_ = locked.Close()
		finished <- nil
	}()
	return nil
}

// awaitCancel returns when someone has asked for the operation's cancellation, or ctx has ended.
func awaitCancel(ctx context.Context, rec record.Record) error {
	for tick := time.Tick(2 * lastLook); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
			if state, _ := rec.Load(); state.Cancel {
				return errors.New("cancelled")
			}
		}
	}
}
