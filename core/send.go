package core

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/model"
)

// WhenBusy says what becomes of a message that arrives during a run.
type WhenBusy string

// The ways to meet a busy conversation.
const (
	FollowUp WhenBusy = "follow_up" // queue it for a run of its own; the default
	Steer    WhenBusy = "steer"     // add it to the current run before the next request
	Reject   WhenBusy = "reject"    // refuse it with [ErrBusy]
)

// Input is a message for a conversation.
type Input struct {
	Text   string        `json:"text,omitempty"`
	Images []model.Image `json:"images,omitempty"`
	// RequestID makes sending safe to repeat: the same id again returns the first submission.
	RequestID string   `json:"request_id,omitempty"`
	WhenBusy  WhenBusy `json:"when_busy,omitempty"`
	// AnswerSchema, if set, is a JSON Schema that the final answer must follow. See [AskFor].
	AnswerSchema json.RawMessage `json:"answer_schema,omitempty"`
	// Continue, in place of text, goes on with a run that failed or was cancelled.
	Continue bool `json:"continue,omitempty"`
}

func (in *Input) message() *model.Message {
	return &model.Message{Role: model.User, Text: in.Text, Images: in.Images}
}

// Send hands the conversation a message, and returns once it is stored.
func (c *Conversation) Send(ctx context.Context, in Input) (*Submission, error) {
	if err := c.space.prepareInput(c.name, &in); err != nil {
		return nil, err
	}
	if err := c.space.perform(ctx, command{Op: opSend, Conversation: c.name, Input: &in, Guest: c.guest}); err != nil {
		return nil, err
	}
	return c.space.Submission(submissionID(c.name, in.RequestID)), nil
}

// Submit is [Conversation.Send] as part of a transaction, for tasks that start runs. If it fails,
// it has changed nothing.
func (c *Conversation) Submit(tx *durable.Tx, in Input) (*Submission, error) {
	err := c.space.prepareInput(c.name, &in)
	if err == nil {
		err = c.space.submit(tx, c, &in, submissionRecord{})
	}
	if err != nil {
		return nil, err
	}
	return c.space.Submission(submissionID(c.name, in.RequestID)), nil
}

// Ask sends a message and waits for the answer.
func (c *Conversation) Ask(ctx context.Context, text string) (string, error) {
	sub, err := c.Send(ctx, Input{Text: text})
	if err != nil {
		return "", err
	}
	return sub.Wait(ctx)
}

// Continue goes on with a run that failed or was cancelled, without a new message.
func (c *Conversation) Continue(ctx context.Context) (*Submission, error) {
	return c.Send(ctx, Input{Continue: true})
}

func (s *Space) prepareInput(conversation string, in *Input) error {
	in.RequestID = cmp.Or(in.RequestID, s.engine.NewID())
	return cmp.Or(checkName("conversation name", conversation), checkName("request id", in.RequestID), s.checkInput(in))
}

