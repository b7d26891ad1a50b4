package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/storage"
)

// Promise is something that must hold in every history.
type Promise string

// The promises.
const (
	NothingLost   Promise = "what was acknowledged is kept"
	StoredFirst   Promise = "stored before shown or done"
	Once          Promise = "an effect happens once"
	RealResult    Promise = "the model gets the real result"
	AppendOnly    Promise = "history is never rewritten"
	Stopped       Promise = "what was stopped or denied stays so"
	Erased        Promise = "erased text is gone"
	Finishes      Promise = "all work finishes"
	IdleIsFree    Promise = "idle is free"
	CanMove       Promise = "a space can move"
	StoreIsIntact Promise = "the store is intact"
)

const runnerReplaced = "fault: runner replaced"

// Report is the checker's verdict on one history.
type Report struct {
	Broken map[Promise][]string
	// Counts say which faults struck and which features were used.
	Counts map[string]int
	Trace  []string
}

// ledger is what the checker knows. It checks what it can as it learns it; verdict does the rest.
type ledger struct {
	mu sync.Mutex
	Report
	began time.Time
	clock int // orders the starts and ends of requests

	messages []*message
	tasks    []*task
	plans    map[string][][]string
	effects  map[string]int
	approved map[string]bool // by anyone, acknowledged or not
	answers  map[string]bool // acknowledged
	forked   map[string]bool
	erasing  map[string]bool
	erased   []*message
	pruned   bool

	// From the batches that landed, including what has since been removed.
	commits     int
	entries     map[string]*entry // by key
	order       []*entry
	intents     map[string]bool
	calls       map[string]*entry // the reply that made the call, by tag
	submissions map[string]submission
	deleted     map[string]bool // submissions that a commit has pruned, perhaps the very one that made them
}

type message struct {
	tag, conversation string
	whenBusy          core.WhenBusy
	submission        string // once acknowledged
	// first is when it was first sent, and acknowledged when that was first answered.
	first, acknowledged, sends int
	withdrawn, stopped         bool
}

type task struct {
	tag                         string
	id                          durable.ID
	started, signalled, aborted bool
}

type submission struct{ Status, Reason string }

// entry is the checker's own reading of a stored entry.
type entry struct {
	Position int64
	Kind     string
	Message  struct {
		Text   string
		CallID string `json:"call_id"`
		Calls  []struct {
			ID   string
			Args json.RawMessage
		}
	}
	scope, raw string
}

var (
	tagPattern    = regexp.MustCompile(`[a-z]+-\d+\.`)
	intentPattern = regexp.MustCompile(`\{"nonce":"\w+","seq":\d+\}`)
)

func tagIn(args []byte) string { return string(tagPattern.Find(args)) }

func outputOf(tag string) string { return "the output of " + tag }

func newLedger() *ledger {
	return &ledger{
		Report: Report{Broken: map[Promise][]string{}, Counts: map[string]int{}}, began: time.Now(),
		plans: map[string][][]string{}, effects: map[string]int{}, approved: map[string]bool{}, answers: map[string]bool{},
		forked: map[string]bool{}, erasing: map[string]bool{}, entries: map[string]*entry{}, intents: map[string]bool{},
		calls: map[string]*entry{}, submissions: map[string]submission{}, deleted: map[string]bool{},
	}
}

