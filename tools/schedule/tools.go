package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/tools/internal/isolation"
	"github.com/perdure/perdure/tools/internal/plain"
)

type arguments struct {
	Action  string `json:"action,omitempty" jsonschema:"save (the default; it replaces one of that name), pause, resume or delete"`
	Name    string `json:"name" jsonschema:"letters, digits and hyphens"`
	Prompt  string `json:"prompt,omitempty" jsonschema:"what to do each time, complete in itself"`
	At      string `json:"at,omitempty" jsonschema:"once: a local time such as 2027-03-01T09:00, or a delay such as +20m"`
	Every   string `json:"every,omitempty" jsonschema:"or an interval, such as 90m or 7d"`
	Cron    string `json:"cron,omitempty" jsonschema:"or five cron fields, such as 0 9 * * 1-5"`
	Zone    string `json:"zone,omitempty" jsonschema:"IANA time zone; default the user's"`
	Here    bool   `json:"here,omitempty" jsonschema:"send the prompt to this conversation, not to one of its own"`
	Webhook string `json:"webhook,omitempty" jsonschema:"a URL that gets each result, only if the user gave one"`
}

func (s *scheduler) tools() []core.Tool {
	change := core.NewTool("schedule", "Have a prompt sent to you later, once or repeatedly, or change such a schedule.", s.change).Safe()
	change.Ask, change.Sequential = true, true
	return []core.Tool{change, core.NewTool("schedule_list", "Show the current date and time, and the schedules.", s.show).Safe()}
}

func (s *scheduler) change(ctx context.Context, call *core.Call, args arguments) (core.Result, error) {
	space := call.Conversation().Space()
	action := cmp.Or(args.Action, "save")
	if !slices.Contains([]string{"save", "pause", "resume", "delete"}, action) {
		return core.Result{}, fmt.Errorf("the action is save, pause, resume or delete, not %.40q", action)
	}
	here, err := call.Conversation().Info(ctx)
	if err != nil {
		return core.Result{}, err
	}
	spec := Spec{Name: args.Name, Prompt: args.Prompt, At: args.At, Every: args.Every, Cron: args.Cron, Zone: args.Zone, Webhook: args.Webhook}
	if here.Isolated && here.Parent != "" {
		return core.Result{}, errors.New("a subagent of an isolated conversation cannot schedule")
	} else if args.Here && here.Parent != "" {
		return core.Result{}, errors.New("a subagent's conversation does not last, so leave here out")
	} else if args.Here || here.Isolated { // a conversation of the schedule's own may be left from someone else's
		spec.Conversation = here.Name
	}
	if action == "save" && spec.Webhook != "" {
		if here.Isolated { // a guest could approve any address, and it would get posts signed with the owner's secret
			return core.Result{}, errors.New("an isolated conversation cannot set a webhook")
		}
		if err := s.confirmWebhook(ctx, call, spec); err != nil {
			return core.Result{}, err
		}
	}
	return core.Commit(ctx, call, "schedule", func(tx *durable.Tx) (core.Result, error) {
		var out Schedule
		var refusal error
		if rec, taken := docs.At(spec.Name).Get(tx); taken && !rec.shownTo(here) {
			refusal = fmt.Errorf("the name %s is taken, and %w", spec.Name, isolation.Err)
		} else if action == "save" {
			out, refusal = s.save(tx, space, spec, byAgent, &here)
		} else {
			out, refusal = act(tx, space, action, spec.Name)
		}
		switch {
		case refusal != nil:
			return core.Result{Text: refusal.Error(), Failed: true}, nil //nolint:nilerr // the refusal is the result
		case action == "delete":
			return core.Result{Text: "The schedule " + out.Name + " is deleted."}, nil
		}
		return core.Result{Text: out.summary()}, nil
	})
}

// confirmWebhook asks a person about the address itself. A rule that lets the agent schedule
// freely must not let it send results wherever a web page or a file told it to.
func (s *scheduler) confirmWebhook(ctx context.Context, call *core.Call, spec Spec) error {
	if _, err := s.check(&spec, byAgent, call.Conversation().Space().Engine().Now()); err != nil {
		return err
	}
	answer, err := call.Ask(ctx, fmt.Sprintf("May the results of the schedule %s be sent to %s ?", spec.Name, spec.Webhook), "no", "yes")
	if word := strings.ToLower(strings.Trim(answer, " \t\r\n.!")); err == nil && word != "yes" && word != "y" {
		return fmt.Errorf("the schedule was not saved: the user did not approve the webhook, and said: %s", answer)
	}
	return err
}

func (s *scheduler) show(ctx context.Context, call *core.Call, _ struct{}) (string, error) {
	const promptBytes = 2000
	space, local := call.Conversation().Space(), Spec{Zone: cmp.Or(s.Zone, "UTC")}
	isolated, err := call.Conversation().Isolated(ctx) // unlike the whole info, it costs no query
	here := core.ConversationInfo{Name: call.Conversation().Name(), Isolated: isolated}
	if err != nil {
		return "", err
	}
	all, err := list(ctx, space, struct{}{})
	all.Schedules = slices.DeleteFunc(all.Schedules, func(one Schedule) bool { return !one.shownTo(here) })
	lines := []string{fmt.Sprintf("It is now %s (%s). Schedules: %d.", local.local(space.Engine().Now()), local.Zone, len(all.Schedules))}
	for _, one := range all.Schedules {
		lines = append(lines, one.summary()+" Prompt: "+plain.Shorten(plain.Line(one.Prompt), promptBytes))
	}
	return strings.Join(lines, "\n"), err
}

// shownTo reports whether a conversation's agent may see and change the schedule.
func (s Schedule) shownTo(c core.ConversationInfo) bool {
	return !c.Isolated || s.Isolated && s.Conversation == c.Name
}

// summary leaves out the webhook's address, which can hold a token.
func (s Schedule) summary() string {
	when := "once, at " + s.At
	if s.Every != "" {
		when = "every " + s.Every
	} else if s.Cron != "" {
		when = "cron " + s.Cron
	}
	text := fmt.Sprintf("The schedule %s (%s, %s, to the conversation %q) is %s.", s.Name, when, s.Zone, s.Conversation, s.Status)
	if s.Reason != "" {
		text += " Reason: " + s.Reason + "."
	}
	if !s.Next.IsZero() {
		text += " Next: " + s.local(s.Next) + "."
	}
	if s.Last != nil {
		text += fmt.Sprintf(" Last: %s, %s.", s.local(s.Last.Due), s.Last.Status)
	}
	if s.Webhook != "" {
		text += " It has a webhook."
	}
	return text
}
