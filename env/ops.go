package env

import (
	"encoding/json"
	"fmt"
)

// Args are the arguments of one kind of operation. An [Op] carries them as JSON.
type Args interface{ Kind() string }

// Bash runs a shell command in the workspace.
type Bash struct {
	Command string  `json:"command" jsonschema:"the command, run by bash in the workspace folder with nothing on standard input; background processes are stopped when it ends"`
	Timeout float64 `json:"timeout,omitempty" jsonschema:"seconds after which the command and everything it started are stopped; default 600"`
}

// Read shows a text file with line numbers, or a PNG, JPEG, GIF or WebP image. It changes nothing.
type Read struct {
	Path   string `json:"path" jsonschema:"the file, relative to the workspace"`
	Offset int    `json:"offset,omitempty" jsonschema:"the first line to show, counted from 1"`
	Limit  int    `json:"limit,omitempty" jsonschema:"the most lines to show; default 2000"`
}

// Write creates or replaces a file, and the folders above it.
type Write struct {
	Path    string `json:"path" jsonschema:"the file, relative to the workspace; missing folders are created"`
	Content string `json:"content" jsonschema:"the whole new content"`
}

// Edit replaces the one occurrence of a text in a file.
type Edit struct {
	Path    string `json:"path" jsonschema:"the file, relative to the workspace"`
	OldText string `json:"old_text" jsonschema:"the exact text to replace, without line numbers; it must occur exactly once"`
	NewText string `json:"new_text" jsonschema:"the text to put in its place"`
}

// Grep searches the lines of the text files that git would not ignore. It changes nothing.
type Grep struct {
	Pattern    string `json:"pattern" jsonschema:"a regular expression in RE2 syntax, matched against each line"`
	Path       string `json:"path,omitempty" jsonschema:"the file or folder to search; default the whole workspace"`
	Glob       string `json:"glob,omitempty" jsonschema:"search only files that match, such as *.go or src/**/*.{ts,tsx}"`
	IgnoreCase bool   `json:"ignore_case,omitempty" jsonschema:"match upper and lower case alike"`
	Literal    bool   `json:"literal,omitempty" jsonschema:"take the pattern as plain text"`
	Context    int    `json:"context,omitempty" jsonschema:"lines to show before and after each match"`
	Limit      int    `json:"limit,omitempty" jsonschema:"the most matches to show; default 100"`
}

// Find lists the files that match a glob and that git would not ignore. It changes nothing.
type Find struct {
	Pattern string `json:"pattern" jsonschema:"a glob such as *.go or src/**/*.{ts,tsx}; one with no slash matches file names at any depth"`
	Path    string `json:"path,omitempty" jsonschema:"the folder to search; default the whole workspace"`
	Limit   int    `json:"limit,omitempty" jsonschema:"the most paths to show; default 1000"`
}

// Ls lists one folder: a name a line, in order, with "/" after each folder. It changes nothing.
type Ls struct {
	Path  string `json:"path,omitempty" jsonschema:"the folder; default the workspace itself"`
	Limit int    `json:"limit,omitempty" jsonschema:"the most names to show; default 500"`
}

// Raw fetches the exact text of a file, for extensions and not for the model. It changes nothing.
// [Result.NotFound] is set if there is no such file, and [Result.Truncated] if the text was cut.
type Raw struct {
	Path string `json:"path"`
	// MaxBytes bounds the text, which is cut between characters. The default and most is 1 MiB.
	MaxBytes int `json:"max_bytes,omitempty"`
}

// The values of [Op.Kind].
const (
	KindBash  = "bash"
	KindRead  = "read"
	KindWrite = "write"
	KindEdit  = "edit"
	KindGrep  = "grep"
	KindFind  = "find"
	KindLs    = "ls"
	KindRaw   = "raw"
)

// Kind returns [KindBash].
func (Bash) Kind() string { return KindBash }

// Kind returns [KindRead].
func (Read) Kind() string { return KindRead }

// Kind returns [KindWrite].
func (Write) Kind() string { return KindWrite }

// Kind returns [KindEdit].
func (Edit) Kind() string { return KindEdit }

// Kind returns [KindGrep].
func (Grep) Kind() string { return KindGrep }

// Kind returns [KindFind].
func (Find) Kind() string { return KindFind }

// Kind returns [KindLs].
func (Ls) Kind() string { return KindLs }

// Kind returns [KindRaw].
func (Raw) Kind() string { return KindRaw }

// Changes reports whether an operation of this kind can change anything, and so needs an [ID].
func Changes(kind string) bool {
	return kind == KindBash || kind == KindWrite || kind == KindEdit || kind == KindMCP
}

// Decode returns the operation's arguments as the struct that belongs to its kind.
func (op Op) Decode() (Args, error) {
	switch op.Kind {
	case KindBash:
		return decode[Bash](op.Args)
	case KindRead:
		return decode[Read](op.Args)
	case KindWrite:
		return decode[Write](op.Args)
	case KindEdit:
		return decode[Edit](op.Args)
	case KindGrep:
		return decode[Grep](op.Args)
	case KindFind:
		return decode[Find](op.Args)
	case KindLs:
		return decode[Ls](op.Args)
	case KindRaw:
		return decode[Raw](op.Args)
	case KindMCP, KindMCPSafe:
		args, err := decode[MCP](op.Args)
		if err == nil && args.Kind() != op.Kind {
			return nil, fmt.Errorf("these are not the arguments of %s", op.Kind)
		}
		return args, err
	case KindScript:
		return decode[Script](op.Args)
	}
	return nil, fmt.Errorf("this environment has no operation %.40q", op.Kind)
}

func decode[A Args](data json.RawMessage) (Args, error) {
	var args A
	if len(data) > 0 {
		if err := json.Unmarshal(data, &args); err != nil {
			return nil, fmt.Errorf("bad arguments for %s: %w", args.Kind(), err)
		}
	}
	return args, nil
}