func (s *Space) checkInput(in *Input) error {
	size := len(in.Text) + len(in.AnswerSchema)
	for _, image := range in.Images {
		size += len(image.Data)
		if !slices.Contains(imageTypes, image.MediaType) || len(image.Data) == 0 {
			return fmt.Errorf("%w: an image needs data and one of the types %s", ErrInvalid, strings.Join(imageTypes, ", "))
		}
	}
	switch empty := in.Text == "" && len(in.Images) == 0; {
	case size > MaxMessageBytes:
		return fmt.Errorf("%w: a message may have at most %d MiB", ErrLimit, MaxMessageBytes>>20)
	case empty && !in.Continue:
		return fmt.Errorf("%w: the message has no text", ErrInvalid)
	case !empty && in.Continue:
		return fmt.Errorf("%w: continuing takes no text", ErrInvalid)
	case !slices.Contains([]WhenBusy{"", FollowUp, Steer, Reject}, in.WhenBusy):
		return fmt.Errorf("%w: when_busy is follow_up, steer or reject, not %.40q", ErrInvalid, in.WhenBusy)
	case in.WhenBusy == Steer && in.AnswerSchema != nil:
		return fmt.Errorf("%w: a steering message shares the run's answer, so it cannot have a schema", ErrInvalid)
	case in.AnswerSchema != nil:
		if _, err := newSchema(in.AnswerSchema).compiled(); err != nil {
			return fmt.Errorf("%w: answer_schema: %w", ErrInvalid, err)
		}
	}
	return nil
}

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// admit says whether the conversation can take the input now. It only reads.
func (s *Space) admit(tx *durable.Tx, name string, in *Input) error {
	rec, exists := conversationDoc(name).Get(tx)
	_, busy := tx.Task(rec.Run)
	busy = busy || rec.Run == "" && len(rec.Queue) > 0
	switch {
	case !exists && in.Continue, !exists && strings.HasPrefix(name, subagentPrefix):
		return notFound("conversation", name)
	case rec.Erasing:
		return fmt.Errorf("%w: it is being erased", ErrBusy)
	case busy && (in.WhenBusy == Reject || in.Continue):
		return ErrBusy
	case len(rec.Queue)+rec.Backlog.Length >= MaxQueue:
		return fmt.Errorf("%w: %d messages are already queued in this conversation", durable.ErrCrowded, MaxQueue)
	}
	if last, _ := submissionDocs.At(rec.Last).Get(tx); in.Continue && last.Status == Done {
		return fmt.Errorf("%w: the last run has its answer, so there is nothing to continue", ErrConflict)
	} else if in.Continue && internals.LogEnd(tx.In(rec.ID)) == 0 {
		return fmt.Errorf("%w: the conversation is empty, so there is nothing to continue", ErrConflict)
	}
	// A model that cannot be had is the run's to report.
	if m, err := s.Model(rec.Settings.Model); err == nil {
		if tokens, window := in.message().Tokens(), rec.Gauge.window(m); tokens > window {
			return fmt.Errorf("%w: the message has about %d tokens and the model's context window holds %d; "+
				"if it is larger, set PERDURE_CONTEXT_WINDOW", ErrLimit, tokens, window)
		}
	}
	return nil
}

// submit stores a submission, unless its request id is known, and starts it if it can.
func (s *Space) submit(tx *durable.Tx, c *Conversation, in *Input, sub submissionRecord) error {
	id := submissionID(c.name, in.RequestID)
	if _, known := submissionDocs.At(id).Get(tx); known {
		return nil
	}
	if err := s.admit(tx, c.name, in); err != nil {
		return err
	}
	rec, err := c.ensure(tx)
	if err != nil {
		return err
	}
	sub.Conversation, sub.Status, sub.Input, sub.Created = c.name, Queued, in, tx.Now().UnixMilli()
	*submissionDocs.At(id).Edit(tx) = sub
	rec.enqueue(tx, queued{id, in.WhenBusy == Steer})
	rec.Updated = sub.Created
	if !s.running(tx, rec) {
		s.offer(tx, rec)
	}
	return nil
}

// take moves a queued submission's message into the history.
func take(tx *durable.Tx, rec *conversationRecord, id string) (sub *submissionRecord, in *Input, raw []byte) {
	const titleBytes = 120
	sub = submissionDocs.At(id).Edit(tx)
	in, sub.Input, sub.Status = cmp.Or(sub.Input, &Input{Continue: true}), nil, Running
	if !in.Continue {
		raw, sub.Entry = appendMessage(tx.In(rec.ID), KindUser, in.message(), id)
		rec.Title = cmp.Or(rec.Title, strings.Join(strings.Fields(excerpt.Cut(in.Text, titleBytes)), " "))
	}
	return sub, in, raw
}

// startNext begins a run for the first queued submission.
func (s *Space) startNext(tx *durable.Tx, rec *conversationRecord) {
	id := rec.dequeue(tx).ID
	sub, in, _ := take(tx, rec, id)
	if last, _ := submissionDocs.At(rec.Last).Get(tx); in.Continue && sub.Pool == nil && rec.Parent != nil {
		sub.Pool = last.Pool
	}
	input := runInput{Conversation: rec.Name, Submission: id, AnswerSchema: in.AnswerSchema, Pool: sub.Pool}
	rec.Run, rec.Last = runTask.Create(internals.Detached(tx).In(rec.ID), input).ID, id
	sub.Run = rec.Run
}
