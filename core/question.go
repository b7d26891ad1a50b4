package core

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/order"
)

// Question is something that a run wants from a person: an approval, or an answer in words. It
// waits for as long as it takes, holding nothing.
type Question struct {
	ID string `json:"id"`
	// Conversation is the one that a person talks to, and Subagent the one that asks, if another.
	Conversation string `json:"conversation"`
	Subagent     string `json:"subagent,omitempty"`
	// Approval is true if the call may run only once approved, with exactly these Args.
	Approval bool            `json:"approval,omitempty"`
	Tool     string          `json:"tool"`
	Args     json.RawMessage `json:"args,omitempty"`
	Text     string          `json:"text,omitempty"`
	Choices  []string        `json:"choices,omitempty"`
	// Call is the address of the call that waits, and CallID the model's own id for it.
	Call    durable.ID `json:"call"`
	CallID  string     `json:"call_id"`
	Created time.Time  `json:"created"`
}

// Answer settles a [Question].
type Answer struct {
	// Approve lets the call of an approval run.
	Approve bool `json:"approve,omitempty"`
	// Text is the answer in words, or the reason for a denial.
	Text string `json:"text,omitempty"`
}

// AnswerRecord is the data of a [KindAnswer] entry.
type AnswerRecord struct {
	Question string `json:"question"`
	Answer
}

var answerSignal = durable.NewSignal[Answer]("core.answer")

// questionPrefix starts with the root's id, so that one scan finds a conversation's questions and its subagents'.
func questionPrefix(rec *conversationRecord) string {
	if rec.Parent == nil {
		return rec.ID + "-q"
	}
	return rec.Parent.RootID + "-s" + rec.ID + "-"
}

func listQuestions(tx *durable.Tx, prefix string) (questions []Question) {
	for _, item := range questionDocs.At(prefix).List(tx, durable.Page{Limit: MaxPage}) {
		questions = append(questions, item.Value)
	}
	order.StableBy(questions, func(q *Question) int64 { return q.Created.UnixMilli() })
	return questions
}

func questionsOf(tx *durable.Tx, rec *conversationRecord) []Question {
	if rec.Parent != nil {
		return listQuestions(tx, questionPrefix(rec))
	}
	return listQuestions(tx, rec.ID+"-")
}

// Questions returns up to [MaxPage] of the questions that wait anywhere in the space.
func (s *Space) Questions(ctx context.Context) (questions []Question, err error) {
	err = s.engine.View(ctx, func(tx *durable.Tx) error {
		questions = listQuestions(tx, "")
		return nil
	})
	return questions, err
}

// Question returns one that is waiting, or [ErrNotFound].
func (s *Space) Question(ctx context.Context, id string) (Question, error) {
	q, err := questionDocs.At(id).Read(ctx, s.engine)
	if err == nil && q.ID == "" {
		err = notFound("question", id)
	}
	return q, err
}

// Answer settles a question. The first answer wins, and a later one fails with [ErrConflict].
func (s *Space) Answer(ctx context.Context, id string, answer Answer) error {
	return s.Conversation("").Answer(ctx, id, answer)
}

// Answer is [Space.Answer] for a question that names this conversation, as its own or as its subagent.
func (c *Conversation) Answer(ctx context.Context, id string, answer Answer) error {
	if len(answer.Text) > durable.MaxSignalBytes/8 {
		return fmt.Errorf("%w: an answer may have at most %d bytes", ErrLimit, durable.MaxSignalBytes/8)
	}
	return c.space.perform(ctx, command{Op: opAnswer, Conversation: c.name, ID: id, Answer: &answer, Guest: c.guest})
}

func (s *Space) answer(tx *durable.Tx, cmd command, write bool) error {
	id, answer := cmd.ID, *cmd.Answer
	q, ok := questionDocs.At(id).Get(tx)
	runID, _, _ := strings.Cut(string(q.Call), "@")
	task, live := tx.Task(durable.ID(runID))
	through := cmp.Or(cmd.Conversation, q.Conversation)
	switch {
	case !ok || !live || task.Ending != "", through != q.Conversation && through != q.Subagent,
		!write && len(s.posted(tx, func(c command) bool { return c.Op == opAnswer && c.ID == id })) > 0:
		return fmt.Errorf("%w: no question %.80q is waiting; it may have been answered or stopped", ErrConflict, id)
	case !q.Approval && answer.Text == "":
		return fmt.Errorf("%w: this question needs an answer in words", ErrInvalid)
	case write:
		if cmd.Guest {
			isolate(tx, conversationDoc(through).Edit(tx))
		}
		questionDocs.At(id).Delete(tx)
		appendData(tx.In(task.Scope), KindAnswer, AnswerRecord{id, answer})
		answerSignal.For(id).Deliver(tx, task.ID, answer)
		if task.Status == durable.Paused {
			resumeRuns(tx, cmp.Or(q.Subagent, q.Conversation))
		}
	}
	return nil
}

// ask stores the question, once, and returns its answer or parks.
func (c *Call) ask(ctx context.Context, s *step, q Question, begin func()) (Answer, error) {
	t := c.turn
	q.ID, q.Conversation, q.Tool, q.Call = questionPrefix(t.rec)+s.key, t.rec.root().Root, c.Tool, c.ID
	q.CallID = c.top.modelID
	if t.rec.Parent != nil {
		q.Subagent = t.rec.Name
	}
	err := s.await(ctx, wait{Signal: answerSignal.For(q.ID).Name(), Note: notePerson}, 0, func(tx *durable.Tx) {
		q.Created = fromMillis(tx.Now().UnixMilli())
		questionDocs.At(q.ID).Set(tx, q)
		appendData(tx, KindQuestion, q)
		// Only an answer given to this question counts, not a signal that was sent ahead of it.
		answerSignal.For(q.ID).Take(tx)
		begin()
	})
	return stepValue[Answer](s, err)
}

// Ask puts a question to a person, and returns [ErrParked] until it is answered.
func (c *Call) Ask(ctx context.Context, question string, choices ...string) (string, error) {
	s, err := c.nextStep(ctx, "ask")
	if err != nil {
		return "", err
	}
	answer, err := c.ask(ctx, s, Question{Text: question, Choices: choices}, func() {})
	return answer.Text, err
}

// seekApproval returns nil if the call may run.
func (c *Call) seekApproval(ctx context.Context, state callState) error {
	action := c.turn.decide(c.tool, c.Args, nil)
	for action == "" {
		info, err := c.envInfo(ctx)
		if errors.Is(err, env.ErrUnreachable) {
			err = c.waitForRunner(ctx, err, false)
		} else if err == nil {
			action = c.turn.decide(c.tool, c.Args, info)
		}
		if err != nil {
			return err
		}
	}
	if action == Deny {
		return errors.New("the call was not run: a rule denies it")
	} else if action == Allow && !state.Asked {
		return nil
	}
	s, err := c.loadStep(ctx, c.key+"-a", "approval")
	if err != nil {
		return err
	}
	answer, err := c.ask(ctx, s, Question{Approval: true, Args: c.Args}, func() { c.state.Asked, c.state.Args = true, c.Args })
	if err == nil && !answer.Approve {
		err = errors.New("the call was not run: the user denied it. " + cmp.Or(answer.Text, "No reason was given."))
	}
	return err
}
