package skills

import (
	"cmp"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/tools/internal/plain"
	"github.com/perdure/perdure/tools/internal/tally"
)

// A skill's text is kept apart from what lists show of it. Nothing here is ever deleted.
var (
	skillDocs   = durable.NewDocument[Skill]("skills.skill", 1).Shared()     // at NAME
	versionDocs = durable.NewDocument[Version]("skills.version", 1).Shared() // at NAME/VERSION
	textDocs    = durable.NewDocument[content]("skills.text", 1).Shared()    // at NAME/VERSION
)

var saved = tally.Tally{
	Doc: durable.NewDocument[int64]("skills.tally", 1).Shared(), Limit: maxInSpace,
	Count: func(tx *durable.Tx) int { return len(skillDocs.List(tx, durable.Page{})) },
}

// Version is one revision of a skill in the space.
type Version struct {
	Version int `json:"version"`
	// Origin is "user" or "agent", and Conversation is where the agent wrote it.
	Origin       string    `json:"origin"`
	Conversation string    `json:"conversation,omitempty"`
	Note         string    `json:"note,omitempty"`
	Created      time.Time `json:"created"`
}

type content struct {
	Description string `json:"description"`
	Body        string `json:"body"`
}

// Draft is the input of the endpoint "save". In a revision, an empty description or body is kept.
type Draft struct {
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	Body        string `json:"body,omitempty"`
	// Text is a whole SKILL.md, in place of the fields above.
	Text string `json:"text,omitempty"`
	// Note says what changed.
	Note string `json:"note,omitempty"`
}

const (
	byUser  = "user"
	byAgent = "agent"
)

// editor changes the space's skills in one transaction. A method that fails has changed nothing.
type editor struct {
	library
	tx                   *durable.Tx
	origin, conversation string
}

func versionKey(name string, version int) string { return fmt.Sprintf("%s/%04d", name, version) }

func checkName(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.Contains("-"+name+"-", "--") ||
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return fmt.Errorf("%w: a skill's name is 1 to %d lower-case letters, digits and single inner hyphens, not %.80q", core.ErrInvalid, maxNameBytes, name)
	}
	return nil
}

// aged archives a skill that has gone stale. That follows from the clock, so it needs no timer or write.
func (l library) aged(tx *durable.Tx, s Skill) Skill {
	cutoff := tx.Now().Add(-l.StaleAfter)
	s.Stale = s.Origin == byAgent && !s.Pinned && !s.Archived && s.Updated.Before(cutoff) && s.LastUsed.Before(cutoff)
	s.Archived = s.Archived || s.Stale
	return s
}

func (e editor) open(name string) (Skill, error) {
	skill, ok := skillDocs.At(name).Get(e.tx)
	if !ok {
		return skill, fmt.Errorf("%w in the space; a skill that is a file is changed where it lies", notFound(name))
	}
	if skill.Pinned && e.origin == byAgent {
		return skill, fmt.Errorf("%w: the user has pinned the skill %s, so it cannot be changed", core.ErrConflict, name)
	}
	return skill, nil
}

func (e editor) put(skill Skill) Skill {
	skill.Updated = e.tx.Now().UTC()
	skillDocs.At(skill.Name).Set(e.tx, skill)
	return skill
}

func loadText(tx *durable.Tx, name string, version int) (content, error) {
	text, ok := textDocs.At(versionKey(name, version)).Get(tx)
	if !ok {
		return text, fmt.Errorf("version %d of the %w", version, notFound(name))
	}
	return text, nil
}

// save adds a version, unless it would be the same as the current one, and takes the skill out of the archive.
func (e editor) save(d Draft) (Skill, error) {
	const maxNote = 500
	if err := checkName(d.Name); err != nil {
		return Skill{}, err
	}
	skill, err := e.open(d.Name)
	var old content
	switch {
	case skill.Name == "":
		skill, err = Skill{Name: d.Name, Source: Space, Origin: e.origin, Created: e.tx.Now().UTC()}, nil
	case err == nil:
		old, err = loadText(e.tx, skill.Name, skill.Version)
	}
	text := content{cmp.Or(plain.Line(d.Description), old.Description), cmp.Or(strings.TrimSpace(d.Body), old.Body)}
	switch {
	case err != nil:
		return Skill{}, err
	case text.Description == "" || text.Body == "":
		return Skill{}, fmt.Errorf("%w: a new skill needs a description and a body", core.ErrInvalid)
	case utf8.RuneCountInString(text.Description) > maxDescription || len(text.Body) > maxBodyBytes:
		return Skill{}, fmt.Errorf("%w: a description may have %d characters, and a body %d KiB", core.ErrLimit, maxDescription, maxBodyBytes>>10)
	case skill.Version == 0 && !saved.Add(e.tx):
		return Skill{}, fmt.Errorf("%w: a space may have %d skills; revise one of them", core.ErrLimit, maxInSpace)
	case text == old:
	case skill.Version == maxVersions:
		return Skill{}, fmt.Errorf("%w: a skill may have %d versions; save it under another name", core.ErrLimit, maxVersions)
	default:
		skill.Version++
		key := versionKey(skill.Name, skill.Version)
		textDocs.At(key).Set(e.tx, text)
		versionDocs.At(key).Set(e.tx, Version{skill.Version, e.origin, e.conversation, plain.Shorten(plain.Line(d.Note), maxNote), e.tx.Now().UTC()})
	}
	skill.Description, skill.Archived = text.Description, false
	return e.put(skill), nil
}

// edit saves a version in which the one occurrence of a text in the body is replaced.
func (e editor) edit(d Draft, oldText, newText string) (Skill, error) {
	skill, err := e.open(d.Name)
	if err != nil {
		return Skill{}, err
	}
	text, err := loadText(e.tx, skill.Name, skill.Version)
	if n := strings.Count(text.Body, oldText); err != nil || n != 1 || oldText == "" {
		return Skill{}, cmp.Or(err, fmt.Errorf("%w: old_text must occur once in the body, not %d times", core.ErrInvalid, n))
	}
	if d.Body = strings.Replace(text.Body, oldText, newText, 1); strings.TrimSpace(d.Body) == "" {
		return Skill{}, fmt.Errorf("%w: that would leave the skill without a body", core.ErrInvalid)
	}
	return e.save(d)
}

// rollback saves an earlier text as a new version, so that it too can be undone.
func (e editor) rollback(name string, version int) (Skill, error) {
	text, err := loadText(e.tx, name, version)
	if err != nil {
		return Skill{}, err
	}
	return e.save(Draft{Name: name, Description: text.Description, Body: text.Body, Note: fmt.Sprint("back to version ", version)})
}

func (e editor) change(name string, fn func(*Skill)) (Skill, error) {
	skill, err := e.open(name)
	if err != nil {
		return Skill{}, err
	}
	fn(&skill)
	return e.put(skill), nil
}

func (e editor) archive(name string, archived bool) (Skill, error) {
	return e.change(name, func(s *Skill) { s.Archived = archived })
}
