package core

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/perdure/perdure/durable"
)

// ConversationInfo is the state of a conversation.
type ConversationInfo struct {
	Name string `json:"name"`
	// ID is the conversation's scope. A name can be used again after erasing; an id never is.
	ID string `json:"id"`
	// Title is the start of the first message.
	Title string `json:"title,omitempty"`
	// Status is [Idle], [Queued], [Running] or [Waiting], and Reason says what a run waits for.
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
	// Parent is the conversation that started this subagent.
	Parent string `json:"parent,omitempty"`
	// Isolated says that it has had input from a guest, or is a fork or subagent of one that has. The
	// stock tools then show it nothing of other conversations. See [Conversation.AsGuest].
	Isolated bool `json:"isolated,omitempty"`
	// ForkedAt is the last entry that a fork inherited.
	ForkedAt int64     `json:"forked_at,omitempty"`
	Created  time.Time `json:"created"`
	Updated  time.Time `json:"updated"`
	Settings Settings  `json:"settings"`
	// Spend is by model, and leaves out that of subagents.
	Spend map[string]Spend `json:"spend,omitempty"`

	// The rest is not filled in by [Space.Conversations].

	// LastEntry is the position of the latest entry.
	LastEntry int64 `json:"last_entry,omitempty"`
	// Last is the submission that began the latest run, without its answer.
	Last *SubmissionInfo `json:"last,omitempty"`
	// Queue is the ids of the submissions that have not started.
	Queue []string `json:"queue,omitempty"`
	// Questions wait for a person, and include those of subagents.
	Questions []Question `json:"questions,omitempty"`
	// Run is what the current run and its subagents have spent, against its budget.
	Run *Allowance `json:"run,omitempty"`
}

// Info returns the conversation's state, or [ErrNotFound].
func (c *Conversation) Info(ctx context.Context) (info ConversationInfo, err error) {
	err = c.space.engine.View(ctx, func(tx *durable.Tx) error {
		rec, err := c.read(tx)
		if err == nil {
			info = c.space.describeFully(tx, rec)
		}
		return err
	})
	return info, err
}

func fromMillis(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms).UTC()
}

func (s *Space) describe(tx *durable.Tx, rec *conversationRecord) ConversationInfo {
	info := ConversationInfo{
		Name: rec.Name, ID: rec.ID, Title: rec.Title, Status: Idle, Parent: rec.root().Name, Isolated: rec.Isolated,
		Created: fromMillis(rec.Created), Updated: fromMillis(rec.Updated), Settings: rec.Settings, Spend: rec.Spend,
	}
	if n := len(rec.Ancestors); n > 0 {
		info.ForkedAt = rec.Ancestors[n-1].Last
	}
	if rec.Run != "" {
		info.Status, info.Reason = runStatus(tx, rec)
		if info.Status == Failed {
			info.Status = Idle
		}
	} else if len(rec.Queue) > 0 {
		info.Status = Queued
	}
	return info
}

func (s *Space) describeFully(tx *durable.Tx, rec *conversationRecord) ConversationInfo {
	info := s.describe(tx, rec)
	if last, ok := submissionDocs.At(rec.Last).Get(tx); ok && rec.Last != "" {
		described := describeSubmission(tx, rec.Last, &last, rec)
		info.Last, described.Questions = &described, nil
	}
	info.LastEntry = internals.LogEnd(tx.In(rec.ID)) // after the statuses, so that it includes what they tell of
	info.Queue = rec.queuedIDs(tx)
	info.Questions = questionsOf(tx, rec)
	if st := stateOf(runTask.Checkpoint(tx, rec.Run)); st != nil {
		info.Spend = maps.Clone(info.Spend)
		for id, spend := range st.Spend {
			info.Spend = addSpend(info.Spend, id, spend)
		}
		info.Run = &Allowance{st.total(), s.cfg.Agent.Budget.lower(rec.Settings.Budget)}
		if pool, ok := st.Pool.get(tx); ok && st.Pool.Scope == rec.ID {
			info.Run.Spend = pool.Spend
		}
	}
	return info
}

// runStatus derives a run's status from its task, so that waiting and waking write nothing more.
func runStatus(tx *durable.Tx, rec *conversationRecord) (Status, string) {
	task, ok := tx.Task(rec.Run)
	switch {
	case !ok:
		return Failed, reasonLost
	case task.Status == durable.Paused:
		return Waiting, ReasonPaused
	case task.Status == durable.Blocked:
		return Waiting, "blocked: " + task.Reason
	case task.Status != durable.Waiting || task.Ending != "":
		return Running, task.Note
	case task.Note == noteCommand, task.Note == noteCompaction, task.Phase == phaseRequest:
		return Running, task.Note
	case task.Note != noteSubagent:
		return Waiting, task.Note
	case len(questionsOf(tx, rec)) > 0:
		return Waiting, notePerson
	default:
		return Running, task.Note
	}
}

// ConversationPage selects a page of conversations.
type ConversationPage struct {
	// After is the last name of the previous page.
	After string
	// Limit defaults to 100, and is at most [MaxPage].
	Limit int
	// Parent lists the subagents of that conversation, which are otherwise left out.
	Parent string
}

func pageLimit(limit int) int { return min(cmp.Or(max(limit, 0), 100), MaxPage) }

// Conversations lists a page of conversations, in order of name.
func (s *Space) Conversations(ctx context.Context, page ConversationPage) (list []ConversationInfo, err error) {
	err = s.engine.View(ctx, func(tx *durable.Tx) error {
		docs := conversationDocs
		if page.Parent != "" {
			parent, err := s.Conversation(page.Parent).read(tx)
			if err != nil {
				return err
			}
			docs = subagentDocs.At(subagentPrefix + parent.ID)
		}
		for _, item := range docs.List(tx, durable.Page{After: page.After, Limit: pageLimit(page.Limit)}) {
			list = append(list, s.describe(tx, &item.Value))
		}
		return nil
	})
	return list, err
}
