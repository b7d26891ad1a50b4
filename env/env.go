// Package env is the contract between a harness and the place where its tools act: a workspace
// with files and, usually, a shell. An operation that changes anything happens once, however often
// it is asked for.
package env

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// Env runs operations. Its methods are safe for concurrent use.
type Env interface {
	// Info describes the environment as it is now.
	Info(ctx context.Context) (Info, error)
	// Do starts op, or attaches to it if it was started before, and waits for its result. Output
	// that a command prints meanwhile goes to output, which may be nil. Cancelling ctx only
	// detaches. A failure that the model should see, such as a missing file, is a Result, not an
	// error. A remote environment rides out short outages, then fails with [ErrUnreachable].
	Do(ctx context.Context, op Op, output func(text string)) (Result, error)
	// Cancel stops op, or keeps it from ever starting, and returns its result so far. Only the ID,
	// Workspace and Place of op are read.
	Cancel(ctx context.Context, op Op) (Result, error)
	// Release says that the results of all operations of the mark's nonce with a lower Seq are
	// stored. The environment forgets them and never runs those ids.
	Release(ctx context.Context, m Mark) error
}

// Place names one journal of operations. It is stored with an operation's intent, and recovery
// asks nowhere else.
type Place struct {
	Address string `json:"address"`
	Journal string `json:"journal"`
}

// Info describes an environment.
type Info struct {
	Place
	// Shell is false if the environment has files only.
	Shell bool `json:"shell"`
	// Sandbox says how commands are confined.
	Sandbox Sandbox `json:"sandbox"`
}

// Sandbox is a level of confinement.
type Sandbox string

// The levels of confinement, strongest first.
const (
	SandboxFull    Sandbox = "full"    // namespaces, Landlock where the kernel has it, and seccomp
	SandboxReduced Sandbox = "reduced" // Landlock and seccomp, without namespaces
	SandboxNone    Sandbox = "none"
	// SandboxUnavailable means that commands are refused, because they could not be confined.
	SandboxUnavailable Sandbox = "unavailable"
)

// ID names an operation for ever. It is stored before the operation is sent.
type ID struct {
	// Nonce is random, of lower-case letters and digits, and never drawn twice.
	Nonce string `json:"nonce"`
	// Seq counts tool calls under the nonce, from 1.
	Seq int64 `json:"seq"`
	// Sub counts the operations of one tool call, from 0.
	Sub int `json:"sub,omitempty"`
}

// Op is one operation.
type Op struct {
	// ID may be zero for an operation that changes nothing.
	ID ID `json:"id"`
	// Workspace is the space's random workspace id, of lower-case letters and digits.
	Workspace string `json:"workspace"`
	// Used says that the workspace has been worked in, so that finding it gone is worth a notice.
	Used  bool            `json:"used,omitempty"`
	Place Place           `json:"place"`
	Kind  string          `json:"kind"`
	Args  json.RawMessage `json:"args"`
	// Inherited marks an operation that a copy of a space took over from its source. It may be
	// read, but Do fails with [ErrUnknown] sooner than start it.
	Inherited bool `json:"inherited,omitempty"`
	// Quiet marks a look that no model sees. It finds nothing in a workspace that is missing, and
	// leaves creating that to the next call.
	Quiet bool `json:"quiet,omitempty"`
	// Patience, if positive, makes Do fail with [ErrRunning] when a command runs for longer.
	Patience time.Duration `json:"-"`
	// Callback, if set, is a URL that gets an empty POST when a command ends with nobody attached.
	Callback string `json:"callback,omitempty"`
}

// Result is the outcome of an operation, ready for the model.
type Result struct {
	// Text is bounded, valid UTF-8. For a command it includes any exit code other than zero.
	Text string `json:"text"`
	// Failed marks a refusal, an exit code other than zero, a timeout or a cancellation.
	Failed bool `json:"failed,omitempty"`
	// ExitCode is set for a command that ended by itself.
	ExitCode *int `json:"exit_code,omitempty"`
	// Diff is a bounded unified diff of a write or edit, for people.
	Diff string `json:"diff,omitempty"`
	// Image is the content of an image file that was read, and MediaType its type.
	Image     []byte `json:"image,omitempty"`
	MediaType string `json:"media_type,omitempty"`
	// NotFound marks a file operation that failed because its path does not exist.
	NotFound bool `json:"not_found,omitempty"`
	// Truncated says that Text leaves something out.
	Truncated bool `json:"truncated,omitempty"`
	// Value is the answer of an [MCP] or a [Script], for the extension that asked.
	Value json.RawMessage `json:"value,omitempty"`
}

// Mark is a low-water mark for one nonce.
type Mark struct {
	Workspace string `json:"workspace"`
	Place     Place  `json:"place"`
	Nonce     string `json:"nonce"`
	Below     int64  `json:"below"`
}

var (
	// ErrUnknown means that the operation may or may not have happened, and will not be run again.
	ErrUnknown = errors.New("outcome unknown")
	// ErrReplaced means that the operation's place is not this environment's, and that this call
	// sent nothing to that place. Once it may have, the error is [ErrUnknown].
	ErrReplaced = errors.New("the runner was replaced")
	// ErrUnreachable means that the environment did not answer, or is too busy. Ask again later.
	ErrUnreachable = errors.New("the runner cannot be reached")
	// ErrRunning means that the command outlasted the operation's patience and goes on.
	ErrRunning = errors.New("the command is still running")
	// ErrConflict means that the id was used before with other arguments.
	ErrConflict = errors.New("the operation id was used with other arguments")
)
