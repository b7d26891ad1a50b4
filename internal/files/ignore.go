package files

import (
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const maxIgnoreFile = 1 << 20

// ignores are the rules of one ignore file, in front of those that they override.
type ignores struct {
	outer *ignores
	// base is the length of the folder's path with its slash: what to strip from a path below it.
	base  int
	rules []ignoreRule
}

type ignoreRule struct {
	pattern string
	// prefix and suffix are the literal ends of the pattern, which rule out most names quickly.
	prefix, suffix               string
	negated, foldersOnly, rooted bool
}

// with adds the rules in text, which apply below folder.
func (outer *ignores) with(folder, text string) *ignores {
	set := &ignores{outer: outer, base: len(join(folder, ""))}
	for line := range strings.Lines(strings.TrimPrefix(text, byteOrder)) {
		if rule, ok := parseIgnoreRule(line); ok {
			set.rules = append(set.rules, rule)
		}
	}
	if len(set.rules) == 0 {
		return outer
	}
	return set
}

// gitToGlob respells what gitignore and doublestar read differently.
var gitToGlob = [...]string{
	`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`, "[]", `[\]`, "[!]", `[!\]`,
	"[:alpha:]", "a-zA-Z", "[:digit:]", "0-9", "[:alnum:]", "a-zA-Z0-9", "[:upper:]", "A-Z",
	"[:lower:]", "a-z", "[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t\n\r", "[:blank:]", " \t",
}

func parseIgnoreRule(line string) (rule ignoreRule, ok bool) {
	line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
	pattern := strings.TrimRight(line, " ")
	if escapes := len(pattern) - len(strings.TrimRight(pattern, `\`)); escapes%2 == 1 && pattern != line {
		pattern += " "
	}
	if strings.HasPrefix(pattern, "#") {
		return rule, false
	}
	pattern, rule.negated = strings.CutPrefix(pattern, "!")
	pattern, rule.foldersOnly = strings.CutSuffix(pattern, "/")
	rule.rooted = strings.Contains(pattern, "/")
	pattern = strings.TrimPrefix(pattern, "/")
	if strings.ContainsAny(pattern, "{}[") {
		pattern = strings.NewReplacer(gitToGlob[:]...).Replace(pattern)
	}
	if strings.HasSuffix(pattern, "/**") {
		pattern += "/*" // to git, a/** is what lies inside a, and not a itself
	}
	const special = `*?[]\`
	rule.pattern, rule.prefix = pattern, pattern
	if first := strings.IndexAny(pattern, special); first >= 0 {
		rule.prefix = pattern[:first]
		rule.suffix = strings.TrimPrefix(pattern[strings.LastIndexAny(pattern, special)+1:], "/")
	}
	return rule, pattern != "" && doublestar.ValidatePattern(pattern)
}

// ignored reports git's verdict on a path whose folder is not ignored: the last rule to match wins.
func (outer *ignores) ignored(path, name string, folder bool) bool {
	for set := outer; set != nil; set = set.outer {
		for i := len(set.rules) - 1; i >= 0; i-- {
			rule, subject := &set.rules[i], name
			if rule.rooted {
				subject = path[set.base:]
			}
			if (folder || !rule.foldersOnly) && strings.HasPrefix(subject, rule.prefix) &&
				strings.HasSuffix(subject, rule.suffix) && doublestar.MatchUnvalidated(rule.pattern, subject) {
				return !rule.negated
			}
		}
	}
	return false
}
