package core

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/model"
)

// turn is a calls phase at work.
type turn struct {
	*run
	phase *callsPhase
	calls []model.Call
	// resultBytes bounds the text of one result.
	resultBytes int

	// mu guards the phase, which the calls' goroutines change and store. It is taken inside
	// transactions, never around them.
	mu sync.Mutex
	// spoiled, once set, keeps the phase from being stored again. It belongs to transactions.
	spoiled error

	// These belong to the phase's own goroutine.
	running  []bool
	inFlight int
	outcomes chan outcome
}

type outcome struct {
	index  int
	result Result
	wait   *wait // if the call parked
	err    error // if the engine stopped it
}

func (p *callsPhase) Run(ctx context.Context, handle *runHandle) durable.Next {
	t := &turn{run: newRun(ctx, handle, &p.runState), phase: p, running: make([]bool, len(p.Calls))}
	t.outcomes = make(chan outcome, len(p.Calls))
	if err := t.load(ctx); err != nil {
		return t.Fail(err)
	}
	ctx, cancel := t.withinBudget(env.WithFolder(ctx, t.rec.Settings.Folder))
	defer t.join(cancel)
	for {
		if err := t.launch(ctx); err != nil {
			return t.Fail(err)
		}
		ended, err := t.collect(ctx)
		if err != nil {
			return t.Fail(err)
		}
		if t.inFlight == 0 && !t.hasMoreToStart(ended) {
			return t.Commit(func(tx *durable.Tx) durable.Next {
				if t.spoiled != nil {
					return t.Fail(t.spoiled)
				}
				t.store(tx, ended)
				return t.leave(tx)
			})
		}
		if len(ended) > 0 {
			if err := t.save(ctx, func(tx *durable.Tx) { t.store(tx, ended) }); err != nil {
				return t.Fail(err)
			}
		}
	}
}

// join waits for the calls' goroutines, so that none outlives its phase.
func (t *turn) join(cancel func()) {
	for cancel(); t.inFlight > 0; t.inFlight-- {
		<-t.outcomes
	}
}

func (t *turn) load(ctx context.Context) error {
	p := t.phase
	err := t.View(ctx, func(tx *durable.Tx) (err error) {
		if t.rec, err = t.conv.read(tx); err != nil {
			return err
		}
		if t.calls = t.active.calls; t.active.callsAt != p.Reply {
			m := t.rec.entry(tx, p.Reply).Message
			if m == nil || len(m.Calls) != len(p.Calls) {
				return missingEntry(p.Reply)
			}
			t.calls = m.Calls
		}
		return nil
	})
	if err != nil {
		return err
	}
	if p.Parked != 0 {
		t.began, p.Parked = fromMillis(p.Parked), 0
	}
	// A token is about four bytes, so as many bytes as tokens make a quarter of the window.
	t.resultBytes = 128 << 10
	if m, err := t.model(); err == nil {
		t.resultBytes = min(t.Gauge.window(m), MaxMessageBytes/4)
	}
	t.profile, err = t.space.profile(env.WithFolder(ctx, t.rec.Settings.Folder), t.conv, &t.rec.Settings)
	return err
}

// save changes the phase and stores it, in one commit with whatever else change does.
func (t *turn) save(ctx context.Context, change func(tx *durable.Tx)) error {
	return t.Update(ctx, func(tx *durable.Tx) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.spoiled != nil {
			return t.spoiled
		}
		change(tx)
		// A change that went on from a failed read has left the phase in memory wrong.
		if err := tx.Err(); errors.Is(err, durable.ErrStorage) || errors.Is(err, durable.ErrBlocked) {
			t.spoiled = err
		} else if errors.Is(err, context.Canceled) {
			t.spoiled = errors.Join(durable.ErrStorage, err)
		}
		t.Save(tx, t.phase)
		return nil
	})
}

