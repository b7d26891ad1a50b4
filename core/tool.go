package core

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/model"
)

// Replay says what becomes of a call that a crash cut short.
type Replay int

// The replay policies.
const (
	// Once does not run the call again; the model is told that its outcome is unknown.
	Once Replay = iota
	// Safe runs it again from its top. Use it for a tool that only reads, that passes on
	// [Call.IdempotencyKey], or whose effects all go through [Step] and its kin.
	Safe
	// Reattach is Safe for a tool that does nothing but one [Call.Do]. Such a call picks up its
	// operation where it is, and a restart does not count against the run.
	Reattach
)

// Tool is something that a model can call. Make one with [NewTool], then set any other fields.
type Tool struct {
	Name, Description string
	Replay            Replay
	// Sequential calls of one reply run one after another, in order. The others run at once.
	Sequential bool
	// Ask makes a call wait for a person's approval, unless a [Rule] says otherwise.
	Ask bool
	// Shell marks a tool whose "command" argument goes to a shell. It is offered only where there
	// is one, and asks for approval where there is no sandbox.
	Shell bool
	// Hidden keeps the tool out of the list that the model is sent. It can still be called.
	Hidden bool
	// Unchecked lets any JSON object through as arguments, for a tool whose schema is another
	// party's, who checks them.
	Unchecked bool

	schema *toolSchema
	run    func(ctx context.Context, call *Call) (Result, error)
}

// NewTool makes a tool of a function. The struct In gives the schema, from its json and jsonschema
// tags, and the arguments are checked against it. A string or a [Result] goes to the model as it
// is, any other value as JSON, and an error as a failed result. A bad definition panics.
func NewTool[In, Out any](name, description string, fn func(ctx context.Context, call *Call, in In) (Out, error)) Tool {
	return typedTool(name, description, new(In), func(ctx context.Context, call *Call, in any) (any, error) {
		return fn(ctx, call, *in.(*In))
	})
}

// typedTool is NewTool without the types, so that its code is compiled once.
func typedTool(name, description string, like any, fn func(context.Context, *Call, any) (any, error)) Tool {
	t := reflect.TypeOf(like).Elem()
	raw, err := objectSchema(t)
	if err != nil {
		panic(fmt.Sprintf("core: the arguments of the tool %s: %v", name, err))
	}
	return newTool(name, description, newSchema(raw), func(ctx context.Context, call *Call) (Result, error) {
		in := reflect.New(t).Interface()
		if err := json.Unmarshal(call.Args, in); err != nil {
			return Result{}, fmt.Errorf("invalid arguments: %w", err)
		}
		out, err := fn(ctx, call, in)
		if err != nil {
			return Result{}, err
		}
		return toResult(out)
	})
}

// NewRawTool makes a tool whose schema is known only at run time. It finds its arguments in the call.
func NewRawTool(name, description string, schema json.RawMessage, fn func(ctx context.Context, call *Call) (Result, error)) Tool {
	if !json.Valid(schema) {
		panic(fmt.Sprintf("core: the schema of the tool %s is not JSON", name))
	}
	return newTool(name, description, newSchema(schema), fn)
}

func newTool(name, description string, s *toolSchema, run func(context.Context, *Call) (Result, error)) Tool {
	if !validToolName(name) {
		panic(fmt.Sprintf("core: the tool name %q must be 1 to 64 letters, digits, '-' and '_'", name))
	}
	return Tool{Name: name, Description: description, schema: s, run: run}
}

// Safe returns the tool with the replay policy [Safe].
func (t Tool) Safe() Tool {
	t.Replay = Safe
	return t
}

// Schema is the JSON Schema of the tool's arguments.
func (t Tool) Schema() json.RawMessage { return t.schema.raw }

func validToolName(name string) bool {
	return name != "" && len(name) <= 64 && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
	})
}

// Result is what a call gives back.
type Result struct {
	// Text is cut to an excerpt if it would take more than a quarter of the context window.
	Text   string        `json:"text,omitempty"`
	Images []model.Image `json:"images,omitempty"`
	Failed bool          `json:"failed,omitempty"`
	// Details is JSON for the application, such as a diff. No model sees it.
	Details json.RawMessage `json:"details,omitempty"`
	// Handoff, if set, starts a new context with this note once the reply's calls have ended.
	Handoff string `json:"handoff,omitempty"`
}

func failedResult(text string) Result { return Result{Text: text, Failed: true} }

func toResult(out any) (Result, error) {
	switch out := out.(type) {
	case string:
		return Result{Text: out}, nil
	case Result:
		return out, nil
	case env.Result:
		return resultOf(out), nil
	}
	text, err := json.Marshal(out)
	return Result{Text: string(text)}, err
}

// resultOf turns the result of an operation into that of a call. Its details are the diff and the exit code.
func resultOf(r env.Result) Result {
	result := Result{Text: r.Text, Failed: r.Failed}
	if r.Image != nil {
		result.Images = []model.Image{{MediaType: r.MediaType, Data: r.Image}}
	}
	if r.Diff != "" || r.ExitCode != nil {
		result.Details, _ = json.Marshal(struct { // strings and numbers always encode
			Diff     string `json:"diff,omitempty"`
			ExitCode *int   `json:"exit_code,omitempty"`
		}{r.Diff, r.ExitCode})
	}
	return result
}

// bounded returns a result that can be stored and sent, whatever the tool gave.
func (r Result) bounded(textBytes int) Result {
	const maxDetails = 1 << 20
	r.Text, r.Handoff = excerpt.Ends(r.Text, textBytes), excerpt.Ends(r.Handoff, textBytes)
	if len(r.Details) > maxDetails || r.Details != nil && !json.Valid(r.Details) {
		r.Details = nil
	}
	room := MaxMessageBytes / 2
	kept := slices.DeleteFunc(slices.Clone(r.Images), func(image model.Image) bool {
		if len(image.Data) == 0 || len(image.Data) > room || !slices.Contains(imageTypes, image.MediaType) {
			return true
		}
		room -= len(image.Data)
		return false
	})
	if dropped := len(r.Images) - len(kept); dropped > 0 {
		r.Text += fmt.Sprintf("\n[%d image(s) left out: too large, or not PNG, JPEG, GIF or WebP]", dropped)
	}
	r.Images = kept
	return r
}

func (r Result) message(call model.Call) *model.Message {
	return &model.Message{
		Role: model.Tool, CallID: call.ID, Name: call.Name, Failed: r.Failed, Text: r.Text, Images: r.Images, Details: r.Details,
	}
}
