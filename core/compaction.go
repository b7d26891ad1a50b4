package core

import (
	"context"
	"errors"
	"fmt"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/model"
)

// Shares of the context window, in percent.
const (
	compactAt = 75 // a compaction starts in the background
	waitAt    = 92 // the run waits for it
)

type compaction struct {
	Conversation string `json:"conversation"`
	Model        string `json:"model,omitempty"`
	// Window is how many tokens the model is believed to take.
	Window int      `json:"window"`
	Pool   *poolRef `json:"pool,omitempty"`
	// Waited is true if no request is under way, so that even the latest messages can be summarised.
	Waited bool `json:"waited,omitempty"`
	// Focus is what a person wants the summary to keep.
	Focus string `json:"focus,omitempty"`
}

type compactPhase struct{}

var compactTask = durable.NewTask(durable.Def[compaction, struct{}]{
	Name: "core.compact", Start: compactPhase{}, Phases: durable.Phases[compaction, struct{}]{"summarise": compactPhase{}},
	Retry: durable.RetryPolicy{Attempts: 4},
})

func compacting(tx *durable.Tx, rec *conversationRecord) bool {
	task, ok := tx.Task(rec.Compaction)
	return ok && !task.Status.Ended()
}

func startCompaction(tx *durable.Tx, rec *conversationRecord, c compaction) {
	c.Conversation = rec.Name
	rec.Compaction = compactTask.CreateWith(tx.In(rec.ID), c, durable.CreateOptions{Background: true}).ID
}

func (r *run) startCompaction(tx *durable.Tx, rec *conversationRecord, window int, waited bool) {
	c := compaction{Model: rec.Settings.Model, Window: window, Pool: r.sharePool(tx), Waited: waited}
	if r.Fallback {
		c.Model = r.space.cfg.Agent.Fallback
	}
	startCompaction(tx, rec, c)
	r.Compacted, r.Shrunk = rec.Boundary+1, true
}

func (r *run) awaitCompaction(rec *conversationRecord) durable.Next {
	return r.Commit(func(tx *durable.Tx) durable.Next {
		internals.Resume(tx, rec.Compaction)
		return r.Await(durable.Ref[struct{}]{ID: rec.Compaction}.Ended(), 0, r.again()).Note(noteCompaction)
	})
}

// makeRoom starts a compaction before the window fills, and waits for it only when it nearly has.
// A run starts none after one that failed, and at most one between two replies.
func (r *run) makeRoom(ctx context.Context, m model.Model, estimate int) (durable.Next, bool) {
	window, tokens := r.Gauge.window(m), r.Gauge.scale(estimate)
	if r.space.cfg.Agent.NoCompaction || !r.Overflowed && tokens < window/100*compactAt {
		return durable.Next{}, false
	}
	var last durable.TaskInfo
	if err := r.View(ctx, func(tx *durable.Tx) error {
		last, _ = tx.Task(r.rec.Compaction)
		return nil
	}); err != nil {
		return r.Fail(err), true
	}
	busy, full := last.ID != "" && !last.Status.Ended(), tokens >= window/100*waitAt
	untried := r.Compacted != r.rec.Boundary+1
	// Where instructions and tools fill the window, shrinking the messages does not help.
	worthIt := r.Gauge.scale(r.active.window.tokens) > window/4
	switch {
	case r.Overflowed && !untried && last.Status != durable.Done:
		return r.Fail(fmt.Errorf("the context is too large for the model, and compacting it failed: %s", last.Reason)), true
	case busy && full:
		return r.awaitCompaction(r.rec), true
	case busy || r.Shrunk || !untried || !worthIt:
		return durable.Next{}, false
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		rec := r.record(tx)
		if rec.Boundary != r.rec.Boundary || compacting(tx, rec) {
			return r.Goto(r.again())
		}
		if r.startCompaction(tx, rec, window, full); full {
			return r.awaitCompaction(rec)
		}
		return r.Goto(r.again())
	}), true
}

