package mcpwire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/perdure/perdure/fetch"
)

// headerArguments finds the arguments that a schema wants repeated in headers: the path of each,
// under its header's name.
func headerArguments(schema json.RawMessage) (map[string][]string, error) {
	const mark, deepest = "x-mcp-header", 32
	if !strings.Contains(string(schema), mark) {
		return nil, nil
	}
	found := map[string][]string{}
	var visit func(node any, path []string) error
	visit = func(node any, path []string) error {
		field, _ := node.(object)
		if given, marked := field[mark]; marked && len(path) > 0 {
			name, _ := given.(string)
			switch key := "mcp-param-" + strings.ToLower(name); {
			case !IsToken(name) || found[key] != nil:
				return fmt.Errorf("%s %.80q is not a header name, or is used twice", mark, name)
			case field["type"] != "string" && field["type"] != "integer" && field["type"] != "boolean":
				return fmt.Errorf("%s %.80q is not on a string, an integer or a boolean", mark, name)
			default:
				found[key] = path
			}
		}
		if len(path) > deepest {
			return errors.New("its input schema is nested too deeply")
		}
		properties, _ := field["properties"].(object)
		for name, child := range properties {
			if err := visit(child, append(slices.Clip(path), name)); err != nil {
				return err
			}
		}
		return nil
	}
	var root any
	if err := json.Unmarshal(schema, &root); err != nil {
		return nil, err
	}
	return found, visit(root, nil)
}

func callHeader(tool Tool, arguments json.RawMessage) fetch.Header {
	header := fetch.Header{"mcp-name": headerValue(tool.Name)}
	paths, err := headerArguments(tool.InputSchema)
	var all any
	if err != nil || len(paths) == 0 || json.Unmarshal(arguments, &all) != nil {
		return header
	}
	for name, path := range paths {
		value := all
		for _, key := range path {
			parent, _ := value.(object)
			value = parent[key]
		}
		switch value := value.(type) {
		case string:
			header[name] = headerValue(value)
		case bool:
			header[name] = strconv.FormatBool(value)
		case float64:
			header[name] = strconv.FormatFloat(value, 'f', -1, 64)
		}
	}
	return header
}

// headerValue encodes a text that a header could not carry unchanged.
func headerValue(text string) string {
	const prefix, suffix = "=?base64?", "?="
	if IsPlain(text) && text == strings.TrimSpace(text) && (!strings.HasPrefix(text, prefix) || !strings.HasSuffix(text, suffix)) {
		return text
	}
	return prefix + base64.StdEncoding.EncodeToString([]byte(text)) + suffix
}

// IsPlain reports whether a text is printable ASCII.
func IsPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// IsToken reports whether a text can be the name of a header.
func IsToken(text string) bool {
	return text != "" && IsPlain(text) && !strings.ContainsAny(text, ` "(),/:;<=>?@[\]{}`)
}