func (l *ledger) note(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// breach and log are called with the mutex held.
func (l *ledger) breach(p Promise, format string, args ...any) {
	l.Broken[p] = append(l.Broken[p], fmt.Sprintf(format, args...))
	l.log("BROKEN: "+format, args...)
}

func (l *ledger) log(format string, args ...any) {
	l.Trace = append(l.Trace, time.Since(l.began).String()+" "+fmt.Sprintf(format, args...))
}

func (l *ledger) trace(format string, args ...any) { l.note(func() { l.log(format, args...) }) }

func (l *ledger) count(what string) {
	l.note(func() {
		l.Counts[what]++
		l.log("%s", what)
	})
}

func (l *ledger) report() (r *Report) {
	l.note(func() { r = &Report{maps.Clone(l.Broken), maps.Clone(l.Counts), slices.Clone(l.Trace)} })
	return r
}

func (l *ledger) tick() (now int) {
	l.note(func() { l.clock++; now = l.clock })
	return now
}

// pick counts back from the latest.
func pick[T any](l *ledger, list *[]*T, n int) (item *T) {
	l.note(func() {
		if size := len(*list); size > 0 {
			item = (*list)[size-1-n%size]
		}
	})
	return item
}

func (l *ledger) newTag(kind string) string { return kind + "-" + strconv.Itoa(l.tick()) + "." }

func (l *ledger) newMessage(conversation string, plan [][]string, whenBusy core.WhenBusy) *message {
	m := &message{tag: l.newTag("message"), conversation: conversation, whenBusy: whenBusy}
	l.note(func() { l.messages, l.plans[m.tag] = append(l.messages, m), plan })
	return m
}

func (l *ledger) newTask() *task {
	t := &task{tag: l.newTag("task")}
	l.note(func() { l.tasks = append(l.tasks, t) })
	return t
}

// newCall also plans the work of a subagent, which is the less the shorter its parent's plan is.
func (l *ledger) newCall(tool string, turns int) string {
	tag := l.newTag(tool)
	l.note(func() { l.plans[tag] = [][]string{{"bash", "gated"}, {"slow", "agent"}}[:turns-1] })
	return tag
}

func (l *ledger) requested(tag string) (plan [][]string) {
	l.note(func() { plan = l.plans[tag] })
	return plan
}

const submissionKeys = "doc//core.submission/"

// land applies a batch under the mutex, so that nobody can see it before the checker does.
func (l *ledger) land(b *storage.Batch, commit func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := commit(); err != nil {
		return err
	}
	l.commits++
	for _, key := range b.Deletes {
		if id, ok := strings.CutPrefix(key, submissionKeys); ok {
			l.deleted[id] = true
		}
	}
	for _, row := range b.Puts {
		if id, ok := strings.CutPrefix(row.Key, submissionKeys); ok {
			l.landSubmission(id, row.Value)
		} else if strings.HasPrefix(row.Key, "log/") {
			l.landEntry(row)
		} else if strings.Contains(row.Key, "task/") || strings.Contains(row.Key, "/core.step/") {
			for _, id := range intentPattern.FindAll(row.Value, -1) {
				l.intents[string(id)] = true
			}
		}
	}
	return nil
}

func (l *ledger) landSubmission(id string, raw []byte) {
	var doc struct{ D submission }
	if err := json.Unmarshal(raw, &doc); err != nil {
		l.breach(StoreIsIntact, "submission %s: %v", id, err)
	}
	l.submissions[id] = doc.D
}

func (l *ledger) landEntry(row storage.Row) {
	if old := l.entries[row.Key]; old != nil {
		if old.raw != string(row.Value) {
			l.breach(AppendOnly, "%s was %.120s and is now %.120s", row.Key, old.raw, row.Value)
		}
		return
	}
	e := &entry{scope: strings.Split(row.Key, "/")[1], raw: string(row.Value)}
	if err := json.Unmarshal(row.Value, e); err != nil {
		l.breach(StoreIsIntact, "%s: %v", row.Key, err)
	}
	l.entries[row.Key], l.order = e, append(l.order, e)
	l.Counts["entry: "+e.Kind]++
	l.log("stored %.4s %d %s %.60q", e.scope, e.Position, e.Kind, e.Message.Text)
	for _, call := range e.Message.Calls {
		l.calls[tagIn(call.Args)] = e
	}
}

// command is what the runner does for an operation.
func (l *ledger) command(op env.Op, args env.Args) (env.Result, time.Duration) {
	tag, takes := args.(env.Bash).Command, 7*time.Millisecond
	l.note(func() {
		if !l.intents[fmt.Sprintf(`{"nonce":%q,"seq":%d}`, op.ID.Nonce, op.ID.Seq)] {
			l.breach(StoredFirst, "the runner was sent %s under an id that is not stored", tag)
		}
	})
	if l.effect(tag); strings.HasPrefix(tag, "slow") || strings.HasSuffix(tag, "b") {
		takes = 45 * time.Second
	}
	return env.Result{Text: outputOf(tag)}, takes
}

func (l *ledger) effect(tag string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log("effect %s", tag)
	l.Counts["effect: "+tag[:strings.IndexByte(tag, '-')]]++
	if l.effects[tag]++; l.effects[tag] > 1 {
		l.breach(Once, "%s ran %d times", tag, l.effects[tag])
	}
	if l.calls[tagIn([]byte(tag))] == nil {
		l.breach(StoredFirst, "%s ran before its call was stored", tag)
	}
	if strings.HasPrefix(tag, "gated") && !l.approved[tag] {
		l.breach(Stopped, "%s ran without an approval", tag)
	}
}

func (l *ledger) sent(m *message, sub *core.Submission, began int, direct bool) {
	now := l.tick()
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.sends++; m.first == 0 || began < m.first {
		m.first = began
	}
	if sub == nil {
		return
	} else if m.submission != "" && m.submission != sub.ID {
		l.breach(Once, "%s got a second submission", m.tag)
	} else if _, stored := l.submissions[sub.ID]; !stored && !l.deleted[sub.ID] && direct {
		l.breach(StoredFirst, "%s was acknowledged before it was stored", m.tag)
	}
	if m.submission == "" {
		m.submission, m.acknowledged = sub.ID, now
	}
}

// acknowledged returns the messages that a request which starts now must come after.
func (l *ledger) acknowledged(conversation string, erasing bool) (list []*message) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.erasing[conversation] = l.erasing[conversation] || erasing
	for _, m := range l.messages {
		if m.conversation == conversation && m.submission != "" {
			list = append(list, m)
		}
	}
	return list
}

func (l *ledger) aborted(before []*message) {
	l.note(func() {
		for _, m := range before {
			m.stopped = m.stopped || l.submissions[m.submission].Status != "done"
		}
	})
}

func (l *ledger) answered(tag string, approve bool) {
	l.note(func() {
		if _, twice := l.answers[tag]; twice {
			l.breach(Once, "two answers about %s were taken", tag)
		}
		l.answers[tag] = approve
	})
}

func (l *ledger) shown(e core.Entry, after int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.ContainsFunc(l.order, func(stored *entry) bool {
		return stored.Position == e.Position && stored.Kind == e.Kind && (e.Message == nil || e.Message.Text == stored.Message.Text)
	}) {
		l.breach(StoredFirst, "a watcher saw entry %d before it was stored", e.Position)
	} else if e.Position != after+1 && (after > 0 || !l.pruned) {
		l.breach(NothingLost, "a watcher saw entry %d after entry %d", e.Position, after)
	}
}
