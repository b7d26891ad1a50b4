package schema

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Schema is a JSON Schema of draft 2020-12 that is known to be usable.
type Schema struct {
	root     any
	patterns map[string]*regexp.Regexp
}

// unsupported are the keywords that constrain a value and are not checked here. A schema that has
// one is refused, so that nothing passes for checked when it was not.
var unsupported = []string{
	"$dynamicRef", "additionalItems", "contains", "dependencies", "dependentRequired", "dependentSchemas",
	"patternProperties", "unevaluatedItems", "unevaluatedProperties",
}

var typeNames = []any{"null", "boolean", "integer", "number", "string", "array", "object"}

// Compile reads a schema, or says what is wrong with it.
func Compile(raw json.RawMessage) (*Schema, error) {
	s := &Schema{patterns: map[string]*regexp.Regexp{}}
	if err := json.Unmarshal(raw, &s.root); err != nil {
		return nil, err
	}
	return s, s.compile(s.root, map[string]bool{})
}

func (s *Schema) compile(node any, followed map[string]bool) error {
	if _, ok := node.(bool); ok {
		return nil
	}
	keywords, ok := node.(map[string]any)
	if !ok {
		return fmt.Errorf("a schema is an object or a boolean, not %s", typeOf(node))
	}
	for keyword, value := range keywords {
		subschemas, ok := s.read(keyword, value, followed)
		if !ok {
			return fmt.Errorf("%q is not supported, or has a value that cannot be used", keyword)
		}
		for _, sub := range subschemas {
			if err := s.compile(sub, followed); err != nil {
				return err
			}
		}
	}
	return nil
}

// read checks the form of one keyword's value, and returns the schemas in it.
func (s *Schema) read(keyword string, value any, followed map[string]bool) (subschemas []any, ok bool) {
	text, isText := value.(string)
	list, isList := value.([]any)
	switch keyword {
	case "items", "additionalProperties", "propertyNames", "not", "if", "then", "else":
		return []any{value}, true
	case "allOf", "anyOf", "oneOf", "prefixItems":
		return list, isList
	case "properties":
		properties, ok := value.(map[string]any)
		for _, sub := range properties {
			subschemas = append(subschemas, sub)
		}
		return subschemas, ok
	case "$ref":
		if followed[text] {
			return nil, true
		}
		followed[text] = true
		target := s.resolve(text)
		return []any{target}, target != nil
	case "type":
		if !isList {
			list = []any{value}
		}
		return nil, !slices.ContainsFunc(list, func(name any) bool { return typeOf(name) != "string" || !slices.Contains(typeNames, name) })
	case "required":
		return nil, isList && !slices.ContainsFunc(list, func(name any) bool { return typeOf(name) != "string" })
	case "enum":
		return nil, isList
	case "pattern":
		var err error
		s.patterns[text], err = regexp.Compile(text)
		return nil, isText && err == nil
	case "multipleOf":
		n, _ := value.(float64)
		return nil, n > 0
	}
	if slices.ContainsFunc(bounds, func(b bound) bool { return b.keyword == keyword }) {
		_, ok := value.(float64)
		return nil, ok
	}
	return nil, !slices.Contains(unsupported, keyword)
}

// resolve follows a JSON pointer into the schema itself, and returns nil if it leads nowhere.
func (s *Schema) resolve(ref string) any {
	steps := strings.Split(ref, "/")
	if steps[0] != "#" {
		return nil
	}
	node := s.root
	for _, step := range steps[1:] {
		list, _ := node.([]any)
		members, _ := node.(map[string]any)
		node = members[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		}
	}
	return node
}