// overflowed allows one compaction and one more try, never a loop.
func (x *exchange) overflowed(tx *durable.Tx, m model.Model, failure *model.Error) durable.Next {
	const smallestWindow = 4096
	if failure.Window > 0 {
		x.Gauge.Window = failure.Window
	}
	if x.Overflowed || x.space.cfg.Agent.NoCompaction {
		return x.giveUp(tx, "the context is too large for the model: "+failure.Message)
	}
	window := x.Gauge.window(m)
	if refused := x.Gauge.scale(x.estimate); refused < window {
		// Our idea of the window or of the count is wrong, so go by what is known to have fitted.
		window = min(refused, max(x.Gauge.Reported, smallestWindow))
	} else if failure.Window == 0 && x.Gauge.Reported < window/2 {
		window = min(window, max(x.Gauge.Reported, smallestWindow))
	}
	rec := x.record(tx)
	if compacting(tx, rec) {
		tx.Abort(rec.Compaction, "a larger compaction is needed")
	}
	x.Overflowed, x.Failures = true, 0
	x.startCompaction(tx, rec, window, true)
	return x.awaitCompaction(rec)
}

// Compact replaces the older part of the context with a summary, and returns when that is stored.
// Focus may say what to keep. The history stays readable, and a run goes on meanwhile.
func (c *Conversation) Compact(ctx context.Context, focus string) error {
	const maxFocus = 4096
	if len(focus) > maxFocus {
		return fmt.Errorf("%w: the focus may have at most %d bytes", ErrLimit, maxFocus)
	}
	var task durable.Ref[struct{}]
	err := c.space.engine.Update(ctx, func(tx *durable.Tx) error {
		rec, err := c.edit(tx)
		if err != nil {
			return err
		}
		m, err := c.space.Model(rec.Settings.Model)
		if err == nil && !compacting(tx, rec) {
			startCompaction(tx, rec, compaction{Model: rec.Settings.Model, Window: rec.Gauge.window(m), Focus: focus})
		}
		task.ID = rec.Compaction
		internals.Resume(tx, task.ID)
		return err
	})
	if err == nil {
		_, err = task.Wait(ctx, c.space.engine)
	}
	return err
}

func (compactPhase) Run(ctx context.Context, r *durable.Run[compaction, struct{}]) durable.Next {
	s, in := SpaceFrom(ctx), r.Input
	var rec *conversationRecord
	var previous Boundary
	var last int64
	err := r.View(ctx, func(tx *durable.Tx) (err error) {
		if rec, err = s.Conversation(in.Conversation).read(tx); err != nil {
			return err
		}
		previous, _ = rec.boundary(tx, rec.Boundary)
		last = internals.LogEnd(tx)
		return s.checkShared(tx, in.Pool)
	})
	if err != nil {
		return r.Fail(err)
	}
	m, err := s.Model(in.Model)
	if err != nil {
		return r.Fail(err)
	}
	req, from, err := s.summaryRequest(ctx, rec, in, previous, last)
	if err != nil {
		return r.Fail(err)
	} else if req == nil {
		return r.Done(struct{}{})
	}
	began := s.engine.Now()
	spanCtx, end := s.observe(ctx, Span{Kind: SpanRequest, Conversation: rec.ID, Run: r.ID, Model: m.Info().ID})
	reply, err := m.Stream(spanCtx, req, nil)
	failure := &model.Error{Kind: model.Fatal}
	errors.As(err, &failure)
	spend := requestSpend(m, failure.Usage)
	if err == nil {
		if spend = requestSpend(m, reply.Usage); reply.Message.Text == "" || reply.Stop == model.StopRefusal {
			err = errors.New("the model gave no summary")
		}
	}
	end(SpanEnd{Spend: spend, Failure: failureClass(err)})
	spend.Seconds = max(s.engine.Now().Sub(began).Seconds(), 0)
	return r.Commit(func(tx *durable.Tx) durable.Next {
		chargeShared(tx, in.Pool, spend)
		current := conversationDoc(rec.Name).Edit(tx)
		current.Spend = addSpend(current.Spend, m.Info().ID, spend)
		switch {
		case failure.Kind == model.Retry:
			return r.RetryAfter(err, min(failure.RetryAfter, longestRetryAfter))
		case err != nil:
			return r.Fail(err)
		case current.Boundary == rec.Boundary: // or a reset has made the summary pointless
			appendBoundary(tx, current, KindCompaction, Boundary{Summary: excerpt.Ends(reply.Message.Text, in.Window), From: from})
		}
		return r.Done(struct{}{})
	})
}