// launch starts every call that can go on.
func (t *turn) launch(ctx context.Context) error {
	if err := t.unpark(ctx); err != nil {
		return err
	}
	t.mu.Lock()
	ready := t.startable(nil)
	alone := len(ready) == 1 && len(t.calls) == 1
	t.mu.Unlock()
	for _, i := range ready {
		t.running[i] = true
		t.inFlight++
		if alone {
			t.outcomes <- t.runCall(ctx, i)
		} else {
			go func() { t.outcomes <- t.runCall(ctx, i) }()
		}
	}
	return nil
}

// startable lists the calls that nothing holds back, once the given outcomes are taken into account.
func (t *turn) startable(ended []outcome) (ready []int) {
	inLine := false
	for i := range t.phase.Calls {
		call := &t.phase.Calls[i]
		done, parked := call.Done, call.Wait != nil
		if j := slices.IndexFunc(ended, func(o outcome) bool { return o.index == i }); j >= 0 {
			done, parked = ended[j].wait == nil, ended[j].wait != nil
		}
		if done {
			continue
		}
		tool := t.profile.tool(t.calls[i].Name)
		sequential := tool != nil && tool.Sequential
		if !t.running[i] && !parked && (!sequential || !inLine) {
			ready = append(ready, i)
		}
		inLine = inLine || sequential
	}
	return ready
}

func (t *turn) hasMoreToStart(ended []outcome) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.startable(ended)) > 0
}

// collect waits until a call ends or parks, or a parked one may be due, and takes what has come.
func (t *turn) collect(ctx context.Context) (ended []outcome, err error) {
	if t.inFlight == 0 {
		return nil, nil
	}
	var due <-chan time.Time
	var signalled <-chan struct{}
	t.mu.Lock()
	if waits := t.waits(); len(waits) > 0 {
		signalled = t.Signalled()
		if until := earliest(waits); !until.IsZero() {
			timer := time.NewTimer(until.Sub(t.space.engine.Now()))
			defer timer.Stop()
			due = timer.C
		}
	}
	t.mu.Unlock()
	select {
	case o := <-t.outcomes:
		ended = append(ended, o)
	case <-due:
	case <-signalled:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	for len(t.outcomes) > 0 {
		ended = append(ended, <-t.outcomes)
	}
	for _, o := range ended {
		t.running[o.index] = false
		t.inFlight--
		err = errors.Join(err, o.err)
	}
	return ended, err
}

func heldKey(index int) string { return strconv.Itoa(index) }

// store records outcomes. A result joins the history when all earlier calls have theirs.
func (t *turn) store(tx *durable.Tx, ended []outcome) {
	p := t.phase
	fresh := map[int]Result{}
	for _, o := range ended {
		call := &p.Calls[o.index]
		if o.wait != nil {
			call.Wait, call.Started = o.wait, false
			continue
		}
		*call = callState{Done: true, Stepped: call.Stepped}
		fresh[o.index] = o.result
		if o.result.Handoff != "" {
			p.Handoff = o.result.Handoff
		}
	}
	for ; p.Logged < len(p.Calls) && p.Calls[p.Logged].Done; p.Logged++ {
		result, ok := fresh[p.Logged]
		if delete(fresh, p.Logged); !ok {
			result = heldResult(tx, p.Logged)
		}
		t.say(tx, KindTool, result.message(t.calls[p.Logged]))
	}
	for index, result := range fresh {
		raw, _ := json.Marshal(result) // bounded made it valid
		heldDocs.At(heldKey(index)).Set(tx, raw)
		p.Held = true
	}
}

// leave ends the phase: on to the next request, or parked, holding nothing.
func (t *turn) leave(tx *durable.Tx) durable.Next {
	p := t.phase
	t.clockOut(tx.Now())
	if p.Logged < len(p.Calls) {
		return t.park(tx)
	}
	if p.Held || slices.ContainsFunc(p.Calls, func(c callState) bool { return c.Stepped }) {
		dropTurn(tx, t.rec)
	}
	internals.ForgetSignals(tx)
	t.markWorkspaceUsed(tx)
	if p.Handoff != "" {
		appendBoundary(tx, t.record(tx), KindReset, Boundary{Summary: p.Handoff})
	}
	t.steer(tx)
	tx.OnCommit(func() { t.space.lives.clear(t.rec.ID) })
	return t.Goto(t.again())
}
