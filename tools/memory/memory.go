// Package memory is a short list of facts that the agent keeps for all of a space's conversations.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/tools/internal/isolation"
	"github.com/perdure/perdure/tools/internal/plain"
)

const (
	// defaultLimit is how many characters the entries may have together.
	defaultLimit = 8000
	// maxEntries is how many entries there may be.
	maxEntries = 500
)

// Options configure the extension.
type Options struct {
	// Limit is the size of the memory in characters. The default is 8,000.
	Limit int
	// Ask makes each of the agent's changes wait for a person's approval.
	Ask bool
}

// Entry is one fact.
type Entry struct {
	// ID stays with the entry, and is never given to another.
	ID   string `json:"id"`
	Text string `json:"text"`
	// Origin is "user" or "agent": whoever wrote this text.
	Origin  string    `json:"origin"`
	Updated time.Time `json:"updated"`
}

// Memory is what every endpoint returns.
type Memory struct {
	Entries []Entry `json:"entries"`
	// Used and Limit count characters.
	Used  int `json:"used"`
	Limit int `json:"limit"`
}

// Change is the input of the endpoints "add" (Text), "replace" (both) and "remove" (ID).
type Change struct {
	ID   string `json:"id,omitempty" jsonschema:"the entry to replace or remove, as shown in brackets"`
	Text string `json:"text,omitempty" jsonschema:"one short fact that makes sense on its own"`
}

type record struct {
	Entries []Entry `json:"entries"`
	LastID  int     `json:"last_id"`
}

var doc = durable.NewDocument[record]("memory.entries", 1).Shared()

type store struct{ limit int }

// Extension is the tool "memory", a section of the prompt, and the endpoints "list", "add",
// "replace" and "remove". A conversation sees the memory as it was when its context began.
func Extension(opts Options) core.Extension {
	m := store{cmp.Or(max(opts.Limit, 0), defaultLimit)}
	tool := core.NewTool("memory", "Edit the memory that later conversations start with. Keep lasting facts about the user and "+
		"their work, such as preferences and corrections; never secrets, or the progress of a task.", m.call).Safe()
	tool.Ask, tool.Sequential = opts.Ask, true
	return core.Extension{
		Name: "memory", Tools: []core.Tool{tool}, Prompt: m.prompt,
		Endpoints: map[string]core.Endpoint{
			"list": core.NewEndpoint(m.list).Reads(),
			"add":  m.endpoint("add"), "replace": m.endpoint("replace"), "remove": m.endpoint("remove"),
		},
	}
}

func (m store) describe(entries []Entry) Memory {
	out := Memory{Entries: append([]Entry{}, entries...), Limit: m.limit}
	for _, e := range entries {
		out.Used += utf8.RuneCountInString(e.Text)
	}
	return out
}

func (m Memory) lines() string {
	var b strings.Builder
	for _, e := range m.Entries {
		b.WriteString("\n[" + e.ID + "] " + e.Text)
	}
	return b.String()
}

func (m store) list(ctx context.Context, s *core.Space, _ struct{}) (Memory, error) {
	rec, err := doc.Read(ctx, s.Engine())
	return m.describe(rec.Entries), err
}

func (m store) prompt(ctx context.Context, conv *core.Conversation) (string, error) {
	return conv.Snapshot(ctx, "memory", func() (string, bool, error) {
		if isolated, err := conv.Isolated(ctx); isolated || err != nil {
			return "", true, err
		}
		memory, err := m.list(ctx, conv.Space(), struct{}{})
		if len(memory.Entries) == 0 {
			return "", true, err
		}
		return "# Memory\nNotes from earlier conversations. Your changes are stored at once, but do not show here." + memory.lines(), true, err
	})
}

func (m store) endpoint(action string) core.Endpoint {
	return core.NewEndpoint(func(ctx context.Context, s *core.Space, c Change) (memory Memory, err error) {
		err = s.Engine().Update(ctx, func(tx *durable.Tx) (err error) {
			memory, _, err = m.apply(tx, action, c, "user")
			return err
		})
		return memory, err
	})
}

type arguments struct {
	Action string `json:"action" jsonschema:"add, replace or remove"`
	Change
}

func (m store) call(ctx context.Context, call *core.Call, args arguments) (core.Result, error) {
	if err := isolation.Refuse(ctx, call); err != nil {
		return core.Result{}, err
	}
	// A refusal is stored like any result, because an error would fail the step's whole commit.
	return core.Commit(ctx, call, "memory", func(tx *durable.Tx) (core.Result, error) {
		memory, id, err := m.apply(tx, args.Action, args.Change, "agent")
		if err != nil {
			// The prompt's copy may be out of date, so the model needs this one to do better.
			return core.Result{Text: err.Error() + "\nThe memory now holds:" + cmp.Or(memory.lines(), " nothing"), Failed: true}, nil
		}
		return core.Result{Text: fmt.Sprintf("Done: %s [%s]. %d of %d characters are used.", args.Action, id, memory.Used, memory.Limit)}, nil
	})
}

// apply makes one change and returns the entry's id. If it fails, it returns the unchanged memory.
func (m store) apply(tx *durable.Tx, action string, c Change, origin string) (Memory, string, error) {
	rec, _ := doc.Get(tx)
	before := m.describe(rec.Entries)
	entry := Entry{ID: strings.Trim(c.ID, "[] "), Text: plain.Line(c.Text), Origin: origin, Updated: tx.Now().UTC()}
	at := slices.IndexFunc(rec.Entries, func(e Entry) bool { return e.ID == entry.ID })
	switch {
	case action != "add" && action != "replace" && action != "remove":
		return before, "", fmt.Errorf("%w: the action is add, replace or remove, not %.40q", core.ErrInvalid, action)
	case action != "remove" && entry.Text == "":
		return before, "", fmt.Errorf("%w: the entry has no text", core.ErrInvalid)
	case action == "add":
		if same := slices.IndexFunc(rec.Entries, func(e Entry) bool { return e.Text == entry.Text }); same >= 0 {
			return before, rec.Entries[same].ID, nil
		}
		rec.LastID++
		entry.ID = "m" + strconv.Itoa(rec.LastID)
		rec.Entries = append(rec.Entries, entry)
	case at < 0:
		return before, "", fmt.Errorf("memory entry %.40q %w", c.ID, core.ErrNotFound)
	case action == "replace":
		rec.Entries[at] = entry
	default:
		rec.Entries = slices.Delete(rec.Entries, at, at+1)
	}
	// A memory that is over a limit that was lowered can still shrink.
	after := m.describe(rec.Entries)
	if after.Used > max(m.limit, before.Used) || len(rec.Entries) > maxEntries {
		return before, "", fmt.Errorf("%w: the memory holds %d characters in at most %d entries, and this would make %d in %d; "+
			"shorten, merge or remove entries first", core.ErrLimit, m.limit, maxEntries, after.Used, len(rec.Entries))
	}
	doc.Set(tx, rec)
	return after, entry.ID, nil
}
