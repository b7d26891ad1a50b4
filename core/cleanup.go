package core

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
)

// stopPatience is how long an ending run waits for its commands and subagents to stop. What has
// not by then is left to a background task.
const stopPatience = 15 * time.Second

const (
	textInterrupted = "The harness stopped while this call was running, so its outcome is unknown. " +
		"It was not run again: check what it did before you repeat it."
	textStopped = "The run was stopped while this call was under way. It may have had some effect."
	textNotRun  = "The run was stopped before this call started."
)

// cleanUpRun ends a run that failed or was aborted: it stops what the run started, answers the
// open calls and settles the submissions.
func cleanUpRun(ctx context.Context, handle *runHandle) durable.Next {
	SpaceFrom(ctx).deactivate(handle.Scope()) // the stopped phase may not have let go of it
	r := newRun(ctx, handle, stateOf(handle.Phase()))
	if err := r.View(ctx, func(tx *durable.Tx) (err error) {
		r.rec, err = r.conv.read(tx)
		return err
	}); err != nil {
		return r.Retry(err)
	}
	var calls []callState
	if phase, ok := handle.Phase().(*callsPhase); ok {
		calls = phase.Calls
	}
	if err := r.stopSubagents(ctx, calls); err != nil {
		return r.Retry(err)
	}
	stopped, unreached := r.stopOperations(env.WithFolder(ctx, r.rec.Settings.Folder), calls)
	return r.Commit(func(tx *durable.Tx) durable.Next {
		rec := r.record(tx)
		r.abandonPartial(tx, r.space.lives.text(rec.ID))
		rec.closeCalls(tx, func(i int) Result {
			if i >= len(calls) {
				return failedResult(textNotRun)
			}
			if result, ok := stopped[i]; ok {
				return result
			}
			return calls[i].lastWord(tx, i)
		})
		if len(calls) > 0 {
			dropTurn(tx, rec)
		}
		r.handOver(tx, unreached)
		status := Failed
		if r.Cause().Status == durable.Aborted {
			status = Cancelled
		}
		r.conclude(tx, status, r.Cause().Reason, 0)
		return r.End()
	})
}

// lastWord is the result of a call whose run ends before the call's turn in the history.
func (c *callState) lastWord(tx *durable.Tx, index int) Result {
	switch {
	case c.Done:
		return heldResult(tx, index)
	case c.Started || c.Cleared && c.Wait != nil:
		return failedResult(textStopped)
	default:
		return failedResult(textNotRun)
	}
}

func heldResult(tx *durable.Tx, index int) (result Result) {
	raw, _ := heldDocs.At(heldKey(index)).Get(tx)
	if err := json.Unmarshal(raw, &result); err != nil {
		tx.Fail(err)
	}
	return result
}

// dropTurn removes what the calls of one reply kept beside the history.
func dropTurn(tx *durable.Tx, rec *conversationRecord) {
	stepDocs.Clear(tx)
	heldDocs.Clear(tx)
	questionDocs.At(questionPrefix(rec)).Clear(tx)
}

func subagentsOf(calls []callState) (names []string) {
	for _, call := range calls {
		names = append(names, call.Subagents...)
	}
	return names
}

func (s *Space) abortSubagents(tx *durable.Tx, names []string) {
	for _, name := range names {
		if rec, err := s.Conversation(name).edit(tx); err == nil {
			s.abort(tx, rec, "its parent's run ended", false)
		}
	}
}

func (r *run) stopSubagents(ctx context.Context, calls []callState) error {
	names := subagentsOf(calls)
	if len(names) == 0 {
		return nil
	}
	err := r.Update(ctx, func(tx *durable.Tx) error {
		r.space.abortSubagents(tx, names)
		return nil
	})
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	// The abort is stored, so they stop whether or not this sees it.
	_ = durable.Until(waiting, r, func(tx *durable.Tx) bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			rec, _ := conversationDoc(name).Get(tx)
			return rec.Run != ""
		})
	})
	return nil
}

// stopOperations cancels the commands under way. It returns what the calls that are nothing but
// one operation had printed, and the operations that could not be reached.
func (r *run) stopOperations(ctx context.Context, calls []callState) (results map[int]Result, unreached []binding) {
	ctx, cancel := context.WithTimeout(ctx, stopPatience)
	defer cancel()
	results = map[int]Result{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for i, call := range calls {
		if call.Done {
			continue
		}
		for _, b := range call.operations() {
			wg.Go(func() {
				result, err := r.space.cancel(ctx, b)
				mu.Lock()
				defer mu.Unlock()
				if err == nil && result != nil && call.Op != nil && *call.Op == b && !call.Stepped && call.Plain {
					results[i] = resultOf(*result)
				} else if err != nil {
					unreached = append(unreached, b)
				}
			})
		}
	}
	wg.Wait()
	return results, unreached
}
