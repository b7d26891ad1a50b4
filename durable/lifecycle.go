package durable

import (
	"cmp"
	"errors"
	"fmt"
)

// JoinMode says when a task that waits for its children goes on.
type JoinMode string

// The ways to join.
const (
	// All waits until every child has ended, however it ended.
	All JoinMode = "all"
	// Any waits until one child is done and aborts the rest, or until all have failed.
	Any JoinMode = "any"
	// FailFast is like All, but a child that fails aborts its siblings and fails the task.
	FailFast JoinMode = "fail-fast"
	// draining is the wait of an ending task for its children to stop.
	draining JoinMode = "draining"
)

// tally is how a task's children stand. It is kept apart from the task, whose checkpoint may list
// thousands of them, so that the end of one rewrites only this.
type tally struct {
	Live int `json:"live,omitempty"`
	// Done and Failed tell of the children that have ended since the last join.
	Done   bool   `json:"done,omitempty"`
	Failed string `json:"failed,omitempty"`
}

const tallyName = "durable.children"

var tallies = NewDocument[tally](tallyName, 1).Shared().Cached()

func tallyOf(id ID) Document[tally] { return tallies.At(string(id)) }

func (tx *Tx) tally(r *record) (t tally) {
	if r.Children > 0 {
		t, _ = tallyOf(r.ID).Get(tx)
	}
	return t
}

// makeReady gives a task a new turn, which starts once the transaction is durable.
func (tx *Tx) makeReady(r *record) {
	tx.e.turns++
	r.Status, r.turn = Running, tx.e.turns
	r.Until, r.Awaits, r.Join, r.Note = 0, nil, "", ""
}

func (tx *Tx) makeWaiting(r *record) { r.Status, r.recovered = Waiting, false }

// end starts the end of a task: its children stop first, then it cleans up, then it has ended.
func (tx *Tx) end(r *record, outcome Status, reason string) {
	if r.Ending != "" || r.Status.Ended() {
		return
	}
	tx.makeWaiting(r)
	if r.Pause != "" {
		r.Pause = pausedWaiting // whichever phase was due no longer is
	}
	r.Ending, r.Reason, r.Join = outcome, reason, draining
	r.Until, r.Awaits, r.Note, r.Attempts, r.Crashes = 0, nil, "", 0, 0
	tx.abortChildren(r, "its parent ended")
	tx.settleJoin(r)
}

// abortChildren searches once for the whole tree below r, since a search costs a query and looks at
// every task in memory.
func (tx *Tx) abortChildren(r *record, reason string) {
	live := tx.tally(r).Live
	if live == 0 {
		return
	}
	children := tx.aborting[r.ID]
	if children == nil {
		children = tx.runningChildren(r, live)
	}
	if children == nil {
		defer tx.prepareAbort(tx.liveTasks(string(r.ID) + "."))()
		children = tx.aborting[r.ID]
	}
	for _, child := range children {
		tx.end(tx.own(child), Aborted, reason)
	}
}

// prepareAbort groups tasks by their parent, until the function that it returns is called.
func (tx *Tx) prepareAbort(tasks []*record) (done func()) {
	outer := tx.aborting
	tx.aborting = map[ID][]*record{}
	for _, r := range tasks {
		tx.aborting[r.ID.parent()] = append(tx.aborting[r.ID.parent()], r)
	}
	return func() { tx.aborting = outer }
}

// runningChildren finds the unfinished children of a small family with no search, if all are running.
func (tx *Tx) runningChildren(r *record, live int) (children []*record) {
	const few = 64
	if r.Children > few || tx.s == nil {
		return nil
	}
	tx.e.mu.Lock()
	defer tx.e.mu.Unlock()
	for n := 1; n <= r.Children; n++ {
		id := r.ID.child(n)
		if child := cmp.Or(tx.ownTask(id), tx.s.ready[id]); child != nil && child.Status == Running {
			children = append(children, child)
		}
	}
	if len(children) < live {
		return nil
	}
	return children
}

// settleJoin moves on a task that waits for its children, if they allow.
func (tx *Tx) settleJoin(r *record) {
	switch children := tx.tally(r); {
	case r.Join == "":
	case r.Join == FailFast && children.Failed != "":
		tx.end(r, Failed, children.Failed)
	case r.Join == Any && children.Done && children.Live > 0:
		r.Join = All
		tx.abortChildren(r, "a sibling finished first")
	case children.Live > 0:
	case r.Join == draining && (r.Ending == Done || !r.Cleanup):
		tx.finish(r)
	default:
		tx.dropTally(r)
		tx.makeReady(r)
	}
}

func (tx *Tx) dropTally(r *record) {
	if tx.tally(r) != (tally{}) {
		tallyOf(r.ID).Delete(tx)
	}
}

// finish ends a task whose children have stopped, and tells those who wait for it.
func (tx *Tx) finish(r *record) {
	watchers := r.Watchers
	tx.dropTally(r)
	tx.dropFiled(r)
	*r = record{
		ID: r.ID, Name: r.Name, Version: r.Version, Status: r.Ending, Phase: r.Phase, Created: r.Created,
		details:   details{Background: r.Background, Creator: r.Creator, Reason: r.Reason},
		Transient: r.Transient, Result: r.Result, erased: r.erased, stored: r.stored,
	}
	for _, watcher := range watchers {
		if tx.task(watcher) != nil {
			tx.deliver(watcher, endedSignal+string(r.ID), []byte("null"))
		}
	}
	if r.ID.parent() == "" || r.erased {
		return
	}
	was, _ := tallyOf(r.ID.parent()).Get(tx)
	is := tally{was.Live - 1, was.Done || r.Status == Done, was.Failed}
	if r.Status != Done && is.Failed == "" {
		is.Failed = fmt.Sprintf("child %s (%s) %s: %s", r.ID, r.Name, r.Status, r.Reason)
	}
	tallyOf(r.ID.parent()).Set(tx, is)
	if is.Live == 0 || is.Done != was.Done || is.Failed != was.Failed {
		if parent := tx.task(r.ID.parent()); parent != nil && parent.Join != "" {
			tx.settleJoin(tx.own(parent))
		}
	}
}

// Abort stops a task and its children. Cleanup handlers run bottom-up, children first. Aborting a
// task that has ended or is ending changes nothing.
func (tx *Tx) Abort(id ID, reason string) {
	tx.resume(id) // or it could not clean up
	r := tx.task(id)
	if r == nil {
		tx.Fail(fmt.Errorf("%w: %q", ErrNoTask, id))
	} else if r.Ending == "" && !r.Status.Ended() {
		tx.end(tx.own(r), Aborted, reason)
	}
}

// abortScope aborts the tasks of the transaction's scope. Background tasks go on unless all is set.
func (tx *Tx) abortScope(reason string, all bool) {
	tasks := tx.scopeTasks()
	defer tx.prepareAbort(tasks)()
	for _, r := range tasks {
		if r.ID.parent() == "" && (all || !r.Background) {
			tx.Abort(r.ID, reason)
		}
	}
}

func (tx *Tx) scopeTasks() []*record {
	if tx.scope == "" {
		tx.Fail(errors.New("durable: this needs a transaction with a scope"))
		return nil
	}
	return tx.liveTasks(tx.scope + ":")
}
