package core

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/perdure/perdure/durable"
)

// Status is where a submission or conversation stands.
type Status string

// The statuses. A submission is never Idle, and the last three are final.
const (
	Idle      Status = "idle"
	Queued    Status = "queued"
	Running   Status = "running"
	Waiting   Status = "waiting" // for a person, a signal, a deadline, the runner or missing code
	Done      Status = "done"
	Failed    Status = "failed"
	Cancelled Status = "cancelled"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s == Done || s == Failed || s == Cancelled }

// Submission is a handle on one input and the run that answers it.
type Submission struct {
	ID    string
	space *Space
}

// Submission returns the handle for an id.
func (s *Space) Submission(id string) *Submission { return &Submission{id, s} }

// SubmissionInfo is the state of a submission.
type SubmissionInfo struct {
	ID           string `json:"id"`
	Conversation string `json:"conversation"`
	Status       Status `json:"status"`
	Answer       string `json:"answer,omitempty"`
	// Reason says why it failed or was cancelled, or what it waits for.
	Reason string `json:"reason,omitempty"`
	// Questions are what its run wants a person to answer.
	Questions []Question `json:"questions,omitempty"`
	// Entry and AnswerEntry are the positions of its message and its answer.
	Entry       int64     `json:"entry,omitempty"`
	AnswerEntry int64     `json:"answer_entry,omitempty"`
	Created     time.Time `json:"created,omitzero"`
	Ended       time.Time `json:"ended,omitzero"`
}

// RunError is the outcome of a submission that failed or was cancelled.
type RunError struct {
	Status Status
	Reason string
}

// Error says how the run ended, and why.
func (e *RunError) Error() string { return "run " + string(e.Status) + ": " + e.Reason }

func (info *SubmissionInfo) outcome() (string, error) {
	if info.Status != Done {
		return "", &RunError{info.Status, info.Reason}
	}
	return info.Answer, nil
}

func describeSubmission(tx *durable.Tx, id string, sub *submissionRecord, conv *conversationRecord) SubmissionInfo {
	status, reason := submissionStatus(tx, id, sub, *conv)
	info := SubmissionInfo{
		ID: id, Conversation: sub.Conversation, Status: status, Reason: reason,
		Entry: sub.Entry, AnswerEntry: sub.Answer, Created: fromMillis(sub.Created), Ended: fromMillis(sub.Ended),
	}
	if sub.Status == Running {
		info.Questions = questionsOf(tx, conv)
	}
	return info
}

// submissionStatus reads sub again before it calls a run lost. Beside another owner, reads are not
// one snapshot, so the run may have ended or moved since sub was read.
func submissionStatus(tx *durable.Tx, id string, sub *submissionRecord, conv conversationRecord) (Status, string) {
	const looks = 3
	for look := 1; sub.Status == Running; look++ {
		conv.Run = sub.Run
		if status, reason := runStatus(tx, &conv); status != Failed || look == looks {
			return status, reason
		}
		if again, ok := submissionDocs.At(id).Get(tx); ok {
			*sub = again
		}
	}
	return sub.Status, sub.Reason
}

// Get is [Submission.Info] as part of a transaction.
func (sub *Submission) Get(tx *durable.Tx) (SubmissionInfo, error) {
	rec, ok := submissionDocs.At(sub.ID).Get(tx)
	if !ok {
		return sub.space.postedSubmission(tx, sub.ID)
	}
	var conv conversationRecord
	if rec.Status != Queued { // or each run would wake the watchers of all that is queued behind it
		conv, _ = conversationDoc(rec.Conversation).Get(tx)
	}
	info := describeSubmission(tx, sub.ID, &rec, &conv)
	if rec.Answer != 0 {
		if m := conv.entry(tx, rec.Answer).Message; m != nil {
			info.Answer = m.Text
		}
	}
	return info, nil
}

// Info returns the submission's state, or [ErrNotFound].
func (sub *Submission) Info(ctx context.Context) (SubmissionInfo, error) {
	var info SubmissionInfo
	err := sub.space.engine.View(ctx, func(tx *durable.Tx) (err error) {
		info, err = sub.Get(tx)
		return err
	})
	return info, err
}

// Watch yields the submission's state now and whenever it may have changed, until it has ended.
func (sub *Submission) Watch(ctx context.Context) iter.Seq2[SubmissionInfo, error] {
	return func(yield func(SubmissionInfo, error) bool) {
		states := durable.Follow(ctx, sub.space.engine, func(tx *durable.Tx) SubmissionInfo {
			info, err := sub.Get(tx)
			if err != nil {
				tx.Fail(err)
			}
			return info
		})
		for info, err := range states {
			if !yield(info, err) || info.Status.Ended() {
				return
			}
		}
	}
}

// Wait returns the answer, or a [*RunError]. Cancelling ctx ends the wait, not the run.
func (sub *Submission) Wait(ctx context.Context) (string, error) {
	var last SubmissionInfo
	for info, err := range sub.Watch(ctx) {
		if err != nil {
			return "", err
		}
		last = info
	}
	return last.outcome()
}

// Withdraw cancels a queued submission, or fails with [ErrConflict] once it has started.
func (sub *Submission) Withdraw(ctx context.Context) error {
	return sub.space.perform(ctx, command{Op: opWithdraw, ID: sub.ID})
}

const reasonWithdrawn = "withdrawn"

func (s *Space) withdraw(tx *durable.Tx, id string, write bool) error {
	info, err := s.Submission(id).Get(tx)
	switch {
	case err != nil:
		return err
	case info.Status == Cancelled && info.Reason == reasonWithdrawn:
		return nil
	case info.Status != Queued:
		return fmt.Errorf("%w: the submission has started; abort the conversation to stop it", ErrConflict)
	case write && info.Created.IsZero():
		return notFound("submission", id) // it reached the inbox after this request
	case write:
		rec := conversationDoc(info.Conversation).Edit(tx)
		rec.takeOut(tx, func(q queued) bool { return q.ID == id })
		s.settle(tx, id, Cancelled, reasonWithdrawn, 0)
	}
	return nil
}

var settledSignal = durable.NewSignal[struct{}]("core.settled")

// Notify returns a signal that the task gets when the submission has ended, which may be at once.
func (sub *Submission) Notify(tx *durable.Tx, task durable.ID) durable.Signal[struct{}] {
	signal := settledSignal.For(sub.ID)
	if rec, ok := submissionDocs.At(sub.ID).Get(tx); !ok || rec.Status.Ended() {
		signal.Deliver(tx, task, struct{}{})
	} else if !slices.Contains(rec.Notify, task) {
		submissionDocs.At(sub.ID).Edit(tx).Notify = append(rec.Notify, task)
	}
	return signal
}

// settle gives a submission its final status, and tells those who wait for it.
func (s *Space) settle(tx *durable.Tx, id string, status Status, reason string, answer int64) {
	if rec, ok := submissionDocs.At(id).Get(tx); !ok || rec.Status.Ended() {
		return
	}
	rec := submissionDocs.At(id).Edit(tx)
	rec.Status, rec.Reason, rec.Answer, rec.Ended = status, reason, answer, tx.Now().UnixMilli()
	for _, task := range rec.Notify {
		if _, ok := tx.Task(task); ok {
			settledSignal.For(id).Deliver(tx, task, struct{}{})
		}
	}
	rec.Input, rec.Notify, rec.Run = nil, nil, ""
	if rec.Report {
		s.report(tx, id, rec)
	}
}
