//go:build !wasip1

// Package record is the journal's file for one operation: lines of JSON that are only appended,
// each of which sets some fields of a [State]. Whoever holds the file's lock acts for the
// operation; anyone may read it, or ask for a cancellation.
package record

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"

	"github.com/perdure/perdure/env"
)

// State is what is known of an operation. Its JSON is part of the journal's format.
type State struct {
	Workspace string `json:"workspace,omitempty"`
	// Digest identifies the arguments, which are not kept. It is empty if a cancel came first.
	Digest string `json:"digest,omitempty"`
	// Notice goes in front of the result's text.
	Notice   string `json:"notice,omitempty"`
	Callback string `json:"callback,omitempty"`
	// Called says that the callback was delivered, or given up.
	Called bool `json:"called,omitempty"`
	Cancel bool `json:"cancel,omitempty"`

	// Claimed is on disk before a command starts. A claimed command is never started again.
	Claimed bool `json:"claimed,omitempty"`
	// End is written ahead of Result, into space set aside, so that a full disk cannot lose it.
	End *End `json:"end,omitempty"`

	Change *Change `json:"change,omitempty"`

	Result *env.Result `json:"result,omitempty"`
}

// End is how a command ended: by itself with an exit code, or for a reason.
type End struct {
	ExitCode *int   `json:"exit_code,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// Change is the progress of a write or an edit. A later line replaces the whole of it.
type Change struct {
	Path string `json:"path"`
	Temp string `json:"temp"`
	// Staged is on disk after Temp is complete and before it is renamed to Path. So if it is set
	// and Temp is gone, the change landed, and this is its result.
	Staged *env.Result `json:"staged,omitempty"`
	// Before is a digest of the content that the change replaces, if that differs from the new.
	Before string `json:"before,omitempty"`
}

// Record is an open record.
type Record struct{ *os.File }

// Add appends the fields that are set. The leading line break fences off a torn line before it.
func (r Record) Add(fields State) error {
	line, err := json.Marshal(fields)
	if err == nil {
		_, err = r.Write(append([]byte{'\n'}, line...))
	}
	return err
}

// Commit is [Record.Add], on disk before it returns.
func (r Record) Commit(fields State) error {
	if err := r.Add(fields); err != nil {
		return err
	}
	return r.Sync()
}

// Load reads the state so far. A line torn by a crash or a full disk was never acted on.
func (r Record) Load() (State, error) {
	var state State
	data, err := io.ReadAll(io.NewSectionReader(r, 0, math.MaxInt64))
	for line := range bytes.Lines(data) {
		previous := state.Change
		state.Change = nil
		if _ = json.Unmarshal(line, &state); state.Change == nil { // invalid JSON sets nothing
			state.Change = previous
		}
	}
	return state, err
}
