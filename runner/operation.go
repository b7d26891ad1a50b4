//go:build !wasip1

package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/runner/internal/journal"
	"github.com/perdure/perdure/runner/internal/record"
)

// Another process may be acting for an operation, so a caller learns of progress by looking: often
// at first, then less so. The end of a supervisor that it started itself wakes it at once.
const (
	firstLook = 2 * time.Millisecond
	lastLook  = 50 * time.Millisecond
)

var errInherited = fmt.Errorf("%w: the operation belongs to the space that this one was copied from, and has not run", env.ErrUnknown)

// operation is one caller's attendance on a journalled operation.
type operation struct {
	env.Op
	runner *Runner
	// args and digest are empty if the caller has come to cancel.
	args   env.Args
	digest string
	watch  *watcher

	record record.Record
	state  record.State
	// finished and starts concern the supervisors that this caller started.
	finished <-chan error
	starts   int
}

// attend takes the operation to its result, acting whenever nobody else holds its lock.
func (o *operation) attend(ctx context.Context) (result env.Result, err error) {
	if err := o.open(ctx); err != nil {
		return result, err
	}
	defer func() { _ = o.record.Close() }()
	defer o.watch.close()
	detach := o.runner.callbacks.attach(o.ID)
	defer func() { detach(o, err) }()

	var impatient <-chan time.Time
	if o.Patience > 0 && o.Kind == env.KindBash {
		impatient = time.After(o.Patience)
	}
	for pause := firstLook; ; pause = min(2*pause, lastLook) {
		err := o.step(ctx)
		if !errors.Is(err, env.ErrConflict) {
			o.watch.catchUp(o.runner.journal, o.ID)
		}
		if err != nil {
			return result, err
		}
		if o.state.Result != nil {
			result = *o.state.Result
			result.Text = o.state.Notice + result.Text
			return result, nil
		}
		select {
		case failure := <-o.finished:
			if err := o.supervisorFinished(failure); err != nil {
				return result, err
			}
		case <-time.After(pause):
		case <-impatient:
			return result, env.ErrRunning
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
}

func (o *operation) open(ctx context.Context) (err error) {
	if err := o.runner.checkJournal(o.Place); err != nil {
		return err
	}
	if err := envwire.CheckID(o.Op); err != nil {
		return err
	}
	if len(o.Callback) > maxCallback {
		return fmt.Errorf("%w: the callback URL is over the limit of %d bytes", envwire.ErrInvalid, maxCallback)
	}
	j := o.runner.journal
	if o.record, err = j.Open(o.ID, 0); !errors.Is(err, fs.ErrNotExist) {
		return unavailable(err)
	}
	if o.Inherited {
		return errInherited
	}
	limit := o.runner.config.Limits.Operations
	if o.args == nil { // cancelling must work in a full journal, or a run that waits on it could not be stopped
		limit = math.MaxInt
	}
	o.record, err = j.Create(ctx, o.ID, limit, !o.runner.counted.Load())
	if errors.Is(err, journal.ErrFull) {
		err = fmt.Errorf("the journal is at its limit of %d unreleased operations", limit)
	} else if err == nil {
		o.runner.counted.Store(true)
	}
	return unavailable(err)
}

// step reads the state and, if the operation is nobody else's just now, moves it on.
func (o *operation) step(ctx context.Context) error {
	locked, err := record.TryLock(o.record.File)
	if err != nil {
		return unavailable(err)
	}
	if locked {
		// If a supervisor takes the lock over, the record is another open file by then.
		defer func() { record.Unlock(o.record.File) }()
	}
	if err := o.load(); err != nil || o.state.Result != nil {
		return err
	}
	if o.Callback != "" && o.Callback != o.state.Callback && o.Kind == env.KindBash && !o.Inherited {
		_ = o.record.Add(record.State{Callback: o.Callback}) // the harness's alarm is the fallback
	}
	switch {
	case locked:
		return o.act(ctx)
	case o.args == nil && !o.state.Cancel:
		return unavailable(o.record.Add(record.State{Cancel: true}))
	}
	return nil
}

func (o *operation) load() (err error) {
	if o.state, err = o.record.Load(); err != nil {
		return unavailable(err)
	}
	differ := func(stored, given string) bool { return stored != "" && given != "" && stored != given }
	if differ(o.state.Digest, o.digest) || !o.Inherited && differ(o.state.Workspace, o.Workspace) {
		return env.ErrConflict
	}
	return nil
}

// act runs with the lock held, on an operation that has no result.
func (o *operation) act(ctx context.Context) error {
	if o.state.Claimed {
		return o.salvageCommand()
	}
	if o.state.Change != nil {
		if err := o.salvageChange(); err != nil || o.state.Result != nil {
			return err
		}
	}
	// Nothing has happened so far.
	if o.Inherited {
		return errInherited
	}
	if below, err := o.runner.journal.Raise(ctx, o.ID.Nonce, 0); err != nil {
		return unavailable(err)
	} else if o.ID.Seq < below {
		_ = o.runner.journal.Remove(o.ID) // the next release would, too
		return envwire.ErrReleased
	}
	if o.args == nil || o.state.Cancel {
		return o.conclude(envwire.Cancelled)
	}
	if err := o.record.Add(record.State{Workspace: o.Workspace, Digest: o.digest, Notice: o.runner.noticeFor(o.Op)}); err != nil {
		return unavailable(err)
	}
	if bash, ok := o.args.(env.Bash); ok {
		return o.startCommand(bash)
	}
	if call, ok := o.args.(env.MCP); ok {
		return o.startCall(call)
	}
	return o.change(ctx)
}

// conclude stores a result that says that nothing was done. It must outlast the machine, or a
// late copy of the request could make it untrue.
func (o *operation) conclude(result env.Result) error {
	if err := o.commit(record.State{Result: &result}); err != nil {
		return err
	}
	return o.load()
}

func (o *operation) commit(fields record.State) error {
	if err := o.record.Commit(fields); err != nil {
		return unavailable(err)
	}
	return unavailable(o.runner.journal.SyncNames())
}

// marker is the operation's name in its command's environment and in its temporary file.
func (o *operation) marker() string { return journal.Name(o.ID) }
