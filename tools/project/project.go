// Package project gives the model the workspace's AGENTS.md.
package project

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/tools/internal/plain"
)

const (
	// Path is the file that is read, at the top of the workspace.
	Path = "AGENTS.md"
	// MaxBytes is how much of it goes into the prompt. The model is told where to read the rest.
	MaxBytes = 64 << 10

	// patience is how long a run waits for the file before it starts without it.
	patience = 5 * time.Second
)

// Context is what the endpoint "get" returns.
type Context struct {
	Path string `json:"path"`
	// Text is empty if there is no such file.
	Text      string `json:"text"`
	Truncated bool   `json:"truncated,omitempty"`
	// Problem says why a file that is there cannot be used.
	Problem string `json:"problem,omitempty"`
}

// Query is the input of the endpoint "get".
type Query struct {
	// Folder is the workspace, on a host that has several.
	Folder string `json:"folder,omitempty"`
}

// Extension puts AGENTS.md into the system prompt, as it was when the conversation's context began.
func Extension() core.Extension {
	get := func(ctx context.Context, s *core.Space, q Query) (Context, error) {
		return read(env.WithFolder(ctx, q.Folder), s)
	}
	return core.Extension{Name: "project", Prompt: prompt, Endpoints: map[string]core.Endpoint{"get": core.NewEndpoint(get).Reads()}}
}

func read(ctx context.Context, s *core.Space) (Context, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c := Context{Path: Path}
	file, err := s.Look(ctx, env.Raw{Path: Path, MaxBytes: MaxBytes})
	if err != nil || file.NotFound {
		return c, err
	}
	if file.Failed {
		c.Problem = file.Text
	} else if text, err := plain.File(file.Text); err != nil {
		c.Problem = Path + ": " + err.Error()
	} else {
		c.Text, c.Truncated = strings.TrimSpace(text), file.Truncated
	}
	return c, nil
}

func prompt(ctx context.Context, conv *core.Conversation) (string, error) {
	return conv.Snapshot(ctx, "project", func() (string, bool, error) {
		c, err := read(ctx, conv.Space())
		return c.section(), err == nil, ctx.Err()
	})
}

func (c Context) section() string {
	if c.Problem != "" {
		return "# Project instructions\nTell the user that these could not be read. " + c.Problem
	}
	if c.Text == "" {
		return ""
	}
	text := "# Project instructions\nThis is the workspace's " + Path + ". A folder may have an " + Path +
		" of its own, which wins for the files below it: read it before you work there.\n\n" + c.Text
	if c.Truncated {
		text += fmt.Sprintf("\n\n[Only the first %d KiB are shown. Read %s for the rest.]", MaxBytes>>10, Path)
	}
	return text
}
