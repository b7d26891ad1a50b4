package core

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
)

// schema is a JSON Schema that is compiled when it is first needed.
type schema struct {
	raw      json.RawMessage
	resolved func() (*jsonschema.Resolved, error)
}

func newSchema(raw json.RawMessage) *schema {
	return &schema{raw, sync.OnceValues(func() (*jsonschema.Resolved, error) {
		var parsed jsonschema.Schema
		if err := json.Unmarshal(raw, &parsed); err != nil {
			return nil, err
		}
		return parsed.Resolve(nil)
	})}
}

func schemaFor[T any]() (*schema, error) {
	inferred, err := jsonschema.For[T](nil)
	if err != nil {
		return nil, err
	}
	if inferred.Type != "object" {
		var zero T
		return nil, fmt.Errorf("%T must be a struct or a map", zero)
	}
	raw, err := json.Marshal(inferred)
	return &schema{raw, sync.OnceValues(func() (*jsonschema.Resolved, error) { return inferred.Resolve(nil) })}, err
}

// checkArgs validates a call's arguments. Models often send null for an argument they mean to
// leave out, so that is how it is taken.
func (s *schema) checkArgs(args json.RawMessage, anyObject bool) error {
	var value map[string]any
	if err := json.Unmarshal(args, &value); err != nil || value == nil {
		return errors.New("they must be a JSON object")
	} else if anyObject {
		return nil
	}
	resolved, err := s.resolved()
	if err != nil {
		return nil //nolint:nilerr // a foreign schema that we cannot read is left to its tool
	}
	required := resolved.Schema().Required
	maps.DeleteFunc(value, func(name string, v any) bool { return v == nil && !slices.Contains(required, name) })
	return resolved.Validate(value)
}

// conform returns the JSON in an answer, without any code fence, if it follows the schema.
func conform(raw json.RawMessage, answer string) (string, error) {
	answer = strings.TrimSpace(answer)
	if fenced, ok := strings.CutPrefix(answer, "```"); ok {
		answer = strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(fenced, "json"), "```"))
	}
	var value any
	if err := json.Unmarshal([]byte(answer), &value); err != nil {
		return "", err
	}
	resolved, err := newSchema(raw).resolved()
	if err != nil {
		return "", err
	}
	return answer, resolved.Validate(value)
}

// AskFor sends a message and waits for an answer of the struct type T. An answer that does not fit
// goes back to the model twice before the run fails.
func AskFor[T any](ctx context.Context, conv *Conversation, in Input) (answer T, err error) {
	s, err := schemaFor[T]()
	if err != nil {
		return answer, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	in.AnswerSchema = s.raw
	sub, err := conv.Send(ctx, in)
	if err != nil {
		return answer, err
	}
	text, err := sub.Wait(ctx)
	if err == nil {
		err = json.Unmarshal([]byte(text), &answer)
	}
	return answer, err
}
