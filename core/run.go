package core

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
)

// A run is a task with two phases that take turns. Each turn is two commits: the reply with the
// intent of its calls, then their results.
const (
	phaseRequest = "request"
	phaseCalls   = "calls"
)

// What a waiting run waits for.
const (
	notePerson     = "waiting for an answer"
	noteSignal     = "waiting for a signal or a deadline"
	noteSubagent   = "waiting for a subagent"
	noteCommand    = "waiting for a command to end"
	noteCompaction = "compacting the context"
)

// reasonLost is for a run whose task ended without managing to settle it.
const reasonLost = "the run stopped, and could not record why"

type runInput struct {
	Conversation string          `json:"conversation"`
	Submission   string          `json:"submission"`
	AnswerSchema json.RawMessage `json:"answer_schema,omitempty"`
	Pool         *poolRef        `json:"pool,omitempty"`
}

type (
	runHandle = durable.Run[runInput, struct{}]
	runPhase  = durable.Phase[runInput, struct{}]
)

var runTask *durable.Task[runInput, struct{}]

func init() { // not an initialiser, because the phases refer to runTask
	runTask = durable.NewTask(durable.Def[runInput, struct{}]{
		Name: "core.run", Start: &requestPhase{}, Cleanup: cleanUpRun, Transient: true, Direct: true,
		Phases: durable.Phases[runInput, struct{}]{phaseRequest: &requestPhase{}, phaseCalls: &callsPhase{}},
	})
}

// runState is the part of the checkpoint that both phases carry.
type runState struct {
	// Steered are the submissions that joined the run, and share its answer.
	Steered []string         `json:"steered,omitempty"`
	Spend   map[string]Spend `json:"spend,omitempty"` // by model
	// Unbilled is time at work that goes on the next request's bill, which saves a row a turn.
	Unbilled float64  `json:"unbilled,omitempty"`
	Pool     *poolRef `json:"pool,omitempty"`
	Gauge    gauge    `json:"gauge,omitzero"`
	Leases   []lease  `json:"leases,omitempty"`

	Failures    int  `json:"failures,omitempty"` // of the current request
	Fallback    bool `json:"fallback,omitempty"`
	Corrections int  `json:"corrections,omitempty"` // of answers that were cut off or off the schema
	// Compacted is one more than the boundary that the run last started a compaction from.
	Compacted int64 `json:"compacted,omitempty"`
	// Shrunk is true if a compaction was started since the last reply, and Overflowed if the
	// provider has refused this request for its size.
	Shrunk     bool `json:"shrunk,omitempty"`
	Overflowed bool `json:"overflowed,omitempty"`
}

func (st *runState) total() (total Spend) {
	for _, spend := range st.Spend {
		total = total.Add(spend)
	}
	total.Seconds += st.Unbilled
	return total
}

func stateOf(phase runPhase) *runState {
	switch phase := phase.(type) {
	case *requestPhase:
		return &phase.runState
	case *callsPhase:
		return &phase.runState
	}
	return nil
}

// run is one phase of a run, with what it has looked up.
type run struct {
	*runHandle
	*runState
	space   *Space
	conv    *Conversation
	rec     *conversationRecord // as it was when the phase began
	active  *active
	profile *profile
	began   time.Time
}

func newRun(ctx context.Context, r *runHandle, st *runState) *run {
	s := SpaceFrom(ctx)
	st.Pool = cmp.Or(st.Pool, r.Input.Pool)
	return &run{
		runHandle: r, runState: st, space: s, conv: s.Conversation(r.Input.Conversation),
		active: s.activate(r.Scope()), began: s.engine.Now(),
	}
}

func (r *run) record(tx *durable.Tx) *conversationRecord {
	return conversationDoc(r.conv.name).Edit(tx)
}

func (r *run) budget() Budget { return r.space.cfg.Agent.Budget.lower(r.rec.Settings.Budget) }

func (r *run) model() (model.Model, error) {
	if r.Fallback {
		return r.space.Model(r.space.cfg.Agent.Fallback)
	}
	return r.space.Model(r.rec.Settings.Model)
}

// clockOut moves the time worked since the last call onto the run's tab.
func (r *run) clockOut(now time.Time) {
	r.Unbilled += max(now.Sub(r.began).Seconds(), 0)
	r.began = now
}

// withinBudget ends a request or a call that would take the run past its time.
func (r *run) withinBudget(ctx context.Context) (context.Context, context.CancelFunc) {
	const longest = 1e9 // seconds; more would overflow a Duration
	limit := Budget{Seconds: r.budget().Seconds}
	if limit.Seconds < 0 || limit.Seconds > longest {
		return context.WithCancel(ctx)
	}
	left := time.Duration((limit.Seconds-r.total().Seconds)*float64(time.Second)) - r.space.engine.Now().Sub(r.began)
	return context.WithTimeoutCause(ctx, left, outOfTime(limit.Seconds))
}

