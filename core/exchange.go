package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
)

// exchange is one request and what came of it.
type exchange struct {
	*run
	model    model.Model
	estimate int
	release  *release
	reply    *model.Reply
	partial  partial
}

func (x *exchange) stream(ctx context.Context, req *model.Request) (err error) {
	if x.Recovered() {
		if err := x.Update(ctx, func(tx *durable.Tx) error {
			x.abandonPartial(tx, "")
			return nil
		}); err != nil {
			return err
		}
	}
	id := x.model.Info().ID
	ctx, end := x.space.observe(ctx, Span{Kind: SpanRequest, Conversation: x.rec.ID, Run: x.ID, Model: id})
	live := x.space.lives.begin(x.rec.ID, x.active.window.next-1, x.space.engine.NewID())
	defer x.partial.stop()
	x.reply, err = x.model.Stream(ctx, req, func(d model.Delta) {
		live.write(d)
		x.partial.keep(ctx, x.run, live)
	})
	if err != nil {
		end(SpanEnd{Failure: failureClass(err)})
		return err
	}
	if x.reply.Usage == (model.Usage{}) {
		// A server that reports nothing must not make the budget endless.
		x.reply.Usage = model.Usage{Input: int64(x.estimate), Output: int64(x.reply.Message.Tokens())}
	}
	end(SpanEnd{Spend: requestSpend(x.model, x.reply.Usage), Stop: x.reply.Stop})
	x.space.log.Debug("model replied", "run", x.ID, "model", id, "input", x.reply.Usage.Input, "output", x.reply.Usage.Output)
	return nil
}

// bill charges the request, and one more if a crash may have cut an earlier try short.
func (x *exchange) bill(tx *durable.Tx, usage model.Usage) {
	spend := requestSpend(x.model, usage)
	if x.Recovered() {
		spend.Turns++
	}
	x.charge(tx, x.model.Info().ID, spend)
	x.release.collect(x.run)
}

// failed decides what follows a request that got no reply.
func (x *exchange) failed(ctx context.Context, err error) durable.Next {
	if interrupted(ctx, err) {
		return x.Fail(err)
	}
	failure := &model.Error{Kind: model.Fatal}
	errors.As(err, &failure)
	agent := &x.space.cfg.Agent
	x.space.log.Warn("model request failed", "run", x.ID, "kind", failure.Kind, "status", failure.Status)
	return x.Commit(func(tx *durable.Tx) durable.Next {
		x.bill(tx, failure.Usage)
		x.abandonPartial(tx, x.space.lives.text(x.rec.ID))
		tx.OnCommit(func() { x.space.lives.clear(x.rec.ID) })
		x.Failures++
		switch {
		case failure.Kind == model.Overflow:
			return x.overflowed(tx, x.model, failure)
		case agent.Fallback != "" && !x.Fallback &&
			(failure.Kind == model.Fatal || x.Failures >= min(failuresBeforeFallback, agent.Retry.Attempts)):
			x.Fallback, x.Failures, x.Gauge = true, 0, gauge{}
			return x.Goto(x.again())
		case failure.Kind == model.Fatal:
			return x.giveUp(tx, err.Error())
		case x.Failures >= agent.Retry.Attempts:
			return x.giveUp(tx, fmt.Sprintf("%v (after %d attempts)", err, x.Failures))
		}
		pause := agent.Retry.First << min(x.Failures-1, 20)
		pause = max(min(pause, agent.Retry.Max), min(failure.RetryAfter, longestRetryAfter))
		if pause > keepWhileWaiting {
			tx.OnCommit(func() { x.space.deactivate(x.rec.ID) })
		}
		return x.Sleep(pause, x.again()).Note(fmt.Sprintf("retrying in %v: %v", pause, err))
	})
}

// giveUp fails the run in a commit that also holds what it has spent.
func (r *run) giveUp(tx *durable.Tx, reason string) durable.Next {
	r.conclude(tx, Failed, reason, 0)
	return r.Done(struct{}{})
}
