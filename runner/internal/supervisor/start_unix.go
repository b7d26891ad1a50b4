//go:build unix

package supervisor

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/perdure/perdure/runner/internal/sandbox"
)

const processName = "perdure-supervisor"

// The supervisor's descriptors. The spec comes on standard input.
const (
	fdReport = 3 + iota
	fdRecord
	fdSlot
	fdOutput
)

// reportDone is the whole of a good report. Any other text is an error's.
const reportDone = "done"

// Start starts a supervisor. The channel tells when it has finished with the record, and why if
// it could not leave a result there. The caller closes its own files, without unlocking them.
func Start(spec Spec, files Files) (<-chan error, error) {
	program, err := executable()
	if err != nil {
		return nil, err
	}
	specIn, specOut, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	reportIn, reportOut, err := os.Pipe()
	if err != nil {
		closeAll(specIn, specOut)
		return nil, err
	}
	attr := &syscall.SysProcAttr{Setsid: true}
	sandbox.Isolate(attr, spec.Policy)
	process, err := os.StartProcess(program, []string{processName}, &os.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=2"}, Sys: attr,
		Files: []*os.File{0: specIn, fdReport: reportOut, fdRecord: files.Record, fdSlot: files.Slot, fdOutput: files.Output},
	})
	closeAll(specIn, reportOut)
	if err != nil {
		closeAll(specOut, reportIn)
		return nil, err
	}
	finished := make(chan error, 1)
	go func() {
		_ = json.NewEncoder(specOut).Encode(spec) // with less than all of it, a supervisor starts nothing
		closeAll(specOut)
		report, _ := io.ReadAll(reportIn)
		closeAll(reportIn)
		switch string(report) {
		case reportDone:
			finished <- nil
		case "":
			finished <- errors.New("the supervisor was killed")
		default:
			finished <- errors.New(string(report))
		}
		_, _ = process.Wait()
	}()
	return finished, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
