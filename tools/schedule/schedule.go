// Package schedule sends a prompt to a conversation once, at an interval, or by a cron expression.
// A schedule is a durable task, which holds nothing while it sleeps.
package schedule

import (
	"context"
	"fmt"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/tools/internal/tally"
)

// The limits on schedules.
const (
	maxSchedules   = 1000
	maxNameBytes   = 64
	maxPromptBytes = 32 << 10
	// minInterval is the shortest interval that a user can set, and minAgentInterval the agent.
	minInterval      = time.Second
	minAgentInterval = time.Minute
	// maxFailures is how many firings may fail in a row before the schedule is paused.
	maxFailures = 3
)

// Options configure the extension.
type Options struct {
	// WebhookSecret signs webhooks: "whsec_" and 24 to 64 random bytes in base64. It is never stored.
	WebhookSecret string
	// Zone is the IANA time zone of schedules that name none. The default is UTC.
	Zone string
}

// Spec says what to send and when. It has exactly one of At, Every and Cron.
type Spec struct {
	// Name is up to 64 letters, digits, '.', '-' and '_'.
	Name   string `json:"name"`
	Prompt string `json:"prompt"`
	// At is a time in RFC 3339, a local one such as "2027-03-01T09:00", or a delay such as "+20m".
	At string `json:"at,omitempty"`
	// Every is a duration such as "90m", "24h" or "7d".
	Every string `json:"every,omitempty"`
	// Cron has five fields, or is one of @hourly, @daily, @weekly, @monthly and @yearly.
	Cron string `json:"cron,omitempty"`
	Zone string `json:"zone,omitempty"`
	// Conversation gets the prompt. The default is "schedule-NAME".
	Conversation string `json:"conversation,omitempty"`
	// Folder is the [core.Settings.Folder] of that conversation, if it is the schedule's own or a firing creates it.
	Folder string `json:"folder,omitempty"`
	// Webhook is a URL that gets the outcome of each firing.
	Webhook string `json:"webhook,omitempty"`
}

// Status is whether a schedule will fire.
type Status string

// The statuses.
const (
	Active   Status = "active"
	Paused   Status = "paused"
	Finished Status = "finished" // its last time has passed
)

// Schedule is a [Spec] and what has come of it.
type Schedule struct {
	Spec
	// Origin is "user" or "agent": whoever last saved it.
	Origin string `json:"origin"`
	// Isolated says that an isolated conversation saved it. It goes to that one, and keeps it isolated.
	Isolated bool   `json:"isolated,omitempty"`
	Status   Status `json:"status"`
	// Reason says why it is paused.
	Reason string    `json:"reason,omitempty"`
	Next   time.Time `json:"next,omitzero"`
	// Skipped counts the times that passed without a firing, and Failures the latest failures in a row.
	Firings  int `json:"firings"`
	Skipped  int `json:"skipped"`
	Failures int `json:"failures"`
	// Running is true until the run of the last firing has ended.
	Running bool      `json:"running,omitempty"`
	Last    *Firing   `json:"last,omitempty"`
	Created time.Time `json:"created"`
}

// Firing is one sending of the prompt.
type Firing struct {
	Due        time.Time `json:"due"`
	Submission string    `json:"submission,omitempty"`
	// Status is [core.Running] until the submission has ended.
	Status core.Status `json:"status"`
	Reason string      `json:"reason,omitempty"`
	// Delivery is "pending", "delivered", or "failed: " and why. It is empty without a webhook.
	Delivery string `json:"delivery,omitempty"`
}

// List is what the endpoint "list" returns.
type List struct {
	Schedules []Schedule `json:"schedules"`
}

// Named is the input of the endpoints that act on one schedule.
type Named struct {
	Name string `json:"name"`
}

