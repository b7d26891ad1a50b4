package core

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/perdure/perdure/durable"
)

// What a space stores, besides each conversation's log of entries and its tasks.
var (
	conversationDocs = durable.NewDocument[conversationRecord]("core.conversation", 1).Shared().Cached()
	subagentDocs     = durable.NewDocument[conversationRecord]("core.subagent", 1).Shared().Cached()
	submissionDocs   = durable.NewDocument[submissionRecord]("core.submission", 1).Shared()
	questionDocs     = durable.NewDocument[Question]("core.question", 1).Shared()
	holdDocs         = durable.NewDocument[hold]("core.fork", 1).Shared()       // at SOURCE/FORK, by id
	remainsDocs      = durable.NewDocument[remains]("core.remains", 1).Shared() // by id
	workspaceDoc     = durable.NewDocument[workspaceRecord]("core.workspace", 1).Shared().Cached()
	dayDoc           = durable.NewDocument[dayRecord]("core.day", 1).Shared().Cached()

	// These are in the scope of a conversation.
	poolDocs   = durable.NewDocument[poolRecord]("core.pool", 1).Local() // at the id of a run
	stepDocs   = durable.NewDocument[stepRecord]("core.step", 1).Local() // at a call's key and a count
	heldDocs   = durable.NewDocument[json.RawMessage]("core.held", 1).Local()
	prunedDoc  = durable.NewDocument[int64]("core.pruned", 1).Local() // how far, while forks keep some of it
	partialDoc = durable.NewDocument[string]("core.partial", 1).Local()
)

// subagentPrefix starts the names of subagents' conversations, followed by the parent's id.
const subagentPrefix = "sub:"

func conversationDoc(name string) durable.Document[conversationRecord] {
	if strings.HasPrefix(name, subagentPrefix) {
		return subagentDocs.At(name)
	}
	return conversationDocs.At(name)
}

// conversationRecord changes at the start and end of a run, not with each turn.
type conversationRecord struct {
	ID       string   `json:"id"` // the scope; never used again, unlike the name
	Name     string   `json:"name"`
	Title    string   `json:"title,omitempty"`
	Created  int64    `json:"created"`
	Updated  int64    `json:"updated"`
	Settings Settings `json:"settings,omitzero"`
	// Ancestors hold the entries that a fork inherited, oldest first.
	Ancestors []ancestor `json:"ancestors,omitempty"`
	Parent    *parentage `json:"parent,omitempty"`

	Run     durable.ID `json:"run,omitempty"`
	Queue   []queued   `json:"queue,omitempty"` // its front; empty only if all of it is
	Backlog backlog    `json:"backlog,omitzero"`
	Ticket  int64      `json:"ticket,omitempty"` // its place in the line behind [Agent.MaxRuns]
	Last    string     `json:"last,omitempty"`   // the submission that began the latest run
	Erasing bool       `json:"erasing,omitempty"`
	// Isolated is never unset.
	Isolated bool `json:"isolated,omitempty"`

	// Boundary is the position of the latest compaction or reset, where the context starts.
	Boundary   int64      `json:"boundary,omitempty"`
	Compaction durable.ID `json:"compaction,omitempty"`
	Pruned     int64      `json:"pruned,omitempty"` // entries up to here are gone
	Gauge      gauge      `json:"gauge,omitzero"`

	Spend map[string]Spend `json:"spend,omitempty"` // of ended runs, by model
}

type ancestor struct {
	ID   string `json:"id"`
	Last int64  `json:"last"`
}

// parentage ties a subagent's conversation to the one that started it.
type parentage struct {
	Name   string `json:"name"`
	ID     string `json:"id"`
	Root   string `json:"root"` // the name of the conversation that a person talks to
	RootID string `json:"root_id"`
	Depth  int    `json:"depth"`
}

func (c *conversationRecord) root() parentage {
	if c.Parent != nil {
		return *c.Parent
	}
	return parentage{Root: c.Name, RootID: c.ID}
}

type submissionRecord struct {
	Conversation string     `json:"conversation"`
	Status       Status     `json:"status"`
	Input        *Input     `json:"input,omitempty"` // only while queued
	Run          durable.ID `json:"run,omitempty"`
	Entry        int64      `json:"entry,omitempty"`
	Answer       int64      `json:"answer,omitempty"`
	Reason       string     `json:"reason,omitempty"`
	Created      int64      `json:"created"`
	Ended        int64      `json:"ended,omitempty"`
	// Pool is the budget that it shares with the run that caused it.
	Pool *poolRef `json:"pool,omitempty"`
	// Notify are the tasks and calls that await its end.
	Notify []durable.ID `json:"notify,omitempty"`
	// Report sends its outcome to the parent conversation as a message.
	Report bool `json:"report,omitempty"`
}

type workspaceRecord struct {
	ID   string `json:"id"`
	Used bool   `json:"used,omitempty"`
}

func digest(text string, bytes int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:bytes])
}

// submissionPrefix starts the ids of a conversation's submissions, so that they can be erased with it.
func submissionPrefix(conversation string) string { return digest(conversation, 10) }

// submissionID needs no store, so any host can answer with it.
func submissionID(conversation, requestID string) string {
	return submissionPrefix(conversation) + digest(conversation+"\x00"+requestID, 10)
}
