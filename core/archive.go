package core

import (
	"context"
	"io"

	"github.com/perdure/perdure/durable"
)

// ReasonPaused is the reason that a run gives for waiting in a copy of a space.
const ReasonPaused = "paused: this space is a copy; resume it to go on with its unfinished work"

// Export writes the whole space to w as an archive, unfinished work included. Commits wait
// meanwhile. To move a space and not copy it, see package api/move.
func (s *Space) Export(ctx context.Context, w io.Writer) error { return s.engine.Export(ctx, w) }

// Import makes this space, which must be empty, a copy of the one in an archive. The copy gets a
// workspace of its own, and its unfinished work is paused until [Space.Resume]. An archive that is
// cut off or damaged fails with [durable.ErrBadArchive], and leaves the space empty.
func (s *Space) Import(ctx context.Context, r io.Reader) error {
	return s.engine.Import(ctx, r, func(tx *durable.Tx) error {
		s.forgetContexts()
		if _, ok := workspaceDoc.Get(tx); ok {
			workspaceDoc.Edit(tx).ID = s.engine.NewID()
		}
		// Those in line become paused runs, or the copy's first new message would let them start.
		if line, waiting := lineDoc.Get(tx); waiting {
			s.callLine(tx, line.Given)
		}
		return nil
	})
}

// forgetContexts is for an archive that replaces a retired space, whose conversations may have the
// same ids and other histories.
func (s *Space) forgetContexts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.active)
}

// Resume lets the runs, timers and schedules of a copy go on, and returns the number of tasks
// that were paused. Answering a question or aborting resumes only the run that it is about.
func (s *Space) Resume(ctx context.Context) (int, error) { return s.engine.Resume(ctx) }

// resumeRuns resumes all the runs that a person's conversation and its subagents have under way.
func resumeRuns(tx *durable.Tx, conversation string) {
	rec, _ := conversationDoc(conversation).Get(tx)
	if root, ok := conversationDoc(rec.root().Root).Get(tx); ok && root.ID == rec.root().RootID {
		rec = root
	}
	for _, member := range family(tx, &rec) {
		internals.Resume(tx, member.Run)
	}
}
