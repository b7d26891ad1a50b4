package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/tools/internal/plain"
)

// target names a schedule.
type target struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// firing is the input of the task that follows one firing to its end and to the webhook.
type firing struct {
	target
	Number       int       `json:"number"`
	Due          time.Time `json:"due"`
	Conversation string    `json:"conversation"`
	Submission   string    `json:"submission,omitempty"`
	// Refusal says why there is no submission.
	Refusal string `json:"refusal,omitempty"`
}

// key is the firing's request id, and the id of its webhook.
func (f firing) key() string { return "schedule_" + f.ID + "_" + strconv.Itoa(f.Number) }

type (
	timerRun  = durable.Run[target, struct{}]
	followRun = durable.Run[firing, struct{}]

	tickPhase    struct{}
	awaitPhase   struct{}
	deliverPhase struct {
		Ended  time.Time `json:"ended"`
		Paused bool      `json:"paused,omitempty"`
	}
)

// secretKey is where the delivering phase finds the webhook's secret, which is never stored.
type secretKey struct{}

var timerTask = durable.NewTask(durable.Def[target, struct{}]{
	Name: "schedule.timer", Start: tickPhase{}, Phases: durable.Phases[target, struct{}]{"tick": tickPhase{}}, Transient: true,
})

var followTask = durable.NewTask(durable.Def[firing, struct{}]{
	Name: "schedule.firing", Start: awaitPhase{}, Phases: durable.Phases[firing, struct{}]{"await": awaitPhase{}, "deliver": deliverPhase{}},
	Cleanup: abandon, Retry: durable.RetryPolicy{Attempts: webhookAttempts, First: 5 * time.Second, Max: 6 * time.Hour}, Transient: true,
})

// get returns the schedule, and false if it was deleted.
func (t target) get(tx *durable.Tx) (record, bool) {
	rec, _ := docs.At(t.Name).Get(tx)
	return rec, rec.ID == t.ID
}

// prepare gives the schedule's settings to a conversation that a firing is about to create, and to
// its own, which may be left from an earlier schedule of that name with more rights or another folder.
func prepare(ctx context.Context, space *core.Space, name string) error {
	rec, err := docs.At(name).Read(ctx, space.Engine())
	if err != nil || rec.ID == "" || rec.Running || rec.Settings == nil && rec.Folder == "" && !rec.Unapplied {
		return err
	}
	conv := space.Conversation(rec.Conversation)
	info, err := conv.Info(ctx)
	if missing := errors.Is(err, core.ErrNotFound); !missing && (err != nil || !rec.Unapplied) {
		return err
	}
	settings := *cmp.Or(rec.Settings, &info.Settings)
	settings.Folder = cmp.Or(rec.Folder, settings.Folder)
	if err := conv.Configure(ctx, settings); err != nil || !rec.Unapplied {
		return err
	}
	return space.Engine().Update(ctx, func(tx *durable.Tx) error {
		if now, _ := docs.At(name).Get(tx); now.ID == rec.ID && now.Spec == rec.Spec {
			now.Unapplied = false
			docs.At(name).Set(tx, now)
		}
		return nil
	})
}

// Run fires, and sleeps until the next time, in one commit. So a crash can neither lose a firing
// nor repeat one.
func (tickPhase) Run(ctx context.Context, r *timerRun) durable.Next {
	space := core.SpaceFrom(ctx)
	refusal := prepare(ctx, space, r.Input.Name)
	if refusal != nil && !errors.Is(refusal, core.ErrInvalid) && !errors.Is(refusal, core.ErrBusy) {
		return r.Fail(refusal)
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		rec, ok := r.Input.get(tx)
		if !ok || rec.Timer != r.ID {
			return r.Done(struct{}{})
		}
		t, err := parseTiming(rec.Spec, rec.Anchor)
		if err != nil {
			return r.Fail(err)
		}
		now := tx.Now()
		if now.Before(rec.Next) { // the clock was set back
			return r.SleepUntil(rec.Next, tickPhase{})
		}
		if rec.Unapplied && !rec.Running && refusal == nil { // it changed since it was prepared
			return r.Goto(tickPhase{})
		}
		if rec.Skipped += t.missed(rec.Next, now); rec.Running {
			rec.Skipped++
		} else {
			rec.fire(tx, space, rec.Next, refusal)
		}
		next := r.Done(struct{}{})
		if rec.Next = t.next(now); rec.Next.IsZero() {
			rec.Status, rec.Timer = Finished, ""
		} else {
			next = r.SleepUntil(rec.Next, tickPhase{}).Note("the schedule " + rec.Name)
		}
		docs.At(rec.Name).Set(tx, rec)
		return next
	})
}

