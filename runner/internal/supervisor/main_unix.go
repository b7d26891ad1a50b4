//go:build unix

package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/runner/internal/record"
	"github.com/perdure/perdure/runner/internal/sandbox"
)

func init() {
	if len(os.Args) != 1 || os.Args[0] != processName {
		return
	}
	report := reportDone
	if err := supervise(); err != nil {
		report = err.Error()
	}
	_, _ = syscall.Write(fdReport, []byte(report)) // the runner may be gone
	_ = syscall.Close(fdReport)
	syscall.Exit(0)
}

func supervise() error {
	if err := takeCharge(); err != nil {
		return err
	}
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}
	if spec.Trial {
		return trial(spec)
	}
	if spec.Piped {
		return supervisePiped(spec)
	}
	rec := record.Record{File: os.NewFile(fdRecord, "record")}
	slot, live := os.NewFile(fdSlot, "slot"), os.NewFile(fdOutput, "output")
	defer record.Unlock(rec.File)

	claimed := make(chan error, 1)
	go func() { claimed <- claim(rec) }() // the disk works while the sandbox is built
	c := newCommand(spec, live, cancelWatcher(rec))
	prepareErr := sandbox.Prepare(spec.Policy)
	if err := <-claimed; err != nil {
		// Nothing has run, and the claim may or may not have landed: try to say so.
		if state, _ := rec.Load(); state.Claimed {
			_ = rec.Add(record.State{End: &record.End{Reason: "not run: the runner's journal could not be written"}})
		}
		return err
	}
	end := record.End{Reason: fmt.Sprint("not run: the sandbox could not be set up: ", prepareErr)}
	if prepareErr == nil {
		end = c.run()
	}
	record.Unlock(slot) // first, so that whoever sees the result finds the slot free
	return finish(rec, end, &c.output)
}

func claim(rec record.Record) error {
	if err := reserve(rec.File); err != nil {
		return err
	}
	return rec.Commit(record.State{Claimed: true})
}

// finish need not wait for the disk: if the machine dies and the result is lost, the claim
// remains, and the outcome is reported as unknown.
func finish(rec record.Record, end record.End, output *excerpt.Buffer) error {
	endErr := rec.Add(record.State{End: &end})
	result := Result(end, output.String(), output.Truncated())
	if rec.Add(record.State{Result: &result}) != nil {
		return endErr // on a full disk, the end and the live output must do
	}
	return nil
}

// cancelWatcher returns a cheap test for whether someone has asked for a cancellation. A record
// that was deleted counts, since nobody could stop its command or learn its result any more.
func cancelWatcher(rec record.Record) func() bool {
	var seen int64
	return func() bool {
		info, err := rec.Stat()
		if err != nil {
			return false
		}
		if deleted := info.Sys().(*syscall.Stat_t).Nlink == 0; deleted || info.Size() == seen {
			return deleted
		}
		seen = info.Size()
		state, _ := rec.Load()
		return state.Cancel
	}
}

func trial(spec Spec) error {
	if err := sandbox.Prepare(spec.Policy); err != nil {
		return err
	}
	c := newCommand(spec, nil, func() bool { return false })
	if result := Result(c.run(), c.output.String(), false); result.Failed {
		return errors.New(result.Text)
	}
	return nil
}
