package core

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/perdure/perdure/internal/schema"
)

// toolSchema is a JSON Schema that is compiled when it is first needed.
type toolSchema struct {
	raw      json.RawMessage
	compiled func() (*schema.Schema, error)
}

func newSchema(raw json.RawMessage) *toolSchema {
	return &toolSchema{raw, sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(raw) })}
}

func objectSchema(t reflect.Type) (json.RawMessage, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	raw, err := schema.For(t)
	if err == nil && !bytes.HasPrefix(raw, []byte(`{"type":"object"`)) {
		err = fmt.Errorf("%v must be a struct or a map", t)
	}
	return raw, err
}

// checkArgs validates a call's arguments. Models often send null for an argument they mean to
// leave out, so that is how it is taken.
func (s *toolSchema) checkArgs(args json.RawMessage, anyObject bool) error {
	var value any
	_ = json.Unmarshal(args, &value) // what is not JSON is no object either
	if _, ok := value.(map[string]any); !ok {
		return errors.New("they must be a JSON object")
	} else if membersIn(value) != membersWritten(args) {
		// Decoders differ on which one counts, so a rule or a person could see one and the tool the other.
		return errors.New("an object names one of its members twice")
	} else if anyObject {
		return nil
	}
	compiled, err := s.compiled()
	if err != nil {
		return nil //nolint:nilerr // a foreign schema that we cannot read is left to its tool
	}
	return compiled.Validate(value, true)
}

// membersIn counts the members of all the objects in a decoded value.
func membersIn(value any) (n int) {
	switch value := value.(type) {
	case map[string]any:
		for _, member := range value {
			n += 1 + membersIn(member)
		}
	case []any:
		for _, item := range value {
			n += membersIn(item)
		}
	}
	return n
}

// membersWritten counts them in valid JSON text, where each has one colon outside a string.
func membersWritten(text []byte) (n int) {
	for i, quoted := 0, false; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\':
			i++
		case b == '"':
			quoted = !quoted
		case b == ':' && !quoted:
			n++
		}
	}
	return n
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
	compiled, err := schema.Compile(raw)
	if err != nil {
		return "", err
	}
	return answer, compiled.Validate(value, false)
}

// AskFor sends a message and waits for an answer of the struct type T. An answer that does not fit
// goes back to the model twice before the run fails.
func AskFor[T any](ctx context.Context, conv *Conversation, in Input) (answer T, err error) {
	if in.AnswerSchema, err = objectSchema(reflect.TypeFor[T]()); err != nil {
		return answer, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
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
