package scripted

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/perdure/perdure/model"
)

type scriptCall struct {
	Tool string          `json:"tool,omitempty"`
	Args json.RawMessage `json:"args,omitempty"`
}

type scriptStep struct {
	scriptCall
	Tools          []scriptCall `json:"tools,omitempty"`
	Text           string       `json:"text,omitempty"`
	EchoLastResult bool         `json:"echo_last_result,omitempty"`
	DelayMS        int64        `json:"delay_ms,omitempty"`
}

// Script returns the user message that makes a model without steps of its own play these:
//
//	script [{"tool":"bash","args":{"command":"ls"}},{"echo_last_result":true}]
//
// A step there has any of "text", "tool" with "args", "tools" (a list of those), "echo_last_result"
// and "delay_ms"; the other fields of [Step] cannot be written. The step that is played is the
// number of replies with calls since that message. Script panics if arguments are not JSON.
func Script(steps ...Step) string {
	list := make([]scriptStep, len(steps))
	for i, s := range steps {
		list[i] = scriptStep{Text: s.Text, EchoLastResult: s.EchoLastResult, DelayMS: s.Delay.Milliseconds()}
		for _, c := range s.Calls {
			list[i].Tools = append(list[i].Tools, scriptCall{c.Name, c.Args})
		}
	}
	text, err := json.Marshal(list)
	if err != nil {
		panic("scripted: " + err.Error())
	}
	return "script " + string(text)
}

// parseScript reads "script [STEP,...]" or "script id=NAME [STEP,...]". It reports whether text
// starts like one.
func parseScript(text string) (steps []Step, isScript bool, err error) {
	rest, isScript := strings.CutPrefix(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")), "script")
	if rest = strings.TrimSpace(rest); strings.HasPrefix(rest, "id=") {
		_, rest, _ = strings.Cut(rest, " ")
	}
	if !isScript || !strings.HasPrefix(strings.TrimSpace(rest), "[") {
		return nil, false, nil
	}
	var list []scriptStep
	decoder := json.NewDecoder(strings.NewReader(rest))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&list); err != nil {
		return nil, true, fmt.Errorf("bad script: %w", err)
	}
	for _, s := range list {
		step := Step{Text: s.Text, EchoLastResult: s.EchoLastResult, Delay: time.Duration(s.DelayMS) * time.Millisecond}
		for _, c := range append([]scriptCall{s.scriptCall}, s.Tools...) {
			if c.Tool != "" {
				step.Calls = append(step.Calls, model.Call{Name: c.Tool, Args: c.Args})
			}
		}
		steps = append(steps, step)
	}
	return steps, true, nil
}

// improvise answers for a model that has no steps of its own.
func improvise(r Request) Step {
	rounds := 0
	for _, m := range r.Messages {
		if m.Role == model.User {
			rounds = 0
		} else if len(m.Calls) > 0 {
			rounds++
		}
	}
	steps, isScript, err := parseScript(r.Last(model.User).Text)
	switch {
	case err != nil:
		return Step{Err: refusal(err)}
	case isScript:
		return stepAt(steps, rounds)
	case !r.Offers("write") || !r.Offers("edit") || !r.Offers("read"):
		return Say(introduction + " " + invitation)
	case rounds > 0 && r.Last(model.Tool).Failed:
		return Say("That call failed, so this scripted tour ends here. " + invitation)
	}
	return stepAt(tour(), rounds)
}

const (
	introduction = "I am a scripted model, not a real one, so I cannot understand your message."
	invitation   = "Choose a real model to get real answers."
)

func tour() []Step {
	const path = `"path":"scripted-tour.txt"`
	return []Step{
		Parallel(Say(introduction+" I can show the file tools, though. First I write a file."),
			Call("write", `{`+path+`,"content":"Hello from a script.\n"}`)),
		Parallel(Say("Now I edit it."), Call("edit", `{`+path+`,"old_text":"Hello","new_text":"Greetings"}`)),
		Parallel(Say("And I read it back."), Call("read", `{`+path+`}`)),
		Say("This scripted model wrote, edited and read scripted-tour.txt; the tool calls were real. " + invitation),
	}
}
