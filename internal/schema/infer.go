// Package schema writes JSON Schemas for Go types, and checks JSON values against schemas.
//
// It stands in for google/jsonschema-go, which adds 0.75 MB to a Wasm module. The tests use that
// library as the oracle.
package schema

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// For returns the schema of what encoding/json decodes into t. A struct's fields are required
// unless they are omitempty or omitzero, and their jsonschema tags are their descriptions.
func For(t reflect.Type) (json.RawMessage, error) {
	w := &writer{}
	w.schema(t, "")
	return w.out, w.err
}

type writer struct {
	out    []byte
	inside []reflect.Type
	err    error
}

func (w *writer) text(parts ...string) {
	for _, part := range parts {
		w.out = append(w.out, part...)
	}
}

func quote(s string) string {
	quoted, _ := json.Marshal(s) // a string always encodes
	return string(quoted)
}

func (w *writer) schema(t reflect.Type, description string) {
	if slices.Contains(w.inside, t) {
		w.err = fmt.Errorf("%v contains itself", t)
		return
	}
	w.inside = append(w.inside, t)
	nullable := t.Kind() == reflect.Pointer
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	w.text("{")
	name := w.typeName(t)
	if nullable && name != "" {
		w.text(`"type":["null","`, name, `"],`)
	} else if name != "" {
		w.text(`"type":"`, name, `",`)
	}
	if description != "" {
		w.text(`"description":`, quote(description), ",")
	}
	switch {
	case name == "integer" && t.Kind() >= reflect.Uint:
		w.text(`"minimum":0`)
	case name == "array":
		w.text(`"items":`)
		w.schema(t.Elem(), "")
	case name == "object" && t.Kind() == reflect.Map:
		w.text(`"additionalProperties":`)
		w.schema(t.Elem(), "")
	case name == "object":
		w.object(t)
	}
	w.close("}")
	w.inside = w.inside[:len(w.inside)-1]
}

func (w *writer) close(bracket string) {
	if last := len(w.out) - 1; w.out[last] == ',' {
		w.out = w.out[:last]
	}
	w.text(bracket)
}

// typeName is empty for a type that takes any JSON.
func (w *writer) typeName(t reflect.Type) string {
	switch kind, pointer := t.Kind(), reflect.PointerTo(t); {
	case pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "string"
	case kind == reflect.Interface, pointer.Implements(reflect.TypeFor[json.Unmarshaler]()):
		return ""
	case t == reflect.TypeFor[json.Number](), kind == reflect.Float32, kind == reflect.Float64:
		return "number"
	case kind == reflect.String, kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "string"
	case kind == reflect.Bool:
		return "boolean"
	case kind >= reflect.Int && kind <= reflect.Uintptr:
		return "integer"
	case kind == reflect.Slice, kind == reflect.Array:
		return "array"
	case kind == reflect.Struct, kind == reflect.Map && t.Key().Kind() == reflect.String:
		return "object"
	}
	w.err = fmt.Errorf("%v has no form in JSON Schema", t)
	return ""
}

func (w *writer) object(t reflect.Type) {
	var required, seen []string
	w.text(`"properties":{`)
	// Breadth first, because a field hides those of the same name in embedded structs.
	for structs := []reflect.Type{t}; len(structs) > 0; structs = structs[1:] {
		for i := range structs[0].NumField() {
			field := structs[0].Field(i)
			name, tagged, _ := strings.Cut(field.Tag.Get("json"), ",")
			options, inner := strings.Split(tagged, ","), field.Type
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			embedded := field.Anonymous && name == "" && inner.Kind() == reflect.Struct
			if name == "" {
				name = field.Name
			}
			if field.Tag.Get("json") == "-" || !field.IsExported() && !embedded || slices.Contains(seen, name) {
				continue
			}
			if seen = append(seen, name); embedded {
				structs = append(structs, inner)
				continue
			}
			if slices.Contains(options, "string") {
				field.Type = reflect.TypeFor[string]()
			}
			w.text(quote(name), ":")
			w.schema(field.Type, field.Tag.Get("jsonschema"))
			w.text(",")
			if !slices.Contains(options, "omitempty") && !slices.Contains(options, "omitzero") {
				required = append(required, quote(name))
			}
		}
	}
	w.close("},")
	if len(required) > 0 {
		w.text(`"required":[`, strings.Join(required, ","), "],")
	}
	w.text(`"additionalProperties":false`)
}
