package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/perdure/perdure/durable"
)

// Erased says what an erasure had to leave.
type Erased struct {
	// KeptBy names the forks that still hold part of the history. Erasing them removes the rest.
	KeptBy []string `json:"kept_by,omitempty"`
}

type erasure struct {
	Name string `json:"name"`
	ID   string `json:"id"`
}

// kept are the ids of the erased conversations that forks inherit from. The forks' names are not
// stored with them, since those may be erased in turn.
type kept []string

type (
	erasePhase struct{}
	scrubPhase struct {
		Kept  kept `json:"kept,omitempty"`
		Tries int  `json:"tries,omitempty"`
	}
)

var eraseTask = durable.NewTask(durable.Def[erasure, kept]{
	Name: "core.erase", Start: erasePhase{}, Phases: durable.Phases[erasure, kept]{"erase": erasePhase{}, "scrub": scrubPhase{}},
})

// Erase stops the conversation and its subagents, and removes their text from the store and the
// runner's journal. Once begun, it finishes even if ctx ends or the host dies. Files in the
// workspace stay.
func (c *Conversation) Erase(ctx context.Context) (Erased, error) {
	var task durable.Ref[kept]
	err := c.space.update(ctx, func(tx *durable.Tx) error {
		rec, err := c.read(tx)
		if err != nil {
			return err
		}
		members := family(tx, rec)
		// All are marked before any is stopped, so that none reports to another.
		for _, member := range members {
			conversationDoc(member.Name).Edit(tx).Erasing = true
		}
		for _, member := range members {
			c.space.abort(tx, conversationDoc(member.Name).Edit(tx), "the conversation was deleted", true)
		}
		task = eraseTask.CreateWith(tx, erasure{rec.Name, rec.ID}, durable.CreateOptions{Key: rec.ID})
		internals.Resume(tx, task.ID)
		return nil
	})
	if err != nil {
		return Erased{}, err
	}
	var erased Erased
	ids, err := task.Wait(ctx, c.space.engine)
	if err == nil && len(ids) > 0 {
		err = c.space.engine.View(ctx, func(tx *durable.Tx) error {
			erased.KeptBy = heirs(tx, ids)
			return nil
		})
	}
	return erased, err
}

// family is a conversation and all the subagents below it.
func family(tx *durable.Tx, rec *conversationRecord) []*conversationRecord {
	members := []*conversationRecord{rec}
	for i := 0; i < len(members); i++ {
		for _, item := range subagentDocs.At(subagentPrefix+members[i].ID).List(tx, durable.Page{}) {
			members = append(members, &item.Value)
		}
	}
	return members
}

func (erasePhase) Run(ctx context.Context, r *durable.Run[erasure, kept]) durable.Next {
	s := SpaceFrom(ctx)
	members := func(tx *durable.Tx) []*conversationRecord {
		if rec, _ := conversationDoc(r.Input.Name).Get(tx); rec.ID == r.Input.ID {
			return family(tx, &rec)
		}
		return nil
	}
	// Tasks get time to clean up. One that is blocked or will not end is removed without it.
	waiting, cancel := context.WithTimeout(ctx, 2*stopPatience+10*time.Second)
	defer cancel()
	err := durable.Until(waiting, r, func(tx *durable.Tx) bool {
		return !slices.ContainsFunc(members(tx), func(rec *conversationRecord) bool {
			return slices.ContainsFunc(tx.In(rec.ID).Tasks(durable.TaskPage{}), func(t durable.TaskInfo) bool { return t.Status != durable.Blocked })
		})
	})
	if err != nil && waiting.Err() == nil {
		return r.Retry(err)
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		var next scrubPhase
		for _, rec := range members(tx) {
			s.erase(tx, rec)
			if _, needed := remainsDocs.At(rec.ID).Get(tx); needed {
				next.Kept = append(next.Kept, rec.ID)
			}
		}
		return r.Goto(next)
	})
}

// Run scrubs before the commit that ends the task. A store scrubs after it has committed, so if the
// two were one, a kill in between would leave the text in the file and nothing to remove it.
func (p scrubPhase) Run(ctx context.Context, r *durable.Run[erasure, kept]) durable.Next {
	// A scrub that fails holds up the whole space, as when another program keeps the file's log open.
	const mostTries = 3
	if p.Tries++; p.Tries > mostTries {
		return r.Fail(errors.New("the conversation is deleted, but its text may remain in the store's file: close any other program that reads it, and prune"))
	}
	if err := r.Update(ctx, func(tx *durable.Tx) error {
		r.Save(tx, p)
		tx.Scrub()
		return nil
	}); err != nil {
		return r.Retry(err)
	}
	return r.Done(p.Kept)
}

// erase removes one conversation that has no work left.
func (s *Space) erase(tx *durable.Tx, rec *conversationRecord) {
	own := tx.In(rec.ID)
	extensions, _ := s.installed()
	for _, x := range extensions {
		if x.Hooks.OnErase != nil {
			x.Hooks.OnErase(own, s.describe(tx, rec))
		}
	}
	if rec.Last != "" {
		s.settle(tx, rec.Last, Cancelled, "the conversation was deleted", 0)
	}
	internals.EraseScope(own)
	conversationDoc(rec.Name).Delete(tx)
	leaveLine(tx, rec)
	s.fillSlots(tx)
	submissionDocs.At(submissionPrefix(rec.Name)).Clear(tx)
	questionDocs.At(questionPrefix(rec)).Clear(tx)
	tx.OnCommit(func() {
		s.deactivate(rec.ID)
		s.lives.clear(rec.ID)
	})
	dropUninherited(tx, rec)
}
