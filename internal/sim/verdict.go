package sim

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/storage"
)

// settle ends the faults, gives the work every answer that it waits for, and judges what is left.
func (w *world) settle() {
	time.Sleep(15 * time.Second) // faults that lie in wait get their chance
	w.mu.Lock()
	clear(w.faults)
	w.mu.Unlock()
	time.Sleep(3 * time.Minute) // every client has had its answer or given up
	// A deposed host that never writes again never learns of it. Its lock, if it got it back, dies with it.
	for _, h := range w.allHosts() {
		if h != w.host(0) && (w.Platform != "shared" || h != w.host(1)) {
			h.store.Crash()
		}
	}
	// Nobody is answered until the space is at rest, so a wait for a person must need no wake.
	for round := 0; !w.findOwner() || w.storedWake() != storage.Never && w.storedWake() != storage.Held || w.serveWaiting(); round++ {
		if round == 200 {
			w.ledger.note(func() { w.ledger.breach(Finishes, "the space is still due at %d", w.storedWake()) })
			break
		}
		// Only the stored wake time says when to come back, so a wrong one leaves work undone.
		if wake := w.storedWake(); wake != storage.Never && w.Platform != "process" {
			w.setAlarm(wake)
		}
		time.Sleep(time.Minute)
	}
	var before int
	w.ledger.note(func() { before = w.ledger.commits })
	time.Sleep(3 * time.Hour)
	w.judge(before)
}

func (w *world) allHosts() []*host {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.hosts)
}

// findOwner reports whether the first host is alive and has not been deposed, which it finds out
// only by committing.
func (w *world) findOwner() bool {
	h := w.host(0)
	head, _ := w.data.Head(w.ctx) // memory does not fail
	if h == nil || w.Platform == "shared" || head.Epoch == w.epochSeen {
		return h != nil
	}
	err := h.Engine().Update(w.ctx, func(tx *durable.Tx) error { tx.OnCommit(func() {}); return nil })
	if errors.Is(err, durable.ErrMoving) {
		return true
	} else if head, _ = w.data.Head(w.ctx); err == nil {
		w.epochSeen = head.Epoch
	}
	return err == nil
}

// serveWaiting is a person who comes back to the space. It reports whether there was anything to do.
func (w *world) serveWaiting() (acted bool) {
	for slot := range w.slotsInUse() {
		h := w.host(slot)
		if h == nil {
			return true
		}
		if m, _ := internals.Move(w.ctx, h.Engine()); m.State == movestate.Frozen {
			_, _ = internals.CancelMove(w.ctx, h.Engine(), m.ID) // the next round looks again
			acted = true
		}
		c := &client{world: w, host: h, ctx: w.ctx, posts: h.store.Count("Post")}
		for _, row := range w.rows("doc//core.question/") {
			var q struct{ D struct{ ID string } }
			_ = json.Unmarshal(row.Value, &q) // an answer to no question is refused
			w.ledger.note(func() { w.ledger.approved[tagIn(row.Value)] = true })
			_ = h.Answer(w.ctx, q.D.ID, core.Answer{Approve: true})
			acted = true
		}
		unsignalled := map[durable.ID]*task{}
		w.ledger.note(func() {
			for _, t := range w.ledger.tasks {
				if !t.signalled && t.id != "" {
					unsignalled[t.id] = t
				}
			}
		})
		for _, id := range slices.Sorted(maps.Keys(unsignalled)) {
			if t := unsignalled[id]; len(w.rows("task/w/"+string(id))) > 0 {
				_ = c.touchTask(t, true)
				acted = true
			}
		}
	}
	return acted
}

func (w *world) rows(prefix string) (rows []storage.Row) {
	for row, err := range storage.All(w.ctx, w.data, storage.Scan{Range: storage.Prefix(prefix)}) {
		if err != nil {
			panic(err) // memory does not fail
		}
		rows = append(rows, row)
	}
	return rows
}

func (w *world) judge(commitsWhenIdle int) {
	l, stored := w.ledger, map[string]string{}
	for _, row := range w.rows("") {
		stored[row.Key] = string(row.Value)
	}
	damage := core.Check(w.ctx, w.data)
	w.runner.mu.Lock()
	defer w.runner.mu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if damage != nil {
		l.breach(StoreIsIntact, "%v", damage)
	}
	if l.commits != commitsWhenIdle {
		l.breach(IdleIsFree, "%d commits came with nothing due", l.commits-commitsWhenIdle)
	}
	for key, value := range stored {
		for _, part := range []string{"task/r/", "task/w/", "timer/", "inbox", "/core.step/", "/core.held/", "/core.question/", "/core.partial/"} {
			if strings.Contains(key, part) {
				l.breach(Finishes, "%s is left: %.400s", key, value)
			}
		}
	}
	for id := range w.runner.ops {
		l.breach(Finishes, "the runner's journal still holds %v", id)
	}
	l.judgeMessages(stored)
	l.judgeCalls()
	l.judgeTasks(stored)
}

// excused lists the only reasons for which a run may fail in a simulation.
func excused(reason string) bool {
	return slices.ContainsFunc([]string{"injected", "budget of", "times in a row", "context is too large", "the conversation is busy"},
		func(part string) bool { return strings.Contains(reason, part) })
}

