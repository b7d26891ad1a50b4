//go:build !wasip1

package supervisor

import (
	"cmp"
	"errors"
	"os"
	"sync"
)

// Piped is a supervised program with which the runner talks. It ends with the runner.
type Piped struct {
	// In is the program's standard input, and Out its standard output.
	In, Out *os.File
	// lifeline is a pipe whose closing tells the supervisor to stop the program.
	lifeline *os.File
	ending   func() error
}

// StartPiped starts a program under a supervisor.
func StartPiped(spec Spec) (*Piped, error) {
	theirIn, in, err1 := os.Pipe()
	out, theirOut, err2 := os.Pipe()
	theirLifeline, lifeline, err3 := os.Pipe()
	defer func() { _ = errors.Join(theirIn.Close(), theirOut.Close(), theirLifeline.Close()) }()
	p := &Piped{In: in, Out: out, lifeline: lifeline}
	var finished <-chan error
	err := errors.Join(err1, err2, err3)
	if spec.Piped = true; err == nil {
		finished, err = Start(spec, Files{Record: theirIn, Slot: theirOut, Output: theirLifeline})
	}
	if err != nil {
		p.Stop()
		return nil, err
	}
	p.ending = sync.OnceValue(func() error { return cmp.Or(<-finished, errors.New("it ended")) })
	return p, nil
}

// Stop closes the program's input. If it does not end then, it gets SIGTERM and later SIGKILL.
func (p *Piped) Stop() { _ = errors.Join(p.In.Close(), p.lifeline.Close(), p.Out.Close()) }

// Wait stops the program, waits until all its processes are gone, and says how it ended, with the
// last that it wrote to its standard error.
func (p *Piped) Wait() error {
	p.Stop()
	return p.ending()
}