type record struct {
	Schedule
	// ID tells it from an earlier schedule of the same name.
	ID string `json:"id"`
	// Anchor is what an interval or a delay counts from.
	Anchor time.Time `json:"anchor"`
	// Timer is the task that sleeps until Next.
	Timer durable.ID `json:"timer,omitempty"`
	// Settings are those of the conversation whose agent saved it, so that its runs get no more rights.
	Settings *core.Settings `json:"settings,omitempty"`
	// Unapplied is true until the schedule's own conversation has the settings and folder that were last saved.
	Unapplied bool `json:"unapplied,omitempty"`
	// Deliveries counts the webhooks that are being tried.
	Deliveries int `json:"deliveries,omitempty"`
}

var docs = durable.NewDocument[record]("schedule.schedule", 1).Shared()

var saved = tally.Tally{
	Doc: durable.NewDocument[int64]("schedule.tally", 1).Shared(), Limit: maxSchedules,
	Count: func(tx *durable.Tx) int { return len(docs.List(tx, durable.Page{Limit: maxSchedules})) },
}

const (
	byUser  = "user"
	byAgent = "agent"
)

type scheduler struct{ Options }

// Extension is the tools "schedule", which asks for approval, and "schedule_list", and the
// endpoints "list", "get", "save", "pause", "resume", "run" and "delete".
func Extension(opts Options) core.Extension {
	s := &scheduler{opts}
	x := core.Extension{
		Name: "schedule", Tools: s.tools(), Tasks: []durable.Definition{timerTask, followTask.WithValue(secretKey{}, opts.WebhookSecret)},
		Endpoints: map[string]core.Endpoint{
			"list": core.NewEndpoint(list).Reads(), "get": core.NewEndpoint(get).Reads(),
			"save": core.NewEndpoint(func(ctx context.Context, space *core.Space, spec Spec) (Schedule, error) {
				return update(ctx, space, func(tx *durable.Tx) (Schedule, error) {
					return s.save(tx, space, spec, byUser, nil)
				})
			}),
			"delete": core.NewEndpoint(func(ctx context.Context, space *core.Space, in Named) (struct{}, error) {
				return struct{}{}, space.Engine().Update(ctx, func(tx *durable.Tx) error {
					_, err := act(tx, space, "delete", in.Name)
					return err
				})
			}),
		},
	}
	for _, action := range []string{"pause", "resume", "run"} {
		x.Endpoints[action] = core.NewEndpoint(func(ctx context.Context, space *core.Space, in Named) (Schedule, error) {
			if action == "run" {
				if err := prepare(ctx, space, in.Name); err != nil {
					return Schedule{}, err
				}
			}
			return update(ctx, space, func(tx *durable.Tx) (Schedule, error) { return act(tx, space, action, in.Name) })
		})
	}
	return x
}

func update(ctx context.Context, space *core.Space, fn func(*durable.Tx) (Schedule, error)) (out Schedule, err error) {
	err = space.Engine().Update(ctx, func(tx *durable.Tx) (err error) {
		out, err = fn(tx)
		return err
	})
	return out, err
}

func notFound(name string) error { return fmt.Errorf("schedule %.80q %w", name, core.ErrNotFound) }

// describe does not call a schedule active once someone has aborted its task.
func (rec *record) describe(tx *durable.Tx) Schedule {
	out := rec.Schedule
	if out.Status == Active && !alive(tx, rec.Timer) {
		out.Status, out.Reason, out.Next = Paused, "its task was stopped", time.Time{}
	}
	return out
}

func alive(tx *durable.Tx, id durable.ID) bool {
	task, ok := tx.Task(id)
	return ok && task.Ending == "" && !task.Status.Ended()
}

func list(ctx context.Context, space *core.Space, _ struct{}) (List, error) {
	out := List{Schedules: []Schedule{}}
	err := space.Engine().View(ctx, func(tx *durable.Tx) error {
		for _, item := range docs.List(tx, durable.Page{}) {
			out.Schedules = append(out.Schedules, item.Value.describe(tx))
		}
		return nil
	})
	return out, err
}

func get(ctx context.Context, space *core.Space, in Named) (out Schedule, err error) {
	err = space.Engine().View(ctx, func(tx *durable.Tx) error {
		rec, ok := docs.At(in.Name).Get(tx)
		if !ok {
			return notFound(in.Name)
		}
		out = rec.describe(tx)
		return nil
	})
	return out, err
}
