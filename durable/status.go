package durable

import (
	"fmt"
	"strings"
)

// Status is where a task is in its life.
type Status string

// The statuses of a task. The last three are final.
const (
	Running Status = "running"
	Waiting Status = "waiting" // for a deadline, a signal or its children, holding nothing
	Blocked Status = "blocked" // its definition is missing, or cannot read it; never stored
	Paused  Status = "paused"  // it came with a copy of a space, and waits for [Engine.Resume]
	Done    Status = "done"
	Failed  Status = "failed"
	Aborted Status = "aborted"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == Done || s == Failed || s == Aborted }

// TaskError is the outcome of a task that failed or was aborted.
type TaskError struct {
	ID     ID
	Status Status
	Reason string
}

// Error says which task ended, how and why.
func (e *TaskError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("task %s %s: %s", e.ID, e.Status, e.Reason), ": ")
}

// Is makes an aborted task match [ErrAborted].
func (e *TaskError) Is(target error) bool { return target == ErrAborted && e.Status == Aborted }
