package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"unicode/utf8"
)

// Bounds on the work of one validation, since a schema can refer to itself.
const (
	maxDepth = 1000
	maxSteps = 5_000_000
)

var errTooComplex = errors.New("the value and its schema are too complex to check")

// bound is a keyword that limits a number, or the size of a string, array or object.
type bound struct {
	keyword, of, unit string
	least, exclusive  bool
}

var bounds = []bound{
	{"minimum", "number", "", true, false}, {"maximum", "number", "", false, false},
	{"exclusiveMinimum", "number", "", true, true}, {"exclusiveMaximum", "number", "", false, true},
	{"minLength", "string", " characters", true, false}, {"maxLength", "string", " characters", false, false},
	{"minItems", "array", " items", true, false}, {"maxItems", "array", " items", false, false},
	{"minProperties", "object", " properties", true, false}, {"maxProperties", "object", " properties", false, false},
}

// Validate checks a value as encoding/json decodes it into an any. With nullIsAbsent, a null in
// place of a property that is not required counts as leaving it out.
func (s *Schema) Validate(value any, nullIsAbsent bool) error {
	v := &validation{Schema: s, nullIsAbsent: nullIsAbsent}
	err := v.check(s.root, value)
	if v.steps > maxSteps {
		return errTooComplex
	}
	return err
}

type validation struct {
	*Schema
	nullIsAbsent bool
	depth, steps int
}

func typeOf(value any) string {
	switch value.(type) {
	case bool:
		return "boolean"
	case float64:
		return "number"
	case string:
		return "string"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "null"
}

func show(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return fmt.Sprintf("%.200s", text)
}

func (v *validation) check(node, value any) error {
	keywords, _ := node.(map[string]any)
	if v.steps++; v.depth > maxDepth {
		v.steps = maxSteps + 1
	}
	if v.steps > maxSteps {
		return errTooComplex
	} else if node == false {
		return errors.New("is not allowed")
	} else if keywords == nil {
		return nil
	}
	v.depth++
	defer func() { v.depth-- }()
	err := v.checkValue(keywords, value)
	if items, ok := value.([]any); ok && err == nil {
		err = v.checkArray(keywords, items)
	} else if members, ok := value.(map[string]any); ok && err == nil {
		err = v.checkObject(keywords, members)
	}
	if err != nil {
		return err
	}
	return v.checkCombined(keywords, value)
}

func (v *validation) checkValue(keywords map[string]any, value any) error {
	kind := typeOf(value)
	size, _ := value.(float64)
	if want, ok := keywords["type"]; ok {
		fits := func(name any) bool {
			return name == kind || name == "integer" && kind == "number" && size == math.Trunc(size)
		}
		if names, _ := want.([]any); !slices.ContainsFunc(names, fits) && (names != nil || !fits(want)) {
			return fmt.Errorf("must be of type %s, not %s", show(want), kind)
		}
	}
	same := func(other any) bool { return reflect.DeepEqual(value, other) }
	if want, ok := keywords["const"]; ok && !same(want) {
		return fmt.Errorf("must be %s", show(want))
	}
	if choices, ok := keywords["enum"].([]any); ok && !slices.ContainsFunc(choices, same) {
		return fmt.Errorf("must be one of %s", show(choices))
	}
	switch value := value.(type) {
	case float64:
		if unit, ok := keywords["multipleOf"].(float64); ok && value/unit != math.Trunc(value/unit) {
			return fmt.Errorf("must be a multiple of %v", unit)
		}
	case string:
		if pattern, ok := keywords["pattern"].(string); ok && !v.patterns[pattern].MatchString(value) {
			return fmt.Errorf("must match %s", show(pattern))
		}
		size = float64(utf8.RuneCountInString(value))
	case []any:
		size = float64(len(value))
	case map[string]any:
		size = float64(len(value))
	}
	for _, b := range bounds {
		if b.of != kind {
			continue
		}
		if limit, ok := keywords[b.keyword].(float64); ok && (size == limit && b.exclusive || size != limit && size < limit == b.least) {
			return fmt.Errorf("is %v%s, and the %s is %v", size, b.unit, b.keyword, limit)
		}
	}
	return nil
}

func (v *validation) checkArray(keywords map[string]any, items []any) error {
	prefix, _ := keywords["prefixItems"].([]any)
	seen := map[string]bool{}
	for i, item := range items {
		node := keywords["items"]
		if i < len(prefix) {
			node = prefix[i]
		}
		if err := v.check(node, item); err != nil {
			return fmt.Errorf("item %d: %w", i, err)
		}
		if keywords["uniqueItems"] == true {
			text, _ := json.Marshal(item) // it came from JSON, and members are written in order
			if seen[string(text)] {
				return fmt.Errorf("item %d repeats an earlier one", i)
			}
			seen[string(text)] = true
		}
	}
	return nil
}

func (v *validation) checkObject(keywords, members map[string]any) error {
	required, _ := keywords["required"].([]any)
	for _, name := range required {
		if _, ok := members[name.(string)]; !ok {
			return fmt.Errorf("%s is missing", show(name))
		}
	}
	properties, _ := keywords["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		node, known := properties[name]
		if !known {
			node = keywords["additionalProperties"]
		} else if v.nullIsAbsent && members[name] == nil && !slices.Contains(required, any(name)) {
			continue
		}
		err := v.check(keywords["propertyNames"], name)
		if err == nil {
			err = v.check(node, members[name])
		}
		if err != nil {
			return fmt.Errorf("%s: %w", show(name), err)
		}
	}
	return nil
}

func (v *validation) checkCombined(keywords map[string]any, value any) error {
	all, _ := keywords["allOf"].([]any)
	all = slices.Clip(all)
	if ref, ok := keywords["$ref"].(string); ok {
		all = append(all, v.resolve(ref))
	}
	if condition, ok := keywords["if"]; ok && v.check(condition, value) == nil {
		all = append(all, keywords["then"])
	} else if ok {
		all = append(all, keywords["else"])
	}
	for _, node := range all {
		if err := v.check(node, value); err != nil {
			return err
		}
	}
	if node, ok := keywords["not"]; ok && v.check(node, value) == nil {
		return fmt.Errorf("must not match %s", show(node))
	}
	for _, keyword := range [...]string{"anyOf", "oneOf"} {
		choices, ok := keywords[keyword].([]any)
		matches := 0
		for _, node := range choices {
			if v.check(node, value) == nil {
				matches++
			}
		}
		if ok && (matches == 0 || matches > 1 && keyword == "oneOf") {
			return fmt.Errorf("matches %d of the choices in %s: %s", matches, keyword, show(choices))
		}
	}
	return nil
}
