//go:build !wasip1

package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/settings"
	"github.com/perdure/perdure/model"
)

// source is a settings file as it was read.
type source struct {
	path string
	text []byte
}

// plain is the text with one kind of line end.
func (s source) plain() string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(s.text))
}

// errorAt names the nth line, counting from zero, that matches pattern and is no comment.
func (s source) errorAt(pattern string, nth int, format string, args ...any) error {
	matcher := regexp.MustCompile(pattern)
	for i, line := range strings.Split(s.plain(), "\n") {
		if line = strings.TrimSpace(line); !strings.HasPrefix(line, "#") && matcher.MatchString(line) {
			if nth--; nth < 0 {
				return fmt.Errorf("%s:%d: %s", s.path, i+1, fmt.Sprintf(format, args...))
			}
		}
	}
	return fmt.Errorf("%s: %s", s.path, fmt.Sprintf(format, args...))
}

func (s source) parse() (*settings.Settings, error) {
	var f settings.Settings
	err := toml.NewDecoder(strings.NewReader(s.plain())).DisallowUnknownFields().Decode(&f)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("%s:%d: unknown key %s", s.path, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		return nil, fmt.Errorf("%s:%d: %s", s.path, line, strings.TrimPrefix(malformed.Error(), "toml: "))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.path, err)
	}
	for i, rule := range f.Approvals {
		if rule.Tool == "" || !slices.Contains([]core.Action{core.Allow, core.Ask, core.Deny}, rule.Action) {
			return nil, s.errorAt(`^\[\[\s*approvals`, i, `an approval rule needs a tool, and the action "allow", "ask" or "deny"`)
		}
	}
	for name, server := range f.MCP {
		if err := server.Check(name, nil); err != nil {
			return nil, s.errorAt(`mcp\W+`+regexp.QuoteMeta(name), 0, "%v", err)
		}
	}
	if !slices.Contains([]string{"", "auto", "full", "reduced", "none"}, f.Sandbox.Level) {
		return nil, s.errorAt(`level\s*=`, 0, `the sandbox's level is "auto", "full", "reduced" or "none"`)
	}
	if !slices.Contains([]model.Thinking{"", model.ThinkingOff, model.ThinkingLow, model.ThinkingMedium, model.ThinkingHigh}, f.Model.Thinking) {
		return nil, s.errorAt(`thinking\s*=`, 0, `thinking is "off", "low", "medium" or "high"`)
	}
	return &f, nil
}

// expand replaces ${NAME} in every string of value. $${ stands for a plain ${.
func (s source) expand(value reflect.Value, lookup func(string) string) (err error) {
	switch value.Kind() {
	case reflect.String:
		if !strings.Contains(value.String(), "${") {
			return nil
		}
		value.SetString(regexp.MustCompile(`\$\$\{|\$\{\w+\}`).ReplaceAllStringFunc(value.String(), func(ref string) string {
			if ref == "$${" {
				return "${"
			}
			name := ref[2 : len(ref)-1]
			if lookup(name) == "" {
				err = s.errorAt(regexp.QuoteMeta(ref), 0, "the variable %s is not set", name)
			}
			return lookup(name)
		}))
	case reflect.Struct:
		for i := 0; i < value.NumField() && err == nil; i++ {
			err = s.expand(value.Field(i), lookup)
		}
	case reflect.Slice:
		for i := 0; i < value.Len() && err == nil; i++ {
			err = s.expand(value.Index(i), lookup)
		}
	case reflect.Map:
		for members := value.MapRange(); err == nil && members.Next(); {
			member := reflect.New(value.Type().Elem()).Elem()
			member.Set(members.Value())
			err = s.expand(member, lookup)
			value.SetMapIndex(members.Key(), member)
		}
	}
	return err
}

// resolve makes a path of the file absolute.
func (s source) resolve(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok {
		return filepath.Join(userHome(), rest)
	}
	if filepath.IsAbs(path) || strings.HasPrefix(path, "${") {
		return path
	}
	return filepath.Join(filepath.Dir(s.path), path)
}

// overlay puts what a later file sets over an earlier one's. Its list items come first, since the
// first approval rule that matches wins.
func overlay(into, later reflect.Value) {
	switch {
	case later.IsZero():
	case later.Kind() == reflect.Struct:
		for i := range later.NumField() {
			overlay(into.Field(i), later.Field(i))
		}
	case later.Kind() == reflect.Slice:
		into.Set(reflect.AppendSlice(later, into))
	case later.Kind() == reflect.Map && !into.IsNil():
		for key, value := range later.Seq2() {
			into.SetMapIndex(key, value)
		}
	default:
		into.Set(later)
	}
}