func (r *run) charge(tx *durable.Tx, modelID string, spend Spend) {
	r.clockOut(tx.Now())
	spend.Seconds, r.Unbilled = r.Unbilled, 0
	r.Spend = addSpend(r.Spend, modelID, spend)
	chargeShared(tx, r.Pool, spend)
}

// sharePool returns the budget that the run shares with what it causes, and makes it if need be.
func (r *run) sharePool(tx *durable.Tx) *poolRef {
	if r.Pool == nil {
		r.Pool = &poolRef{r.rec.ID, string(r.ID)}
		billed := r.total()
		billed.Seconds -= r.Unbilled
		poolDocs.At(r.Pool.Key).Set(tx, poolRecord{billed, r.budget()})
	}
	return r.Pool
}

// say appends a message, and adds it to the context once it is durable.
func (r *run) say(tx *durable.Tx, kind string, m *model.Message) int64 {
	raw, position := appendMessage(tx, kind, m, "")
	r.show(tx, raw)
	return position
}

func (r *run) show(tx *durable.Tx, raw []byte) {
	tx.OnCommit(func() { _ = r.active.window.take(raw) }) // it was encoded just now
}

func (r *run) note(tx *durable.Tx, text string) {
	r.say(tx, KindNote, &model.Message{Role: model.User, Text: text})
}

// steer moves the queued steering messages into the run, and reports whether there were any.
func (r *run) steer(tx *durable.Tx) (steered bool) {
	if current, _ := conversationDoc(r.conv.name).Get(tx); !hasSteering(&current) {
		return false
	}
	rec := r.record(tx)
	for _, q := range rec.takeOut(tx, steers) {
		sub, _, raw := take(tx, rec, q.ID)
		sub.Run, r.Steered = r.ID, append(r.Steered, q.ID)
		r.show(tx, raw)
	}
	return true
}

// conclude settles the run's submissions and starts the next.
func (r *run) conclude(tx *durable.Tx, status Status, reason string, answer int64) {
	rec := r.record(tx)
	for id, spend := range r.Spend {
		rec.Spend = addSpend(rec.Spend, id, spend)
	}
	if !r.Fallback && r.Gauge != (gauge{}) && rec.Settings.Model == r.rec.Settings.Model {
		rec.Gauge = r.Gauge
	}
	if status != Done {
		appendData(tx, KindStop, Stop{status, reason})
	}
	rec.Updated = tx.Now().UnixMilli()
	for _, id := range append([]string{r.Input.Submission}, r.Steered...) {
		r.space.settle(tx, id, status, reason, answer)
	}
	r.handOver(tx, nil)
	rec.Run = ""
	r.space.leaveSlot(tx, rec)
	r.space.offer(tx, rec)
	total, s, a, more := r.total(), r.space, r.active, rec.Run != ""
	task, _ := tx.Task(r.ID)
	tx.OnCommit(func() {
		// The context is worth keeping for a run that follows at once; the rest is this run's.
		if *a = (active{window: a.window}); !more {
			s.deactivate(rec.ID)
		}
		s.lives.clear(rec.ID)
		s.log.Info("run ended", "conversation", rec.ID, "run", r.ID, "status", status, "turns", total.Turns)
		s.observeRun(Span{Kind: SpanRun, Start: task.Created, Conversation: rec.ID, Run: r.ID}, status, total)
	})
}

// running reports whether the conversation has a run. It clears away one whose task is gone.
func (s *Space) running(tx *durable.Tx, rec *conversationRecord) bool {
	if rec.Run == "" {
		return false
	}
	if _, ok := tx.Task(rec.Run); ok {
		return true
	}
	rec.closeCalls(tx, func(int) Result { return failedResult(textInterrupted) })
	dropTurn(tx.In(rec.ID), rec)
	appendData(tx.In(rec.ID), KindStop, Stop{Failed, reasonLost})
	for _, item := range submissionDocs.At(submissionPrefix(rec.Name)).List(tx, durable.Page{}) {
		if item.Value.Status == Running {
			s.settle(tx, item.Key, Failed, reasonLost, 0)
		}
	}
	rec.Run = ""
	tx.OnCommit(func() { s.deactivate(rec.ID) })
	return false
}

// protect turns a panic of the application's code into an error.
func protect(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = panicError(p)
		}
	}()
	return fn()
}

// interrupted reports whether err comes from the engine, and so is nothing to tell a model.
func interrupted(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, durable.ErrStorage) || errors.Is(err, durable.ErrBlocked))
}
