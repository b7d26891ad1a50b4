package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/perdure/perdure/durable"
)

// reservedPrefix starts the names of the harness's own signals and documents, which carry
// approvals and other conversations' messages.
const reservedPrefix = "core."

var errReserved = &failure{403, "forbidden", `names that start with "core." are the harness's own`}

type taskList struct {
	Tasks []durable.TaskInfo `json:"tasks"`
	// Next is the "after" of the next page, if there may be one.
	Next durable.ID `json:"next,omitempty"`
}

func (c *call) listTasks() error {
	query := durable.TaskPage{After: durable.ID(c.query.Get("after"))}
	if err := cmp.Or(c.pageSize(&query.Limit), c.flag("ended", &query.Ended)); err != nil {
		return err
	}
	var page taskList
	err := c.space.Engine().View(c.ctx, func(tx *durable.Tx) error {
		page.Tasks = orEmpty(tx.Tasks(query))
		return nil
	})
	if n := len(page.Tasks); n == query.Limit {
		page.Next = page.Tasks[n-1].ID
	}
	return c.reply(page, err)
}

func (c *call) task() (info durable.TaskInfo, err error) {
	err = c.space.Engine().View(c.ctx, func(tx *durable.Tx) error {
		var ok bool
		if info, ok = tx.Task(durable.ID(c.params["id"])); !ok {
			return fmt.Errorf("%w: %.80q", durable.ErrNoTask, c.params["id"])
		}
		return nil
	})
	return info, err
}

func (c *call) describeTask() error { return c.reply(c.task()) }

func (c *call) abortTask() error {
	task, err := c.task()
	if err != nil {
		return err
	}
	return c.reply(nil, c.space.AbortTask(c.ctx, task.ID, "aborted"))
}

func (c *call) signal() error {
	name := c.params["signal"]
	if strings.HasPrefix(name, reservedPrefix) {
		return errReserved
	}
	value := json.RawMessage("null")
	if err := c.decode(&value); err != nil {
		return err
	}
	return c.reply(nil, internals.RawSignal(name).Send(c.ctx, c.space.Engine(), durable.ID(c.params["id"]), value))
}
