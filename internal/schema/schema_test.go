package schema_test

import (
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/schema"
)

type base struct {
	ID   uint   `json:"id"`
	Name string `json:"name"`
}

type order struct {
	Name string `json:"name,omitempty" jsonschema:"who \"ordered\""`
	base
	Lines []struct{ Price float64 } `json:"lines"`
	Tags  map[string]bool           `json:"tags,omitzero"`
	Due   *time.Time                `json:"due"`
	Count int64                     `json:"count,string"`
	Extra json.RawMessage           `json:"extra,omitempty"`
	Photo []byte                    `json:"photo,omitempty"`
	Skip  chan int                  `json:"-"`
	_     int
}

func TestASchemaFollowsWhatJSONDecodes(t *testing.T) {
	got, err := schema.For(reflect.TypeFor[order]())
	require.NoError(t, err)
	assert.JSONEq(t, `{"type":"object","additionalProperties":false,"required":["lines","due","count","id"],"properties":{
		"name":{"type":"string","description":"who \"ordered\""},"id":{"type":"integer","minimum":0},
		"lines":{"type":"array","items":{"type":"object","properties":{"Price":{"type":"number"}},"required":["Price"],"additionalProperties":false}},
		"tags":{"type":"object","additionalProperties":{"type":"boolean"}},"due":{"type":["null","string"]},
		"count":{"type":"string"},"extra":{},"photo":{"type":"string"}}}`, string(got))

	type tree struct{ Children []tree }
	for _, bad := range []any{tree{}, struct{ F func() }{}, map[[1]int]int{}} {
		_, err := schema.For(reflect.TypeOf(bad))
		assert.Error(t, err)
	}
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...any) any { return choices[g.IntN(len(choices))] }

func (g generator) list(item func() any) []any {
	list := []any{item()}
	for range g.IntN(3) {
		list = append(list, item())
	}
	return list
}

func (g generator) members(item func() any) map[string]any {
	members := map[string]any{}
	for range g.IntN(4) {
		members[g.pick("a", "b", "é").(string)] = item()
	}
	return members
}

func (g generator) value(depth int) any {
	inner := func() any { return g.value(depth - 1) }
	switch n := g.IntN(5); {
	case depth > 0 && n == 0:
		return g.list(inner)
	case depth > 0 && n == 1:
		return g.members(inner)
	}
	return g.pick(nil, true, 0.0, 1.0, 2.0, 2.5, -3.0, "", "a", "éb", []any{})
}

func (g generator) schema(depth int, refs bool) any {
	if depth == 0 {
		return g.pick(true, true, false, map[string]any{"type": "string"}, map[string]any{"type": "integer"})
	}
	inner, s := func() any { return g.schema(depth-1, refs) }, map[string]any{}
	for range 1 + g.IntN(3) {
		switch g.IntN(10) {
		case 0:
			s["type"] = g.pick("null", "boolean", "integer", "number", "string", "array", "object", []any{"null", "integer"})
		case 1:
			s[g.pick("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems",
				"maxItems", "minProperties", "maxProperties", "multipleOf").(string)] = 1 + g.IntN(2)
		case 2:
			s[g.pick("items", "additionalProperties", "propertyNames", "not", "if", "then", "else").(string)] = inner()
		case 3:
			s[g.pick("allOf", "anyOf", "oneOf", "prefixItems").(string)] = g.list(inner)
		case 4:
			s["properties"] = g.members(inner)
		case 5:
			s["required"] = g.pick([]any{"a"}, []any{"a", "é"})
		case 6:
			s["enum"] = g.list(func() any { return g.value(1) })
		case 7:
			s["pattern"], s["uniqueItems"] = g.pick("^a", "b$"), true
		case 8:
			s["const"] = g.value(1)
		case 9:
			if refs {
				s["$ref"] = "#/$defs/a~1b"
			}
		}
	}
	return s
}

func TestValidationAgreesWithTheLibrary(t *testing.T) {
	g, verdicts := generator{rand.New(rand.NewPCG(1, 2))}, map[bool]int{}
	for range 3000 {
		root := g.schema(3, true).(map[string]any)
		root["$defs"] = map[string]any{"a/b": g.schema(1, false)}
		raw, err := json.Marshal(root)
		require.NoError(t, err)
		var parsed jsonschema.Schema
		require.NoError(t, json.Unmarshal(raw, &parsed))
		oracle, err := parsed.Resolve(nil)
		require.NoError(t, err)
		ours, err := schema.Compile(raw)
		require.NoError(t, err, "%s", raw)
		for range 10 {
			value := g.value(2)
			valid := oracle.Validate(value) == nil
			require.Equal(t, valid, ours.Validate(value, false) == nil, "%s on %v", raw, value)
			verdicts[valid]++
		}
	}
	assert.Greater(t, min(verdicts[true], verdicts[false]), 5000)
}

func TestASchemaThatCannotBeCheckedIsRefused(t *testing.T) {
	for _, raw := range []string{
		`7`, `{"type":7}`, `{"type":[{}]}`, `{"required":[1]}`, `{"pattern":"("}`, `{"$ref":"https://example.com/s"}`, `{"$ref":"#/nowhere"}`,
		`{"items":{"contains":{}}}`, `{"minimum":"1"}`, `{"$ref":"#/x","x":{"required":[1]}}`,
	} {
		_, err := schema.Compile([]byte(raw))
		assert.Error(t, err, raw)
	}
	endless, err := schema.Compile([]byte(`{"not":{"anyOf":[{"$ref":"#"},{"$ref":"#"}]}}`))
	require.NoError(t, err)
	assert.ErrorContains(t, endless.Validate(1.0, false), "too complex")
}

func FuzzAnySchemaOnAnyValue(f *testing.F) {
	f.Add(`{"properties":{"a":{"$ref":"#/$defs/x"}},"$defs":{"x":{"type":["string"],"pattern":"a"}}}`, `{"a":"b"}`)
	f.Fuzz(func(t *testing.T, raw, text string) {
		var value any
		if s, err := schema.Compile([]byte(raw)); err == nil && json.Unmarshal([]byte(text), &value) == nil {
			assert.Equal(t, s.Validate(value, true) == nil, s.Validate(value, true) == nil)
		}
	})
}
