//go:build !wasip1

package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/sqlitefile"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage/d1"
)

// snapshot is the conversation as the object has stored it.
type snapshot struct {
	entries []core.Entry
	last    core.SubmissionInfo
}

func (s snapshot) ended() bool { return s.last.Status.Ended() }

// calling reports whether the last entry is a reply whose calls have no results yet.
func (s snapshot) calling() bool {
	return len(s.entries) > 0 && s.entries[len(s.entries)-1].Kind == core.KindAssistant
}

// peek reads a copy of the object's database, since a request would wake the object.
func peek(ctx context.Context, workerDir string) (s snapshot, err error) {
	files, err := filepath.Glob(filepath.Join(workerDir, "worker/.wrangler/state/v3/do/*", strings.Repeat("?", 64)+".sqlite"))
	if err != nil || len(files) != 1 {
		return s, errors.Join(err, errors.New("the object's database was not found"))
	}
	scratch, err := os.MkdirTemp(workerDir, "copy")
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	for _, suffix := range []string{"", "-wal"} {
		content, _ := os.ReadFile(files[0] + suffix) // there may be no log
		if err := os.WriteFile(filepath.Join(scratch, "db"+suffix), content, 0o600); err != nil {
			return s, err
		}
	}
	file, err := sqlitefile.New(filepath.Join(scratch, "db"))
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	noModel := func(string) (model.Model, error) { return nil, errors.ErrUnsupported }
	space, err := core.Open(ctx, core.Config{Store: d1.Object(file), Models: noModel, Engine: durable.Options{Passive: true}})
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, space.Close()) }()
	info, err := space.Conversation(conversation).Info(ctx)
	if err != nil || info.Last == nil {
		return s, err
	}
	s.last, s.last.Questions = *info.Last, info.Questions
	s.entries, err = space.Conversation(conversation).Entries(ctx, core.EntryPage{Limit: core.MaxPage})
	return s, err
}
