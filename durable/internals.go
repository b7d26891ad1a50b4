package durable

import (
	"context"
	"encoding/json"
	"io"
	"iter"

	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

// Internals is for Perdure's own packages, which alone can make its key.
func Internals(friend.Key) internals { return internals{} }

// internals is all that the agent and the HTTP API need beyond the public API. Each method hands on
// to the function that it names, where the comment is. It has no size, so a call through it is free.
type internals struct{}

// Opening in two halves, with hooks set in between.

func (internals) New(ctx context.Context, store storage.Store, opts Options) *Engine {
	return newEngine(ctx, store, opts)
}
func (internals) OnPost(e *Engine, fn func(tx *Tx, message []byte) error) { e.onPost = fn }
func (internals) OnStage(e *Engine, fn func())                            { e.onStage = fn }
func (internals) Start(ctx context.Context, e *Engine) error              { return e.begin(ctx) }

// The log of a scope.

func (internals) LogEnd(tx *Tx) int64                     { return tx.logEnd() }
func (internals) LogRecord(tx *Tx, position int64) []byte { return tx.logRecord(position) }
func (internals) StartLog(tx *Tx, end int64)              { tx.startLog(end) }
func (internals) DropLog(tx *Tx, first, last int64)       { tx.dropLog(first, last) }
func (internals) AppendLog(tx *Tx, encode func(position int64) []byte) int64 {
	return tx.appendLog(encode)
}

func (internals) ReadLog(ctx context.Context, e *Engine, span friend.LogSpan) iter.Seq2[[]byte, error] {
	return e.readLog(ctx, span)
}

// Whole scopes, and the tasks of a conversation.

func (internals) CopyDocuments(tx *Tx, to string)            { tx.copyDocuments(to) }
func (internals) EraseScope(tx *Tx)                          { tx.eraseScope() }
func (internals) AbortScope(tx *Tx, reason string, all bool) { tx.abortScope(reason, all) }
func (internals) Detached(tx *Tx) *Tx                        { return tx.detached() }
func (internals) ForgetSignals(tx *Tx)                       { tx.forgetSignals() }
func (internals) Resume(tx *Tx, id ID)                       { tx.resume(id) }

func (internals) CountPaused(ctx context.Context, e *Engine) (int, error) { return e.countPaused(ctx) }

// The inbox.

func (internals) Post(ctx context.Context, e *Engine, message []byte) error {
	return e.post(ctx, posted{Value: message})
}
func (internals) Posted(tx *Tx) [][]byte                       { return tx.posted() }
func (internals) CatchUp(ctx context.Context, e *Engine) error { return e.catchUp(ctx) }

// Reading without types, watching and checking.

func (internals) RawSignal(name string) Signal[json.RawMessage] { return rawSignal(name) }
func (internals) RawDocument(tx *Tx, name, key string) friend.RawDocument {
	return tx.untypedDocument(name, key)
}
func (internals) NewWatcher() *watcher                             { return newWatcher() }
func (internals) AddProblem(d *Damage, format string, args ...any) { d.add(format, args...) }
func (internals) DamageOrNil(d *Damage) error                      { return d.orNil() }
func (internals) HoldCommits(ctx context.Context, e *Engine, read func(storage.Store) error) error {
	return e.holdCommits(ctx, read)
}

// The steps of a move.

func (internals) Move(ctx context.Context, e *Engine) (movestate.Move, error) {
	return e.latestMove(ctx)
}

func (internals) Freeze(ctx context.Context, e *Engine, to string) (movestate.Move, error) {
	return e.freezeMove(ctx, to)
}

func (internals) Stage(ctx context.Context, e *Engine, id string, r io.Reader) (movestate.Move, error) {
	m, err := e.stageMove(ctx, id, r)
	if err == nil && e.onStage != nil {
		e.onStage()
	}
	return m, err
}

func (internals) Retire(ctx context.Context, e *Engine, id, receipt string) (movestate.Move, error) {
	return e.retireMove(ctx, id, receipt)
}

func (internals) Activate(ctx context.Context, e *Engine, id, receipt string) (movestate.Move, error) {
	return e.activateMove(ctx, id, receipt)
}

func (internals) CancelMove(ctx context.Context, e *Engine, id string) (movestate.Move, error) {
	return e.cancelMove(ctx, id)
}
