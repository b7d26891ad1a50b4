package schedule

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
)

// check fills in a spec's defaults and returns its timing.
func (s *scheduler) check(spec *Spec, origin string, now time.Time) (timing, error) {
	spec.Zone, spec.Conversation = cmp.Or(spec.Zone, s.Zone, "UTC"), cmp.Or(spec.Conversation, spec.ownConversation())
	badName := func(name string) bool {
		return len(name) > core.MaxNameBytes || strings.ContainsFunc(name, unicode.IsControl)
	}
	switch {
	case spec.Name == "" || len(spec.Name) > maxNameBytes || strings.ContainsFunc(spec.Name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(".-_", r)
	}):
		return timing{}, invalid("a schedule's name is 1 to %d bytes of letters, digits, '.', '-' and '_', not %.80q", maxNameBytes, spec.Name)
	case strings.TrimSpace(spec.Prompt) == "":
		return timing{}, invalid("the schedule has no prompt")
	case len(spec.Prompt) > maxPromptBytes:
		return timing{}, fmt.Errorf("%w: a schedule's prompt may have %d KiB", core.ErrLimit, maxPromptBytes>>10)
	case badName(spec.Conversation) || badName(spec.Folder):
		return timing{}, invalid("the name of a conversation or folder has at most %d bytes, and no control characters", core.MaxNameBytes)
	}
	t, err := parseTiming(*spec, now)
	if err == nil && origin == byAgent && t.every > 0 && t.every < minAgentInterval {
		err = invalid("the interval must be at least %v", minAgentInterval)
	}
	if err == nil && spec.Webhook != "" {
		err = s.checkWebhook(spec.Webhook)
	}
	return t, err
}

func (spec Spec) ownConversation() string { return "schedule-" + spec.Name }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", core.ErrInvalid, fmt.Sprintf(format, args...))
}

// save creates or replaces a schedule, for the user or for the agent of the conversation by. If it
// fails, it has changed nothing.
func (s *scheduler) save(tx *durable.Tx, space *core.Space, spec Spec, origin string, by *core.ConversationInfo) (Schedule, error) {
	now := tx.Now().UTC().Truncate(time.Millisecond)
	t, err := s.check(&spec, origin, now)
	if err != nil {
		return Schedule{}, err
	}
	rec, exists := docs.At(spec.Name).Get(tx)
	retimed := !exists || spec.At != rec.At || spec.Every != rec.Every || spec.Cron != rec.Cron || spec.Zone != rec.Zone ||
		rec.Status == Finished && strings.HasPrefix(spec.At, "+")
	switch {
	case !retimed && spec == rec.Spec:
		return rec.describe(tx), nil
	case retimed && t.next(now).IsZero():
		return Schedule{}, invalid("the schedule would never fire; it is now %s", now.In(t.zone).Format(time.RFC3339))
	case !exists && !saved.Add(tx):
		return Schedule{}, fmt.Errorf("%w: a space may have %d schedules; delete some", core.ErrLimit, maxSchedules)
	case !exists:
		rec.ID, rec.Created = space.Engine().NewID(), now
	}
	rec.Unapplied = spec.Conversation == spec.ownConversation() && (rec.Unapplied || origin == byAgent || spec.Folder != rec.Folder)
	if rec.Spec, rec.Origin, rec.Isolated = spec, origin, false; origin == byAgent {
		rec.Settings, rec.Isolated = &by.Settings, by.Isolated
	}
	if retimed {
		if rec.Anchor = now; rec.Status != Paused {
			rec.start(tx, t.next(now))
		}
	}
	docs.At(spec.Name).Set(tx, rec)
	return rec.describe(tx), nil
}

func (rec *record) start(tx *durable.Tx, at time.Time) {
	rec.stop(tx, Active, "")
	rec.Next, rec.Failures = at, 0
	rec.Timer = timerTask.CreateWith(tx.In(""), target{rec.Name, rec.ID}, durable.CreateOptions{Background: true, At: at}).ID
}

func (rec *record) stop(tx *durable.Tx, status Status, reason string) {
	if alive(tx, rec.Timer) {
		tx.Abort(rec.Timer, "the schedule was changed")
	}
	rec.Status, rec.Reason, rec.Next, rec.Timer = status, reason, time.Time{}, ""
}

// act pauses, resumes, runs or deletes a schedule. If it fails, it has changed nothing.
func act(tx *durable.Tx, space *core.Space, action, name string) (Schedule, error) {
	rec, ok := docs.At(name).Get(tx)
	if !ok {
		return Schedule{}, notFound(name)
	}
	switch status := rec.describe(tx).Status; {
	case action == "delete":
		rec.stop(tx, Finished, "")
		docs.At(name).Delete(tx)
		return rec.Schedule, nil
	case action == "run" && rec.Running:
		return Schedule{}, fmt.Errorf("%w: the last firing of %s has not ended", core.ErrConflict, name)
	case action == "run":
		rec.fire(tx, space, tx.Now().UTC(), nil)
	case status == Finished:
		return Schedule{}, fmt.Errorf("%w: the schedule %s has finished; save it with another time", core.ErrConflict, name)
	case action == "pause" && status == Active:
		rec.stop(tx, Paused, "paused on request")
	case action == "resume" && status == Paused:
		t, err := parseTiming(rec.Spec, rec.Anchor)
		if err != nil {
			return Schedule{}, err
		}
		// A time that passed during the pause is not made up for, unless it was the only one.
		rec.start(tx, cmp.Or(t.next(tx.Now()), tx.Now().UTC()))
	}
	docs.At(name).Set(tx, rec)
	return rec.describe(tx), nil
}
