//go:build !wasip1

package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/internal/files"
	"github.com/perdure/perdure/runner/internal/journal"
	"github.com/perdure/perdure/runner/internal/supervisor"
)

const (
	// maxCommand is within what Linux takes as one argument.
	maxCommand = 120 << 10
	// maxStarts bounds the supervisors that one call starts, when each dies before its claim.
	maxStarts = 3
)

// startCommand hands the operation, with its lock, to a new supervisor.
func (o *operation) startCommand(bash env.Bash) error {
	r, limits := o.runner, o.runner.config.Limits
	level, err := r.level()
	switch {
	case err != nil:
		return o.conclude(files.Refusal("Not run: %v", err))
	case strings.TrimSpace(bash.Command) == "" || strings.ContainsRune(bash.Command, 0):
		return o.conclude(files.Refusal("Not run: the command is empty or holds a NUL character."))
	case len(bash.Command) > maxCommand:
		return o.conclude(files.Refusal("Not run: the command is over the limit of %d bytes. Write it to a file and run that.", maxCommand))
	}
	spec, err := r.specFor(level, o.Workspace, bash.Command)
	if err != nil {
		return unavailable(err)
	}
	spec.Command.Env = append(spec.Command.Env, supervisor.MarkerVariable+"="+o.marker())
	if bash.Timeout > 0 {
		spec.Timeout = time.Duration(min(bash.Timeout, limits.MaxTimeout.Seconds()) * float64(time.Second))
	}
	return unavailable(o.handOver(spec))
}

func (o *operation) handOver(spec supervisor.Spec) error {
	j, limit := o.runner.journal, o.runner.config.Limits.Commands
	slot, err := j.Slot(limit)
	if err != nil {
		return err
	} else if slot == nil {
		return fmt.Errorf("it is at its limit of %d commands at once", limit)
	}
	defer func() { _ = slot.Close() }()
	output, err := j.Output(o.ID, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	if err := j.SyncNames(); err != nil { // a claim is no use in a file that a power cut could unmake
		return err
	}
	unlocked, err := j.Open(o.ID, 0)
	if err != nil {
		return err
	}
	locked := o.record
	if o.finished, err = supervisor.Start(spec, supervisor.Files{Record: locked.File, Slot: slot, Output: output}); err != nil {
		return errors.Join(err, unlocked.Close())
	}
	o.record = unlocked
	o.starts++
	return locked.Close()
}

// supervisorFinished keeps a supervisor that cannot get as far as its claim from being started for ever.
func (o *operation) supervisorFinished(failure error) error {
	o.finished = nil
	if failure == nil {
		return nil
	}
	if err := o.load(); err != nil || o.state.Claimed || o.starts < maxStarts {
		return err
	}
	return unavailable(fmt.Errorf("the command could not be started: %w", failure))
}

// salvageCommand deals with a claimed command whose supervisor left no result. It is never rerun.
func (o *operation) salvageCommand() error {
	if o.state.End == nil {
		supervisor.KillStrays(o.marker())
		return fmt.Errorf("%w: the command was started, but its supervisor or its machine died before it ended", env.ErrUnknown)
	}
	var output excerpt.Buffer
	if file, err := o.runner.journal.Output(o.ID, os.O_RDONLY); err == nil {
		_, _ = io.Copy(&output, file)
		_ = file.Close()
	}
	text := output.String() + "\n[the runner could not store all of the output; its disk may be full]"
	result := supervisor.Result(*o.state.End, strings.TrimPrefix(text, "\n"), true)
	o.state.Result = &result
	return nil
}

// watcher passes a command's output on as it comes. A nil watcher does nothing.
type watcher struct {
	// send gets whole characters, and the offset after them.
	send   func(text string, offset int64)
	offset int64
	file   *os.File
	buffer []byte
}

func (w *watcher) catchUp(j journal.Journal, id env.ID) {
	if w == nil {
		return
	}
	if w.file == nil {
		var err error
		if w.file, err = j.Output(id, os.O_RDONLY); err != nil {
			return // not started yet, or not a command
		}
		w.buffer = make([]byte, 32<<10)
	}
	for {
		n, _ := w.file.ReadAt(w.buffer, w.offset) // the result does not depend on this
		whole := excerpt.Whole(w.buffer[:n])
		if len(whole) == 0 {
			return
		}
		w.offset += int64(len(whole))
		w.send(excerpt.Text(whole), w.offset)
	}
}

func (w *watcher) close() {
	if w != nil && w.file != nil {
		_ = w.file.Close()
	}
}
