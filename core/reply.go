package core

import (
	"context"
	"fmt"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/model"
)

// maxCorrections bounds how often the harness itself sends an answer back.
const maxCorrections = 2

// replied stores a reply together with what follows from it.
func (x *exchange) replied(ctx context.Context) durable.Next {
	reply, usage := x.reply, x.reply.Usage
	refusal := protect(func() error {
		return x.profile.eachHook(func(h *Hooks) error {
			if h.AfterRequest == nil {
				return nil
			}
			return h.AfterRequest(ctx, x.conv, reply)
		})
	})
	m := &reply.Message
	m.Role = model.Assistant
	var intents []callState
	var verdict verdict
	switch {
	case interrupted(ctx, refusal):
		return x.Fail(refusal)
	case refusal != nil:
	case len(m.Calls) > 0:
		intents = x.plan(m.Calls)
	default:
		if verdict = x.judge(ctx); interrupted(ctx, verdict.err) {
			return x.Fail(verdict.err)
		} else if verdict.again == "" {
			x.release.await(ctx)
		}
	}
	return x.Commit(func(tx *durable.Tx) durable.Next {
		x.bill(tx, usage)
		x.partial.discard(tx)
		tx.OnCommit(func() { x.space.lives.clear(x.rec.ID) })
		if refusal != nil {
			return x.giveUp(tx, fmt.Sprintf("a hook refused the reply: %v", refusal))
		}
		position := x.say(tx, KindAssistant, m)
		x.Failures, x.Shrunk, x.Overflowed = 0, false, false
		x.Gauge.Reported, x.Gauge.Estimated = int(usage.Input+usage.Output), x.estimate+m.Tokens()
		switch {
		case intents != nil:
			x.bind(tx, intents)
			tx.OnCommit(func() { x.active.calls, x.active.callsAt = m.Calls, position })
			return x.Goto(&callsPhase{runState: *x.runState, Reply: position, Calls: intents})
		case verdict.err != nil:
			return x.giveUp(tx, verdict.err.Error())
		case verdict.again != "":
			x.note(tx, verdict.again)
			return x.Goto(x.again())
		case x.steer(tx):
			return x.Goto(x.again())
		}
		x.conclude(tx, Done, "", position)
		return x.Done(struct{}{})
	})
}

// verdict says what is wrong with a reply that would end the run. Its zero value accepts it.
type verdict struct {
	again string // what to tell the model
	err   error  // why the run fails
}

func (x *exchange) judge(ctx context.Context) (v verdict) {
	answer := &x.reply.Message
	var problem string
	switch x.reply.Stop {
	case model.StopRefusal:
		return verdict{err: fmt.Errorf("the model refused to answer: %s", excerpt.Cut(answer.Text, 500))}
	case model.StopPause:
		return verdict{again: "Continue."}
	case model.StopLength:
		problem = "was cut off by the token limit"
	default:
		if x.Input.AnswerSchema != nil {
			if text, err := conform(x.Input.AnswerSchema, answer.Text); err != nil {
				problem = fmt.Sprintf("must be only JSON that follows the schema %s, but: %v", x.Input.AnswerSchema, err)
			} else {
				answer.Text = text
			}
		}
	}
	if problem != "" {
		if x.Corrections++; x.Corrections > maxCorrections {
			return verdict{err: fmt.Errorf("the model's answer %s", problem)}
		}
		return verdict{again: fmt.Sprintf("Your answer %s. Give the whole answer again, briefly.", problem)}
	}
	err := protect(func() error {
		return x.profile.eachHook(func(h *Hooks) (err error) {
			if h.BeforeEnd != nil && v.again == "" {
				v.again, err = h.BeforeEnd(ctx, x.conv, answer.Text)
			}
			return err
		})
	})
	if err != nil {
		return verdict{err: fmt.Errorf("a hook refused the answer: %w", err)}
	}
	return v
}

// plan marks the calls that can start with no further commit: those that no hook, person or earlier
// call has to come before.
func (x *exchange) plan(calls []model.Call) []callState {
	intents := make([]callState, len(calls))
	if x.profile.hasHook(func(h *Hooks) bool { return h.BeforeTool != nil }) {
		return intents
	}
	inLine := false
	for i, call := range calls[:min(len(calls), MaxCallsPerTurn)] {
		tool := x.profile.tool(call.Name)
		if tool == nil || call.Invalid != "" {
			continue
		}
		behind := inLine && tool.Sequential
		inLine = inLine || tool.Sequential
		if !behind && x.decide(tool, call.Args, x.active.env) == Allow {
			intents[i] = callState{Cleared: true, Started: true, Plain: tool.Replay == Reattach}
		}
	}
	return intents
}

// bind gives the calls that act in the environment their operation ids, as part of their intent.
func (x *exchange) bind(tx *durable.Tx, intents []callState) {
	for i := range intents {
		if intents[i].Plain && x.active.env != nil {
			intents[i].Op = x.newBinding(tx, x.active.env.Place)
		}
	}
}