func (l *ledger) judgeMessages(stored map[string]string) {
	for id, sub := range l.submissions {
		if _, kept := stored["doc//core.submission/"+id]; kept && (sub.Status == "queued" || sub.Status == "running") {
			l.breach(Finishes, "submission %s is still %s", id, sub.Status)
		} else if sub.Status == "failed" && !excused(sub.Reason) {
			l.breach(Finishes, "submission %s failed: %s", id, sub.Reason)
		}
	}
	place := map[*message]int{}
	for _, m := range l.messages {
		entries := 0
		for i, e := range l.order {
			if e.Kind == "user" && strings.HasPrefix(e.Message.Text, m.tag) {
				entries, place[m] = entries+1, i
			}
		}
		status := l.submissions[m.submission].Status
		switch _, kept := stored["doc//core.submission/"+m.submission]; {
		case l.erasing[m.conversation]: // its request id may have been used afresh
			delete(place, m)
		case entries > 1:
			l.breach(Once, "%s is in the history %d times", m.tag, entries)
		case m.submission != "" && (!kept || status == "done" && entries == 0):
			l.breach(NothingLost, "%s was acknowledged and is gone", m.tag)
		case m.withdrawn && entries > 0, m.stopped && status == "done":
			l.breach(Stopped, "%s was withdrawn or aborted, and is %s", m.tag, status)
		}
	}
	for a, i := range place {
		for b, j := range place {
			if a.conversation == b.conversation && a.submission != "" && a.acknowledged < b.first && b.whenBusy != core.Steer && i > j && l.Counts["fault: clock jump"] == 0 {
				l.breach(NothingLost, "%s overtook %s", b.tag, a.tag)
			}
		}
	}
	for _, m := range l.erased {
		for key, value := range stored {
			if m.sends == 1 && !l.forked[m.conversation] && strings.Contains(value, m.tag) {
				l.breach(Erased, "%s is still in %s", m.tag, key)
			}
		}
	}
}

func (l *ledger) judgeCalls() {
	for tag, reply := range l.calls {
		results, stopped := l.resultsOf(tag, reply)
		if len(results) != 1 {
			if len(results) > 1 || len(l.erasing) == 0 {
				l.breach(RealResult, "%s has %d results", tag, len(results))
			}
			continue
		}
		tool, _, _ := strings.Cut(tag, "-")
		approved, answered := l.answers[tag]
		unknown := strings.Contains(results[0], "outcome is unknown") || strings.Contains(results[0], "outcome unknown")
		switch local := tool == "once" || tool == "gated"; {
		case answered && !approved && l.effects[tag] > 0:
			l.breach(Stopped, "%s was denied and ran", tag)
		case results[0] == outputOf(tag):
			if (local || tool == "bash" || tool == "slow") && l.effects[tag] == 0 {
				l.breach(RealResult, "%s has an output, and never ran", tag)
			}
		case strings.Contains(results[0], "before this call started"), strings.Contains(results[0], "efore it started") && tool != "steps":
			if l.effects[tag] > 0 {
				l.breach(RealResult, "%s ran, and the model was told: %s", tag, results[0])
			}
		case stopped, tool == "agent", tool == "background":
		case tool == "gated" && !approved && strings.Contains(results[0], "denied"):
		case unknown && (local || l.Counts[runnerReplaced] > 0):
		case tool == "job" && (excused(results[0]) || strings.Contains(results[0], "aborted")):
		default:
			l.breach(RealResult, "the result of %s is: %s", tag, results[0])
		}
	}
}

// resultsOf returns the results of a call, and whether its run was stopped in that turn.
func (l *ledger) resultsOf(tag string, reply *entry) (results []string, stopped bool) {
	var id string
	for _, call := range reply.Message.Calls {
		if tagIn(call.Args) == tag {
			id = call.ID
		}
	}
	for _, e := range l.order {
		switch {
		case e.scope != reply.scope || e.Position <= reply.Position:
		case e.Kind == "tool" && e.Message.CallID == id:
			results = append(results, e.Message.Text)
		case e.Kind == "stop", e.Kind == "assistant":
			return results, e.Kind == "stop"
		}
	}
	return results, false
}

func (l *ledger) judgeTasks(stored map[string]string) {
	for key, value := range stored {
		if strings.HasPrefix(key, "doc//sim.tally/") && !slices.Contains([]string{"1}", "2}", "3}"}, value[strings.LastIndexByte(value, ':')+1:]) {
			l.breach(Once, "%s counts %s", key, value)
		}
	}
	for _, t := range l.tasks {
		var ended struct {
			Status, Reason string
			Result         int
		}
		switch err := json.Unmarshal([]byte(stored["task/e/"+string(t.id)]), &ended); {
		case !t.started, err != nil && l.pruned, ended.Status == "aborted" && t.aborted, ended.Status == "failed" && excused(ended.Reason):
		case err != nil:
			l.breach(NothingLost, "%s has no outcome", t.tag)
		case ended.Status != "done" || ended.Result != sagaParts || !strings.HasSuffix(stored["doc//sim.tally/"+t.tag], ":3}"):
			l.breach(Once, "%s ended as %+v, and counted %s", t.tag, ended, stored["doc//sim.tally/"+t.tag])
		}
	}
}
