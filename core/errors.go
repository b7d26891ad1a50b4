package core

import (
	"errors"
	"fmt"
	"unicode"
	"unicode/utf8"

	"github.com/perdure/perdure/durable"
)

var (
	// ErrNotFound means that the conversation, submission, entry or question does not exist.
	ErrNotFound = errors.New("not found")
	// ErrInvalid means that an input is malformed. Nothing was changed.
	ErrInvalid = errors.New("invalid input")
	// ErrBusy means that the conversation is at work, and the operation needs it idle.
	ErrBusy = errors.New("the conversation is busy")
	// ErrConflict means that it is too late: the submission has started, the question has its
	// answer, or the name is taken.
	ErrConflict = errors.New("conflict")
	// ErrLimit means that an input is past a stated limit. Nothing was changed.
	ErrLimit = durable.ErrLimit
	// ErrTimeout means that a tool's wait reached its deadline.
	ErrTimeout = errors.New("the wait timed out")
	// ErrParked is what a waiting tool gets from [Await] and its kin. The tool returns it, holds
	// nothing while it waits, and is run again from its top.
	ErrParked = errors.New("the call is parked")
)

// The limits of a space. Past one, the error matches [ErrLimit].
const (
	MaxNameBytes     = 200      // a conversation's name or a request id
	MaxMessageBytes  = 32 << 20 // a message with its images, a tool's result, or an entry
	MaxQueue         = 1000     // submissions waiting in one conversation
	MaxCallsPerTurn  = 128
	MaxStepsPerCall  = 10_000 // nested calls, waits and stored steps
	MaxNesting       = 8      // tools calling tools
	MaxSubagentDepth = 4
	MaxForkDepth     = 256
	MaxWatchers      = 4096
	MaxPage          = 1000 // entries or conversations in one page
)

func checkName(what, name string) error {
	if len(name) > MaxNameBytes {
		return fmt.Errorf("%w: a %s may have at most %d bytes", ErrLimit, what, MaxNameBytes)
	}
	if name == "" || !utf8.ValidString(name) {
		return fmt.Errorf("%w: a %s must be UTF-8 text, and not empty", ErrInvalid, what)
	}
	for _, r := range name {
		if unicode.IsControl(r) {
			return fmt.Errorf("%w: the %s %q has a control character", ErrInvalid, what, name)
		}
	}
	return nil
}

func notFound(what, name string) error { return fmt.Errorf("%s %.200q %w", what, name, ErrNotFound) }