// fire submits the prompt, unless there is already a reason that it cannot be.
func (rec *record) fire(tx *durable.Tx, space *core.Space, due time.Time, refusal error) {
	rec.Firings++
	f := firing{target: target{rec.Name, rec.ID}, Number: rec.Firings, Due: due, Conversation: rec.Conversation}
	if refusal == nil {
		// The system prompt has no clock, so that it can be cached; this tells the model the time.
		text := fmt.Sprintf("[The schedule %s was due at %s. It is now %s.]\n\n%s", rec.Name, rec.local(due), rec.local(tx.Now()), rec.Prompt)
		conv := space.Conversation(rec.Conversation)
		if rec.Isolated { // it may have been erased, and is then made anew
			conv = conv.AsGuest()
		}
		var sub *core.Submission
		if sub, refusal = conv.Submit(tx, core.Input{Text: text, RequestID: f.key()}); refusal == nil {
			f.Submission = sub.ID
		}
	}
	if refusal != nil {
		f.Refusal = refusal.Error()
	}
	rec.Running, rec.Last = true, &Firing{Due: due, Submission: f.Submission, Status: core.Running}
	followTask.CreateWith(tx.In(""), f, durable.CreateOptions{Background: true})
}

// local writes a time as the schedule's zone shows it.
func (spec Spec) local(t time.Time) string {
	if zone, err := loadZone(spec.Zone); err == nil {
		t = t.In(zone)
	}
	return t.Format("Mon 2006-01-02 15:04 -07:00")
}

// outcome is how the firing's submission stands. Its text is read where it lies and never copied,
// so that erasing the conversation leaves none.
func (f firing) outcome(tx *durable.Tx, space *core.Space) core.SubmissionInfo {
	if f.Submission == "" {
		return core.SubmissionInfo{Status: core.Failed, Reason: f.Refusal}
	}
	info, err := space.Submission(f.Submission).Get(tx)
	if err != nil {
		return core.SubmissionInfo{Status: core.Cancelled, Reason: "the run's record was erased or pruned"}
	}
	return info
}

func (awaitPhase) Run(ctx context.Context, r *followRun) durable.Next {
	const reasonBytes = 500
	space := core.SpaceFrom(ctx)
	return r.Commit(func(tx *durable.Tx) durable.Next {
		rec, ok := r.Input.get(tx)
		if !ok {
			return r.Done(struct{}{})
		}
		info := r.Input.outcome(tx, space)
		if !info.Status.Ended() {
			return r.Await(space.Submission(info.ID).Notify(tx, r.ID), 0, awaitPhase{}).Note("a run of the schedule " + rec.Name)
		}
		rec.Running, rec.Last.Status, rec.Last.Reason = false, info.Status, plain.Shorten(info.Reason, reasonBytes)
		switch info.Status {
		case core.Done:
			rec.Failures = 0
		case core.Failed:
			if rec.Failures++; rec.Failures >= maxFailures && rec.Status == Active {
				rec.stop(tx, Paused, fmt.Sprintf("%d firings failed in a row: %s", rec.Failures, rec.Last.Reason))
			}
		}
		next := r.Done(struct{}{})
		switch {
		case rec.Webhook == "":
		case rec.Deliveries >= maxDeliveries:
			rec.Last.Delivery = fmt.Sprintf("failed: %d earlier deliveries are still being tried", rec.Deliveries)
		default:
			rec.Deliveries, rec.Last.Delivery = rec.Deliveries+1, "pending"
			next = r.Goto(deliverPhase{tx.Now().UTC(), rec.Status == Paused})
		}
		docs.At(rec.Name).Set(tx, rec)
		return next
	})
}

// abandon records that a firing's task was stopped, or has run out of attempts.
func abandon(_ context.Context, r *followRun) durable.Next {
	return r.Commit(func(tx *durable.Tx) durable.Next {
		if _, delivering := r.Phase().(deliverPhase); delivering {
			r.Input.endDelivery(tx, "failed: "+r.Cause().Reason)
		} else if rec, ok := r.Input.get(tx); ok {
			rec.Running, rec.Last.Status, rec.Last.Reason = false, core.Cancelled, "it is no longer followed: "+r.Cause().Reason
			docs.At(rec.Name).Set(tx, rec)
		}
		return r.End()
	})
}

func (f firing) endDelivery(tx *durable.Tx, state string) {
	if rec, ok := f.get(tx); ok {
		if rec.Deliveries--; rec.Firings == f.Number {
			rec.Last.Delivery = state
		}
		docs.At(rec.Name).Set(tx, rec)
	}
}
