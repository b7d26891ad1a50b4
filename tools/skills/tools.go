package skills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/tools/internal/isolation"
)

type loadArgs struct {
	Name string `json:"name,omitempty" jsonschema:"the skill; leave out to list all, new and archived ones included"`
	File string `json:"file,omitempty" jsonschema:"another file of the skill, such as references/api.md"`
}

type writeArgs struct {
	Action      string `json:"action,omitempty" jsonschema:"save (the default), edit, rollback, archive or restore"`
	Name        string `json:"name" jsonschema:"lower-case letters, digits and hyphens"`
	Description string `json:"description,omitempty" jsonschema:"what it does and when to use it"`
	Body        string `json:"body,omitempty" jsonschema:"for save: the whole instructions, in Markdown"`
	OldText     string `json:"old_text,omitempty" jsonschema:"for edit: a text that occurs once in the body"`
	NewText     string `json:"new_text,omitempty"`
	Version     int    `json:"version,omitempty" jsonschema:"for rollback"`
	Note        string `json:"note,omitempty" jsonschema:"what changed and why"`
}

func (l library) tools() []core.Tool {
	load := core.NewTool("skill", "Load a skill's instructions, or list the skills.", l.load).Safe()
	write := core.NewTool("skill_write", "Keep a procedure that worked as a skill for later conversations, or correct one. "+
		"Every version is kept.", l.write).Safe()
	write.Ask, write.Sequential = l.Ask, true
	return []core.Tool{load, write}
}

func (l library) load(ctx context.Context, call *core.Call, args loadArgs) (string, error) {
	l, err := l.seenBy(ctx, call.Conversation())
	if err != nil {
		return "", err
	}
	s := call.Conversation().Space()
	if args.Name == "" {
		return l.catalog(ctx, s)
	}
	skill, err := l.find(ctx, s, args.Name, "")
	switch {
	case err != nil:
		return "", err
	case skill.Source == Space && args.File != "":
		return "", errors.New("a skill that is kept in the space has no other files")
	case skill.Archived && !skill.Stale:
		return "", fmt.Errorf("the skill %s is archived; restore it with skill_write if the user wants it", skill.Name)
	case skill.Source == Space:
		return use(ctx, call, skill)
	}
	f := l.folderOf(s, skill)
	text, err := readFile(ctx, f, skill, args.File)
	if err != nil || args.File != "" {
		return text, err
	}
	where := "It lies in the workspace's folder " + skill.Path + "; its relative paths start there."
	if skill.Source == User {
		where = "It lies outside the workspace: read its files with this tool, and copy a script into the workspace to run it."
	}
	if files := slices.DeleteFunc(f.files(ctx, skill.Path), func(name string) bool { return name == skillFile }); len(files) > 0 {
		where += " Its files: " + strings.Join(files, ", ")
	}
	return "[Skill " + skill.Name + ". " + where + "]\n\n" + text, nil
}

// use counts one use, however often the call runs. That also brings a stale skill back.
func use(ctx context.Context, call *core.Call, skill Skill) (string, error) {
	version, err := core.Commit(ctx, call, "use", func(tx *durable.Tx) (int, error) {
		stored := skillDocs.At(skill.Name).Edit(tx)
		stored.Uses, stored.LastUsed = stored.Uses+1, tx.Now().UTC()
		return stored.Version, nil
	})
	if err != nil {
		return "", err
	}
	text, err := textDocs.At(versionKey(skill.Name, version)).Read(ctx, call.Conversation())
	return fmt.Sprintf("[Skill %s, version %d. If it proves wrong, correct it with skill_write.]\n\n%s", skill.Name, version, text.Body), err
}

func (l library) catalog(ctx context.Context, s *core.Space) (string, error) {
	list, err := l.list(ctx, s)
	var text strings.Builder
	var archived []string
	for _, skill := range list.Skills {
		if skill.offered() {
			text.WriteString(skill.line())
		} else if !skill.Shadowed {
			archived = append(archived, skill.Name)
		}
	}
	if len(archived) > 0 {
		text.WriteString("\nArchived: " + strings.Join(archived, ", "))
	}
	for _, problem := range list.Problems {
		text.WriteString("\nNot usable: " + problem)
	}
	return cmp.Or(strings.TrimSpace(text.String()), "There are no skills."), err
}

func (l library) write(ctx context.Context, call *core.Call, args writeArgs) (core.Result, error) {
	if err := isolation.Refuse(ctx, call); err != nil {
		return core.Result{}, err
	}
	result, err := core.Commit(ctx, call, "write", func(tx *durable.Tx) (core.Result, error) {
		skill, err := args.apply(editor{l, tx, byAgent, call.Conversation().Name()})
		if err != nil {
			return core.Result{Text: err.Error(), Failed: true}, nil //nolint:nilerr // the refusal is the result
		}
		if skill.Archived {
			return core.Result{Text: "The skill " + skill.Name + " is archived."}, nil
		}
		return core.Result{Text: fmt.Sprintf("The skill %s is at version %d.", skill.Name, skill.Version)}, nil
	})
	if err == nil && !result.Failed {
		if first, err := l.find(ctx, call.Conversation().Space(), args.Name, ""); err == nil && first.Source != Space {
			result.Text += fmt.Sprintf(" But the %s's skill of that name is used in its place.", first.Source)
		}
	}
	return result, err
}

func (a writeArgs) apply(e editor) (Skill, error) {
	draft := Draft{Name: a.Name, Description: a.Description, Body: a.Body, Note: a.Note}
	switch {
	case a.Action == "edit", a.Action == "" && a.OldText != "":
		return e.edit(draft, a.OldText, a.NewText)
	case a.Action == "save", a.Action == "":
		return e.save(draft)
	case a.Action == "rollback":
		return e.rollback(a.Name, a.Version)
	case a.Action == "archive", a.Action == "restore":
		return e.archive(a.Name, a.Action == "archive")
	}
	return Skill{}, fmt.Errorf("the action is save, edit, rollback, archive or restore, not %.40q", a.Action)
}
