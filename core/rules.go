package core

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/perdure/perdure/env"
)

// Action is what a [Rule] decides.
type Action string

// The actions.
const (
	Allow Action = "allow"
	Ask   Action = "ask"
	Deny  Action = "deny"
)

// Rule decides about the calls that match it. In its patterns '*' stands for any run of characters.
//
// A shell command can hide another, so a rule that allows one matches only a command with no
// operators, substitutions or redirections, unless its pattern is just "*" or has no '*'. A rule that
// asks or denies matches any part of a compound command. Rules guard against mistakes; it is the
// sandbox that confines.
type Rule struct {
	Tool string `json:"tool"`
	// Args maps argument names to patterns, which must all match. An argument that is not a string
	// is matched as JSON, and one named "path" after it has been cleaned.
	Args   map[string]string `json:"args,omitempty"`
	Action Action            `json:"action"`
}

const shellOperators = ";&|`$()<>{}\n\r"

func checkRules(rules []Rule) error {
	for i, rule := range rules {
		if rule.Tool == "" || !slices.Contains([]Action{Allow, Ask, Deny}, rule.Action) {
			return fmt.Errorf("%w: approval rule %d needs a tool and the action allow, ask or deny", ErrInvalid, i+1)
		}
	}
	return nil
}

// decide returns "" if the answer depends on an environment that is not known yet.
func (r *run) decide(tool *Tool, args json.RawMessage, info *env.Info) Action {
	action, own := r.space.decide(tool, args, info), firstRule(r.rec.Settings.Approvals, tool, args)
	if action != Deny && (own == Ask || own == Deny) {
		return own
	}
	return action
}

// firstRule returns the action of the first rule that matches, or "".
func firstRule(rules []Rule, tool *Tool, args json.RawMessage) Action {
	var values map[string]json.RawMessage
	for _, rule := range rules {
		if !matches(rule.Tool, tool.Name) {
			continue
		}
		if values == nil && len(rule.Args) > 0 {
			_ = json.Unmarshal(args, &values) // arguments that are no object match nothing, and fail validation
		}
		if rule.matchesArgs(tool, values) {
			return rule.Action
		}
	}
	return ""
}

func (s *Space) decide(tool *Tool, args json.RawMessage, info *env.Info) Action {
	switch ruled := firstRule(s.cfg.Agent.Approvals, tool, args); {
	case ruled != "":
		return ruled
	case tool.Ask:
		return Ask
	case !tool.Shell || s.env == nil:
		return Allow
	case info == nil:
		return ""
	case info.Shell && info.Sandbox == env.SandboxNone:
		return Ask
	default:
		return Allow
	}
}

func (r *Rule) matchesArgs(tool *Tool, values map[string]json.RawMessage) bool {
	for name, pattern := range r.Args {
		text := string(values[name])
		_ = json.Unmarshal(values[name], &text) // any other value stays JSON
		readings := []string{text}
		switch shell := tool.Shell && name == "command"; {
		case shell && r.Action == Allow:
			if pattern != "*" && strings.Contains(pattern, "*") && strings.ContainsAny(text, shellOperators) {
				return false
			}
		case shell:
			for _, part := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(shellOperators, r) }) {
				readings = append(readings, strings.Join(strings.Fields(part), " "))
			}
		case name == "path":
			readings = pathReadings(text, r.Action != Allow)
		}
		if !slices.ContainsFunc(readings, func(reading string) bool { return matches(pattern, reading) }) {
			return false
		}
	}
	return true
}

// pathReadings cleans a path. Where the workspace starts in a path that is not relative to it is not
// known here, so a rule that holds a call back tries each of its tails.
func pathReadings(name string, wary bool) []string {
	const mostTails = 256
	name = path.Clean(name)
	readings := []string{name}
	for outside := path.IsAbs(name) || strings.HasPrefix(name, "../"); wary && outside && len(readings) < mostTails; {
		if _, name, outside = strings.Cut(name, "/"); outside {
			readings = append(readings, name)
		}
	}
	return readings
}
