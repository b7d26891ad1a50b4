package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage"
)

// command is a change that is taken even while another host owns the space: it is checked against
// what is stored, and then waits in the inbox.
type command struct {
	Op           string  `json:"op"`
	Conversation string  `json:"conversation,omitempty"`
	ID           string  `json:"id,omitempty"`
	Input        *Input  `json:"input,omitempty"`
	Answer       *Answer `json:"answer,omitempty"`
	Guest        bool    `json:"guest,omitempty"`
}

const (
	opSend     = "send"
	opAbort    = "abort"
	opWithdraw = "withdraw"
	opAnswer   = "answer"
)

// update is for a person's request, which must not overtake those that wait in the inbox.
func (s *Space) update(ctx context.Context, fn func(tx *durable.Tx) error) error {
	if err := internals.CatchUp(ctx, s.engine); err != nil {
		return err
	}
	return s.engine.Update(ctx, func(tx *durable.Tx) error {
		// Even a request that changes nothing is committed, or a deposed owner would acknowledge it from stale state.
		tx.OnCommit(func() {})
		return fn(tx)
	})
}

func (s *Space) perform(ctx context.Context, cmd command) error {
	err := s.update(ctx, func(tx *durable.Tx) error { return s.apply(tx, cmd, true) })
	if !s.cfg.Engine.Shared || !errors.Is(err, storage.ErrOwned) {
		return err
	}
	if err := s.engine.View(ctx, func(tx *durable.Tx) error { return s.apply(tx, cmd, false) }); err != nil {
		return err
	}
	message, err := json.Marshal(cmd)
	if err != nil {
		return err
	}
	return internals.Post(ctx, s.engine, message)
}

// apply carries out a command or, without write, only says whether it could. An error means that
// nothing was changed.
func (s *Space) apply(tx *durable.Tx, cmd command, write bool) error {
	conv := &Conversation{space: s, name: cmd.Conversation, guest: cmd.Guest}
	switch {
	case cmd.Op == opSend && cmd.Input != nil && write:
		return s.submit(tx, conv, cmd.Input, submissionRecord{})
	case cmd.Op == opSend && cmd.Input != nil:
		if _, known := submissionDocs.At(submissionID(conv.name, cmd.Input.RequestID)).Get(tx); known {
			return nil
		}
		return s.admit(tx, conv.name, cmd.Input)
	case cmd.Op == opAbort:
		_, err := conv.read(tx)
		if err == nil && write {
			s.abort(tx, conversationDoc(conv.name).Edit(tx), "aborted", false)
		} else if err != nil && !write && len(s.posted(tx, func(c command) bool { return c.Conversation == conv.name })) > 0 {
			return nil // the message that creates it is still in the inbox
		}
		return err
	case cmd.Op == opWithdraw:
		return s.withdraw(tx, cmd.ID, write)
	case cmd.Op == opAnswer && cmd.Answer != nil:
		return s.answer(tx, cmd, write)
	}
	return fmt.Errorf("%w: unknown command %.40q", ErrInvalid, cmd.Op)
}

func (s *Space) applyPosted(tx *durable.Tx, message []byte) error {
	var cmd command
	if err := json.Unmarshal(message, &cmd); err != nil {
		return err
	}
	err := s.apply(tx, cmd, true)
	if err == nil || cmd.Op != opSend || cmd.Input == nil {
		return err
	}
	// The message was acknowledged, so its refusal must be there to see.
	now := tx.Now().UnixMilli()
	submissionDocs.At(submissionID(cmd.Conversation, cmd.Input.RequestID)).Set(tx, submissionRecord{
		Conversation: cmd.Conversation, Status: Failed, Reason: err.Error(), Created: now, Ended: now,
	})
	return nil
}

func (s *Space) posted(tx *durable.Tx, wanted func(command) bool) (found []command) {
	if !s.cfg.Engine.Shared {
		return nil
	}
	for _, message := range internals.Posted(tx) {
		var cmd command
		if json.Unmarshal(message, &cmd) == nil && wanted(cmd) {
			found = append(found, cmd)
		}
	}
	return found
}

// postedSubmission finds a submission that the owner has not seen yet.
func (s *Space) postedSubmission(tx *durable.Tx, id string) (SubmissionInfo, error) {
	for _, cmd := range s.posted(tx, func(c command) bool {
		return c.Input != nil && submissionID(c.Conversation, c.Input.RequestID) == id
	}) {
		return SubmissionInfo{ID: id, Conversation: cmd.Conversation, Status: Queued}, nil
	}
	// The owner may have taken it between the two reads.
	if rec, ok := submissionDocs.At(id).Get(tx); ok {
		return SubmissionInfo{ID: id, Conversation: rec.Conversation, Status: Queued}, nil
	}
	return SubmissionInfo{}, notFound("submission", id)
}
