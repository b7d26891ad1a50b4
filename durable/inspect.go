package durable

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/internal/order"
	"github.com/perdure/perdure/storage"
)

// TaskInfo describes a task. Parent links make the task graph.
type TaskInfo struct {
	ID      ID     `json:"id"`
	Name    string `json:"name"`
	Version int    `json:"version"`
	Scope   string `json:"scope,omitempty"`
	// Parent is the task that owns this one or, for a background task, the one that created it.
	Parent     ID     `json:"parent,omitempty"`
	Background bool   `json:"background,omitempty"`
	Status     Status `json:"status"`
	Phase      string `json:"phase,omitempty"`
	// Ending is the outcome of a task that is stopping its children or cleaning up.
	Ending Status `json:"ending,omitempty"`
	// Reason says why the task is blocked, failed or was aborted, and Note what it waits for.
	Reason   string    `json:"reason,omitempty"`
	Note     string    `json:"note,omitempty"`
	Signals  []string  `json:"signals,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	Children int       `json:"children,omitempty"` // unfinished
	Attempts int       `json:"attempts,omitempty"`
	Crashes  int       `json:"crashes,omitempty"`
	Created  time.Time `json:"created"`
	Updated  time.Time `json:"updated"`
}

func (tx *Tx) describe(r *record) TaskInfo {
	info := TaskInfo{
		ID: r.ID, Name: r.Name, Version: r.Version, Scope: r.ID.scope(), Parent: cmp.Or(r.ID.parent(), r.Creator),
		Background: r.Background, Status: r.Status, Phase: r.Phase, Ending: r.Ending, Reason: r.Reason, Note: r.Note,
		Signals: slices.Clone(r.Awaits), Children: tx.tally(r).Live, Attempts: r.Attempts, Crashes: r.Crashes,
		Created: time.UnixMilli(r.Created).UTC(), Updated: time.UnixMilli(r.Updated).UTC(),
	}
	if r.Until != 0 {
		info.Until = time.UnixMilli(r.Until).UTC()
	}
	if r.Status.Ended() {
		return info
	}
	if r.Pause != "" {
		info.Status = Paused
		return info
	}
	tx.e.mu.Lock()
	defer tx.e.mu.Unlock()
	// A waiting task is shown as blocked at once, not when it wakes days later.
	if err := tx.e.defs[r.Name].accepts(r); err != nil {
		info.Status, info.Reason = Blocked, err.Error()
	} else if tx.s != nil && tx.s.blocked[r.ID] != "" {
		info.Status, info.Reason = Blocked, tx.s.blocked[r.ID]
	} else if r.Status == Running && tx.e.fault != nil {
		info.Note = "trying again: " + tx.e.fault.Error()
	}
	return info
}

// Task describes one task, and reports false if there is none.
func (tx *Tx) Task(id ID) (TaskInfo, bool) {
	r := tx.task(id)
	if r == nil {
		return TaskInfo{}, false
	}
	return tx.describe(r), true
}

// TaskPage selects tasks.
type TaskPage struct {
	// Ended includes the tasks that have ended.
	Ended bool
	// After is the last id of the previous page.
	After ID
	// Limit is the most tasks to return; zero means all.
	Limit int
}

// Tasks lists the stored tasks of the transaction's scope, or of the whole space, in order of id:
// parents before their children. With [Follow] it is a live task graph.
func (tx *Tx) Tasks(q TaskPage) []TaskInfo {
	prefixes := []string{readyPrefix, waitingPrefix}
	if q.Ended {
		prefixes = append(prefixes, endedPrefix)
	}
	var tasks []TaskInfo
	for _, prefix := range prefixes {
		scan := storage.Scan{Range: storage.Prefix(prefix + string(tx.rootID(""))), Limit: q.Limit}
		if q.After.valid() {
			scan.Start = max(scan.Start, prefix+string(q.After)+"!")
		}
		for _, row := range tx.scan(scan) {
			if r := tx.recordOf(row); r != nil {
				tasks = append(tasks, tx.describe(r))
			}
		}
	}
	order.By(tasks, func(t *TaskInfo) ID { return t.ID })
	if q.Limit > 0 && len(tasks) > q.Limit {
		tasks = tasks[:q.Limit]
	}
	return tasks
}

// PruneTasks drops the records of tasks that ended before a time, and returns how many. A child
// stays as long as its family is at work, which may still read its result. A dry run only counts.
// To leave no trace of them in a file, follow it with a commit that calls [Tx.Scrub].
func (e *Engine) PruneTasks(ctx context.Context, before time.Time, dryRun bool) (int, error) {
	const pageSize = 500
	run, pruned := e.Update, 0
	if dryRun {
		run = e.View
	}
	page := storage.Scan{Range: storage.Prefix(endedPrefix), Limit: pageSize}
	for more := true; more; {
		found := 0
		err := run(ctx, func(tx *Tx) error {
			rows := tx.scan(page)
			more = len(rows) == pageSize
			for _, row := range rows {
				page.Start = row.key + "!"
				if r := tx.recordOf(row); r != nil && r.Updated < before.UnixMilli() && !tx.familyLive(r) {
					if found++; !dryRun {
						tx.set(row.key, cell{})
					}
				}
			}
			return nil
		})
		if err != nil {
			return pruned, err
		}
		pruned += found
	}
	return pruned, nil
}

func (tx *Tx) familyLive(r *record) bool {
	root, _, _ := strings.Cut(string(r.ID), ".")
	for _, id := range [...]ID{ID(root), r.Creator} {
		if other := tx.task(id); other != nil && !other.Status.Ended() {
			return true
		}
	}
	return false
}
