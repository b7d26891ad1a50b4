package skills

import (
	"errors"
	"strconv"
	"strings"

	"github.com/perdure/perdure/tools/internal/plain"
)

// parse reads a SKILL.md. It takes the two top-level strings that it needs from the front matter,
// and nothing else. A YAML library would add half a megabyte to a module, and refuse the unquoted
// colons that many real files have.
func parse(content string) (Draft, error) {
	text, err := plain.File(content)
	if err != nil {
		return Draft{}, err
	}
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if strings.TrimSpace(first) != "---" {
		return Draft{}, errors.New("it must start with front matter: a line of ---, name and description, and --- again")
	}
	fields := map[string][]string{}
	key, margin := "", -1
	for {
		if rest == "" {
			return Draft{}, errors.New("its front matter must end with a line of ---")
		}
		var line string
		line, rest, _ = strings.Cut(rest, "\n")
		trimmed := strings.TrimSpace(line)
		indent := strings.Index(line, trimmed)
		if trimmed == "" || trimmed[0] == '#' && indent <= max(margin, 0) {
			continue
		}
		if margin < 0 {
			margin = indent
		}
		if indent <= margin && (trimmed == "---" || trimmed == "...") {
			break
		}
		if name, value, ok := strings.Cut(trimmed, ":"); ok && indent <= margin && isKey(name) {
			key = strings.ToLower(strings.Trim(name, "\"' \t"))
			fields[key] = []string{strings.TrimSpace(value)}
		} else {
			fields[key] = append(fields[key], trimmed)
		}
	}
	draft := Draft{Name: scalar(fields["name"]), Description: scalar(fields["description"]), Body: strings.TrimSpace(rest)}
	if draft.Description == "" {
		return draft, errors.New("its front matter has no description")
	}
	if runes := []rune(draft.Description); len(runes) > maxDescription {
		draft.Description = string(runes[:maxDescription-1]) + "…"
	}
	return draft, nil
}

// isKey tells a key from a wrapped line of text that happens to hold a colon.
func isKey(name string) bool { return !strings.ContainsAny(strings.TrimSpace(name), " \t") }

// scalar reads a plain, quoted or block scalar, from its trimmed lines, as one line.
func scalar(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	if header := uncomment(lines[0]); header != "" && strings.Contains("|>", header[:1]) && strings.Trim(header[1:], "+-0123456789") == "" {
		return plain.Line(strings.Join(lines[1:], " "))
	}
	if text, ok := unquote(strings.TrimSpace(strings.Join(lines, "\n"))); ok {
		return plain.Line(text)
	}
	for i := range lines {
		lines[i] = uncomment(lines[i])
	}
	return plain.Line(strings.Join(lines, " "))
}

// uncomment drops a comment. Unlike YAML it keeps "#12" and "#general", which are meant as text.
func uncomment(line string) string {
	line, _, _ = strings.Cut(strings.ReplaceAll(" "+line, "\t", " "), " # ")
	return strings.TrimSpace(line)
}

// unquote reports false unless the whole value is one quoted string, perhaps with a comment after it.
func unquote(value string) (string, bool) {
	if value == "" || value[0] != '"' && value[0] != '\'' {
		return "", false
	}
	var text strings.Builder
	for quote, rest := value[0], value[1:]; rest != ""; {
		switch {
		case quote == '\'' && strings.HasPrefix(rest, "''"):
			text.WriteByte('\'')
			rest = rest[2:]
		case rest[0] == quote:
			after := strings.TrimSpace(rest[1:])
			return text.String(), after == "" || after[0] == '#'
		case quote == '"' && rest[0] == '\\' && len(rest) > 1:
			if r, _, tail, err := strconv.UnquoteChar(rest, '"'); err == nil {
				text.WriteRune(r)
				rest = tail
			} else if rest[1] == '\n' {
				rest = rest[2:]
			} else {
				if rest[1] != ' ' && rest[1] != '/' {
					text.WriteByte('\\') // no escape: a Windows path, most likely
				}
				rest = rest[1:]
			}
		default:
			text.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	return "", false
}
