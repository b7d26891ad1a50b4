//go:build !wasip1

package api

import (
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

const (
	descriptionFile = "../docs/openapi.json"
	schemaPrefix    = "#/components/schemas/"
)

// schemas holds the named types that have been described.
type schemas map[string]any

func (known schemas) of(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[json.RawMessage]():
		return object{}
	case reflect.TypeFor[[]byte]():
		return object{"type": "string", "contentEncoding": "base64"}
	case reflect.TypeFor[core.Status]():
		return object{"type": "string", "enum": []core.Status{core.Idle, core.Queued, core.Running, core.Waiting, core.Done, core.Failed, core.Cancelled}}
	case reflect.TypeFor[core.WhenBusy]():
		return object{"type": "string", "enum": []core.WhenBusy{core.FollowUp, core.Steer, core.Reject}}
	case reflect.TypeFor[Action]():
		return object{"type": "string", "enum": []Action{Read, Send, Approve, Admin}}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return known.of(t.Elem())
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int, reflect.Int64:
		return object{"type": "integer"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Slice:
		return object{"type": "array", "items": known.of(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": known.of(t.Elem())}
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if known[name] == nil {
		properties, required := object{}, []string{}
		schema := object{"type": "object", "properties": properties, "additionalProperties": false}
		known[name] = schema
		for _, field := range reflect.VisibleFields(t) {
			member, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if member == "" || member == "-" {
				continue
			}
			if t == reflect.TypeFor[event]() && member == "info" {
				field.Type = reflect.TypeFor[core.ConversationInfo]()
			}
			if properties[member] = known.of(field.Type); options == "" {
				required = append(required, member)
			}
		}
		if len(required) > 0 {
			schema["required"] = required
		}
	}
	return object{"$ref": schemaPrefix + name}
}

func (known schemas) content(value any) object {
	if media, ok := value.(mediaType); ok {
		return object{string(media): object{}}
	}
	return object{"application/json": object{"schema": known.of(reflect.TypeOf(value))}}
}

func (known schemas) operation(r route) object {
	parameters, id := []object{}, strings.ToLower(r.method)
	for _, segment := range r.segments[2:] {
		name := strings.Trim(segment, "{}")
		if id += "_" + strings.ReplaceAll(name, "-", "_"); name != segment {
			parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": object{"type": "string"}})
		}
	}
	for parameter := range strings.FieldsSeq(r.parameters) {
		name, kind, _ := strings.Cut(parameter, ":")
		parameters = append(parameters, object{"name": name, "in": "query", "schema": object{"type": kind}})
	}
	success := object{"description": http.StatusText(r.status)}
	if r.out != nil {
		success["content"] = known.content(r.out)
	}
	op := object{
		"operationId": strings.NewReplacer("_spaces_space_", "_space_", "_conversations_name", "_conversation").Replace(id),
		"summary":     r.summary, "parameters": parameters,
		"responses": object{strconv.Itoa(r.status): success, "default": object{"$ref": "#/components/responses/Error"}},
	}
	if r.in != nil {
		op["requestBody"] = object{"content": known.content(r.in)}
	}
	if r.action == "" {
		op["security"] = []object{}
	} else {
		op["x-action"] = r.action
	}
	return op
}

func describeRoutes() object {
	known, paths := schemas{}, map[string]object{}
	known.of(reflect.TypeFor[event]())
	for _, r := range routes() {
		if paths[r.path] == nil {
			paths[r.path] = object{}
		}
		paths[r.path][strings.ToLower(r.method)] = known.operation(r)
	}
	return object{
		"openapi": "3.1.0", "security": []object{{"bearer": []string{}}}, "paths": paths,
		"info": object{"title": "Perdure", "version": "1", "description": "Generated from the route table by: go test ./api -run OpenAPI -update. " +
			"x-action is what a token must allow. The data of a conversation's server-sent events is an Event."},
		"components": object{
			"schemas": known, "securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer"}},
			"responses": object{"Error": object{"description": "A refusal or a failure", "content": known.content(errorBody{})}},
		},
	}
}

func TestTheOpenAPIDescriptionMatchesTheRouteTable(t *testing.T) {
	want, err := json.MarshalIndent(describeRoutes(), "", "\t")
	require.NoError(t, err)
	if *update {
		require.NoError(t, os.WriteFile(descriptionFile, append(want, '\n'), 0o644))
	}
	got, err := os.ReadFile(descriptionFile)
	require.NoError(t, err)
	require.True(t, strings.ReplaceAll(string(got), "\r", "") == string(want)+"\n", "%s is stale: run go test ./api -run OpenAPI -update", path.Base(descriptionFile))
	ids := map[any]bool{}
	for _, r := range routes() {
		id := schemas{}.operation(r)["operationId"]
		require.False(t, ids[id], id)
		require.NotEmpty(t, r.summary, id)
		ids[id] = true
	}
}

var description = sync.OnceValue(describeRoutes)

var resolved sync.Map // by the text of a schema

func requireSchema(t testing.TB, schema object, text []byte) {
	t.Helper()
	validator, ok := resolved.Load(encode(schema))
	if !ok {
		whole := encode(object{"allOf": []object{schema}, "$defs": description()["components"].(object)["schemas"]})
		var parsed jsonschema.Schema
		require.NoError(t, json.Unmarshal([]byte(strings.ReplaceAll(whole, schemaPrefix, "#/$defs/")), &parsed))
		var err error
		validator, err = parsed.Resolve(nil)
		require.NoError(t, err)
		resolved.Store(encode(schema), validator)
	}
	var value any
	require.NoError(t, json.Unmarshal(text, &value))
	require.NoError(t, validator.(*jsonschema.Resolved).Validate(value))
}

func requestFor(method string) *fetch.Request { return &fetch.Request{Method: method} }

// requireDescribed holds a real response to the description.
func requireDescribed(t testing.TB, method string, res *http.Response, body []byte) {
	t.Helper()
	if res.StatusCode >= 400 {
		requireSchema(t, object{"$ref": schemaPrefix + "ErrorBody"}, body)
		return
	} else if method == "OPTIONS" {
		return
	}
	c := &call{req: requestFor(method), header: fetch.Header{}}
	require.NoError(t, c.match(res.Request.URL.EscapedPath()))
	operation := description()["paths"].(map[string]object)[c.route.path][strings.ToLower(method)].(object)
	described, ok := operation["responses"].(object)[strconv.Itoa(res.StatusCode)].(object)
	require.True(t, ok, "status %d is not described", res.StatusCode)
	content, ok := described["content"].(object)
	if !ok {
		require.Empty(t, body)
		return
	}
	require.Contains(t, content, res.Header.Get("Content-Type"))
	if schema, ok := content[res.Header.Get("Content-Type")].(object)["schema"].(object); ok {
		requireSchema(t, schema, body)
	}
}
