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
	// fileName is the file that is read, at the top of the workspace.
	fileName = "AGENTS.md"
	// maxBytes is how much of it goes into the prompt. The model is told where to read the rest.
	maxBytes = 64 << 10

	// patience is how long a run waits for the file before it starts without it.
	patience = 5 * time.Second
)

// File is what the endpoint "get" returns.
type File struct {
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
	get := func(ctx context.Context, s *core.Space, q Query) (File, error) {
		return read(env.WithFolder(ctx, q.Folder), s)
	}
	return core.Extension{Name: "project", Prompt: prompt, Endpoints: map[string]core.Endpoint{"get": core.NewEndpoint(get).Reads()}}
}

func read(ctx context.Context, s *core.Space) (File, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	c := File{Path: fileName}
	file, err := s.Look(ctx, env.Raw{Path: fileName, MaxBytes: maxBytes})
	if err != nil || file.NotFound {
		return c, err
	}
	if file.Failed {
		c.Problem = file.Text
	} else if text, err := plain.File(file.Text); err != nil {
		c.Problem = fileName + ": " + err.Error()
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

func (c File) section() string {
	if c.Problem != "" {
		return "# Project instructions\nTell the user that these could not be read. " + c.Problem
	}
	if c.Text == "" {
		return ""
	}
	text := "# Project instructions\nThis is the workspace's " + fileName + ". A folder may have an " + fileName +
		" of its own, which wins for the files below it: read it before you work there.\n\n" + c.Text
	if c.Truncated {
		text += fmt.Sprintf("\n\n[Only the first %d KiB are shown. Read %s for the rest.]", maxBytes>>10, fileName)
	}
	return text
}
