package skills

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
)

// Request is the input of every endpoint but "save".
type Request struct {
	Name string `json:"name,omitempty"`
	// Source narrows "get".
	Source Source `json:"source,omitempty"`
	// Version is the one to "get" or to "rollback" to.
	Version int `json:"version,omitempty"`
	// Pinned is the state that "pin" sets.
	Pinned bool `json:"pinned,omitempty"`
	// Archived is the state that "archive" sets. It makes "list" include archived skills.
	Archived bool `json:"archived,omitempty"`
	// Folder is the workspace, on a host that has several.
	Folder string `json:"folder,omitempty"`
}

// Detail is what the endpoint "get" returns.
type Detail struct {
	Skill
	Body string `json:"body"`
	// Versions are those of a skill in the space, oldest first.
	Versions []Version `json:"versions,omitempty"`
}

func (l library) endpoints() map[string]core.Endpoint {
	return map[string]core.Endpoint{
		"list": core.NewEndpoint(func(ctx context.Context, s *core.Space, r Request) (List, error) {
			list, err := l.list(env.WithFolder(ctx, r.Folder), s)
			list.Skills = slices.DeleteFunc(list.Skills, func(s Skill) bool { return s.Archived && !r.Archived })
			return list, err
		}).Reads(),
		"get":  core.NewEndpoint(l.get).Reads(),
		"save": editing(l, saveDraft),
		"pin": editing(l, func(e editor, r Request) (Skill, error) {
			return e.change(r.Name, func(s *Skill) { s.Pinned = r.Pinned })
		}),
		"archive":  editing(l, func(e editor, r Request) (Skill, error) { return e.archive(r.Name, r.Archived) }),
		"rollback": editing(l, func(e editor, r Request) (Skill, error) { return e.rollback(r.Name, r.Version) }),
	}
}

func editing[In any](l library, fn func(editor, In) (Skill, error)) core.Endpoint {
	return core.NewEndpoint(func(ctx context.Context, s *core.Space, in In) (skill Skill, err error) {
		err = s.Engine().Update(ctx, func(tx *durable.Tx) (err error) {
			skill, err = fn(editor{library: l, tx: tx, origin: byUser}, in)
			return err
		})
		return skill, err
	})
}

func saveDraft(e editor, d Draft) (Skill, error) {
	if d.Text == "" {
		return e.save(d)
	}
	file, err := parse(d.Text)
	if err != nil {
		return Skill{}, fmt.Errorf("%w: %s: %w", core.ErrInvalid, skillFile, err)
	}
	file.Name, file.Note = cmp.Or(d.Name, file.Name), d.Note
	return e.save(file)
}

func (l library) get(ctx context.Context, s *core.Space, r Request) (d Detail, err error) {
	if r.Version != 0 {
		r.Source = cmp.Or(r.Source, Space)
	}
	ctx = env.WithFolder(ctx, r.Folder)
	if d.Skill, err = l.find(ctx, s, r.Name, r.Source); err != nil {
		return d, err
	}
	if d.Source != Space {
		d.Body, err = readFile(ctx, l.folderOf(s, d.Skill), d.Skill, "")
		return d, err
	}
	err = s.Engine().View(ctx, func(tx *durable.Tx) error {
		for _, item := range versionDocs.At(d.Name+"/").List(tx, durable.Page{}) {
			d.Versions = append(d.Versions, item.Value)
		}
		d.Version = cmp.Or(r.Version, d.Version)
		text, err := loadText(tx, d.Name, d.Version)
		d.Description, d.Body = text.Description, text.Body
		return err
	})
	return d, err
}
