// Package skills gives the model Agent Skills: instructions that it sees by name and description,
// and loads when it needs them. They come from the workspace, from the user's folder, and from the
// space, where the agent can write its own.
package skills

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/order"
)

// The limits on skills.
const (
	maxNameBytes   = 64
	maxDescription = 1024      // characters; a longer one in a file is cut
	maxBodyBytes   = 256 << 10 // the body of a skill, or one of its files
	maxPerFolder   = 500       // the rest are left out, and reported
	maxInSpace     = 2000      // archived ones included
	maxVersions    = 1000      // of one skill
	// maxPromptBytes bounds the list in the prompt. The model is told how to see the rest.
	maxPromptBytes = 32 << 10

	// defaultStaleAfter is how long a skill of the agent's may go unused before it is archived.
	defaultStaleAfter = 90 * 24 * time.Hour
)

// Source is where a skill is kept.
type Source string

// The sources. Of two skills with one name, that of the earlier source is used.
const (
	Workspace Source = "workspace" // the folder .agents/skills
	User      Source = "user"      // [Options.User]
	Space     Source = "space"
)

// Options configure the extension.
type Options struct {
	// User is the user's own folder of skills, if the host has one.
	User fs.FS
	// Ask makes each of the agent's changes wait for a person's approval.
	Ask bool
	// StaleAfter defaults to 90 days.
	StaleAfter time.Duration
}

// Skill describes a skill.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Source      Source `json:"source"`
	// Path is the folder of a skill that is a file, within the workspace or the user's folder.
	Path string `json:"path,omitempty"`
	// Shadowed says that an earlier source has a skill of this name.
	Shadowed bool `json:"shadowed,omitempty"`

	// The rest is set for the skills of the space.

	// Origin is "user" or "agent": whoever wrote the first version.
	Origin   string    `json:"origin,omitempty"`
	Version  int       `json:"version,omitempty"`
	Uses     int       `json:"uses"`
	LastUsed time.Time `json:"last_used,omitzero"`
	// A pinned skill never goes stale, and the agent cannot change it.
	Pinned bool `json:"pinned,omitempty"`
	// An archived skill is not offered. Stale says that this is only for lack of use.
	Archived bool      `json:"archived,omitempty"`
	Stale    bool      `json:"stale,omitempty"`
	Created  time.Time `json:"created,omitzero"`
	Updated  time.Time `json:"updated,omitzero"`
}

// List is what the endpoint "list" returns.
type List struct {
	Skills []Skill `json:"skills"`
	// Problems name the files that could not be used, and why.
	Problems []string `json:"problems,omitempty"`

	unreachable bool
}

type library struct {
	Options
	// pinnedOnly leaves out the skills of the space that other conversations may have written.
	pinnedOnly bool
}

// seenBy returns the library as a conversation may see it.
func (l library) seenBy(ctx context.Context, conv *core.Conversation) (_ library, err error) {
	l.pinnedOnly, err = conv.Isolated(ctx)
	return l, err
}

func (l library) sees(s Skill) bool { return s.Pinned || !l.pinnedOnly }

// Extension is the tools "skill" and "skill_write", a list of skills in the prompt, and the
// endpoints "list", "get", "save", "pin", "archive" and "rollback".
func Extension(opts Options) core.Extension {
	opts.StaleAfter = cmp.Or(max(opts.StaleAfter, 0), defaultStaleAfter)
	l := library{Options: opts}
	return core.Extension{Name: "skills", Prompt: l.prompt, Tools: l.tools(), Endpoints: l.endpoints()}
}

// list returns the skills of every source in order of name, and then of source.
func (l library) list(ctx context.Context, s *core.Space) (List, error) {
	list := List{Skills: []Skill{}}
	for _, f := range l.folders(s) {
		scan(ctx, f, &list)
	}
	err := s.Engine().View(ctx, func(tx *durable.Tx) error {
		for _, item := range skillDocs.List(tx, durable.Page{}) {
			if l.sees(item.Value) {
				list.Skills = append(list.Skills, l.aged(tx, item.Value))
			}
		}
		return nil
	})
	order.StableBy(list.Skills, func(s *Skill) string { return s.Name })
	for i := 1; i < len(list.Skills); i++ {
		list.Skills[i].Shadowed = list.Skills[i].Name == list.Skills[i-1].Name
	}
	return list, err
}

func (s Skill) offered() bool { return !s.Shadowed && !s.Archived }

func (s Skill) line() string { return "\n- " + s.Name + ": " + s.Description }

func (l library) prompt(ctx context.Context, conv *core.Conversation) (string, error) {
	return conv.Snapshot(ctx, "skills", func() (string, bool, error) {
		l, err := l.seenBy(ctx, conv)
		if err != nil {
			return "", false, err
		}
		list, err := l.list(ctx, conv.Space())
		var lines strings.Builder
		leftOut := 0
		for _, skill := range list.Skills {
			if line := skill.line(); skill.offered() && lines.Len()+len(line) > maxPromptBytes {
				leftOut++
			} else if skill.offered() {
				lines.WriteString(line)
			}
		}
		if leftOut > 0 {
			fmt.Fprintf(&lines, "\n[%d more: call the skill tool without a name to list them all]", leftOut)
		}
		if lines.Len() == 0 {
			return "", !list.unreachable, err
		}
		return "# Skills\nWhen a task matches one of these, first load it with the skill tool, then follow it." + lines.String(), !list.unreachable, err
	})
}

// find returns the skill that a name stands for: in one source, or in the first that has it.
func (l library) find(ctx context.Context, s *core.Space, name string, source Source) (Skill, error) {
	var list List
	shadowed := false
	for _, f := range l.folders(s) {
		if source == "" || source == Space || source == f.source() {
			skill, found := findIn(ctx, f, name, &list)
			if found && source != Space {
				return skill, nil
			}
			shadowed = shadowed || found
		}
	}
	if source == "" || source == Space {
		var skill Skill
		err := s.Engine().View(ctx, func(tx *durable.Tx) error {
			skill, _ = skillDocs.At(name).Get(tx)
			skill = l.aged(tx, skill)
			skill.Shadowed = shadowed
			return nil
		})
		if err != nil || skill.Name != "" && l.sees(skill) {
			return skill, err
		}
	}
	if len(list.Problems) > 0 {
		return Skill{}, fmt.Errorf("%w (%s)", notFound(name), strings.Join(list.Problems[:min(len(list.Problems), 5)], "; "))
	}
	return Skill{}, notFound(name)
}

func notFound(name string) error { return fmt.Errorf("skill %.80q %w", name, core.ErrNotFound) }
