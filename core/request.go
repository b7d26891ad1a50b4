package core

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/model"
)

const (
	// failuresBeforeFallback is how often the first model is tried where there is a second.
	failuresBeforeFallback = 3
	longestRetryAfter      = 24 * time.Hour
	// keepWhileWaiting is the longest wait through which a run keeps its context in memory.
	keepWhileWaiting = 5 * time.Second
)

// requestPhase asks the model for one reply.
type requestPhase struct{ runState }

func (p *requestPhase) Run(ctx context.Context, handle *runHandle) durable.Next {
	r := newRun(ctx, handle, &p.runState)
	if err := r.load(ctx); err != nil {
		return r.Fail(err)
	}
	ctx = env.WithFolder(ctx, r.rec.Settings.Folder)
	m, err := r.model()
	if err != nil {
		return r.Fail(err)
	}
	if next, ok := r.mend(); ok {
		return next
	}
	req, err := r.buildRequest(ctx)
	if err != nil {
		return r.Fail(err)
	}
	estimate := r.estimate(req)
	if next, ok := r.makeRoom(ctx, m, estimate); ok {
		return next
	}
	messages := req.History.Len()
	if err := r.profile.eachHook(func(h *Hooks) error {
		if h.BeforeRequest == nil {
			return nil
		}
		return h.BeforeRequest(ctx, r.conv, req)
	}); err != nil {
		return r.Fail(fmt.Errorf("a hook refused the request: %w", err))
	}
	if w := &r.active.window; w.history.Len() != messages {
		*w = window{} // the hook changed the context itself, which must not outlast this request
	}
	release := r.startRelease(ctx)
	x := &exchange{run: r, model: m, estimate: estimate, release: release}
	streaming, cancel := r.withinBudget(ctx)
	defer cancel()
	if err := x.stream(streaming, req); err != nil {
		return x.failed(ctx, cmp.Or(context.Cause(streaming), err))
	}
	return x.replied(ctx)
}

// load reads the conversation, checks the budgets and brings the context up to date.
func (r *run) load(ctx context.Context) error {
	var last int64
	w := &r.active.window
	err := r.View(ctx, func(tx *durable.Tx) (err error) {
		if r.rec, err = r.conv.read(tx); err != nil {
			return err
		}
		if last = internals.LogEnd(tx); w.stale(r.rec) {
			b, kind := r.rec.boundary(tx, r.rec.Boundary)
			w.restart(r.rec.Boundary, b, kind)
		}
		return cmp.Or(r.budget().usedUp("run's", r.total()), r.space.checkShared(tx, r.Pool))
	})
	if err == nil {
		err = w.catchUp(ctx, r.space, r.rec, last)
	}
	if err != nil {
		*w = window{}
		return err
	}
	if r.Gauge == (gauge{}) && !r.Fallback {
		r.Gauge = r.rec.Gauge
	}
	return nil
}

// mend stores whatever must come before the request: steering messages, or a user's turn where the
// context does not end in one.
func (r *run) mend() (durable.Next, bool) {
	w := &r.active.window
	needsTurn := w.endsInReply || w.history.Len() == 0
	if !needsTurn && !hasSteering(r.rec) {
		return durable.Next{}, false
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		if !r.steer(tx) && needsTurn {
			r.note(tx, "Continue.")
		}
		r.abandonPartial(tx, "")
		return r.Goto(r.again())
	}), true
}

func (r *run) again() runPhase { return &requestPhase{*r.runState} }

func (r *run) buildRequest(ctx context.Context) (req *model.Request, err error) {
	settings := &r.rec.Settings
	if r.profile, err = r.space.profile(ctx, r.conv, settings); err != nil {
		return nil, err
	}
	if down := r.space.probeEnv(ctx, r.active, r.profile); down {
		ctx = context.WithValue(ctx, envDownKey{}, true)
	}
	req = &model.Request{
		Tools: r.profile.specs(r.active.env), History: r.active.window.history, CacheKey: r.rec.ID,
		Thinking: cmp.Or(settings.Thinking, r.space.cfg.Agent.Thinking), AnswerSchema: r.Input.AnswerSchema,
	}
	req.Instructions, err = r.profile.instructions(ctx, r.conv, r.active, r.rec)
	return req, err
}

// estimate is the size of a request in tokens.
func (r *run) estimate(req *model.Request) int {
	size := len(req.Instructions)
	for _, t := range req.Tools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	return size/4 + r.active.window.tokens
}
