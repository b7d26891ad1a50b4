//go:build !wasip1

// Package supervisor runs one command in a detached process that outlives the runner.
//
// That process is the runner's own program, started again under another name. This package's
// initialisation notices the name and never returns, so no program has to call anything. Go
// initialises a package as soon as its imports are ready; with as few as there are here, that is
// before the heavy packages of a large program. Think twice before adding an import.
package supervisor

import (
	"os"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/runner/internal/record"
	"github.com/perdure/perdure/runner/internal/sandbox"
)

// MarkerVariable is set, in a command's environment, to a value that no other command has.
const MarkerVariable = "PERDURE_OPERATION"

// Spec says what to run, and within what limits.
type Spec struct {
	Policy    sandbox.Policy
	Command   sandbox.Command
	Timeout   time.Duration
	Processes int
	Output    int64
	// Trial runs the command with no journal, to learn whether the sandbox works here.
	Trial bool
	// Piped runs it with no journal, until the runner lets go of it. See [StartPiped].
	Piped bool
}

// Files are handed to a supervisor, which can open nothing in the journal by itself.
type Files struct {
	// Record and Slot are locked, and the supervisor inherits the locks.
	Record, Slot *os.File
	// Output gets the start of the output as it comes.
	Output *os.File
}

// Result is what the model sees of a command that ended so, with that output.
func Result(end record.End, output string, truncated bool) env.Result {
	return env.Result{
		Text:      excerpt.WithEnding(output, end.ExitCode, end.Reason),
		Failed:    end.ExitCode == nil || *end.ExitCode != 0,
		ExitCode:  end.ExitCode,
		Truncated: truncated,
	}
}
