package api

import (
	"errors"
	"io"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/movestate"
)

const archiveType = mediaType("application/octet-stream")

func archiveRoutes() []route {
	const inMove = inSpace + "/move/{id}"
	return []route{
		{method: "GET", path: inSpace + "/archive", action: Admin, serve: (*call).exportSpace,
			summary: "Copy the space out as an archive", out: archiveType},
		{method: "PUT", path: inSpace + "/archive", action: Admin, serve: (*call).importSpace,
			summary: "Load a copy into an empty space, with its unfinished work paused", in: archiveType, out: pausedCount{}},
		{method: "GET", path: inSpace + "/paused", action: Read, serve: (*call).countPaused,
			summary: "Count the tasks that a copy has paused", out: pausedCount{}},
		{method: "POST", path: inSpace + "/resume", action: Admin, serve: (*call).resume,
			summary: "Let the paused work of a copy go on", out: resumedCount{}},
		{method: "GET", path: inSpace + "/check", action: Admin, serve: (*call).checkSpace,
			summary: "Verify the space's integrity", out: durable.Damage{}},

		{method: "GET", path: inSpace + "/move", action: Admin, serve: (*call).describeMove,
			summary: "Show how far the latest move has come", out: movestate.Move{}},
		{method: "POST", path: inSpace + "/move", action: Admin, serve: (*call).freeze,
			summary: "Start a move by freezing its source", in: freezeRequest{}, out: movestate.Move{}},
		{method: "PUT", path: inMove, action: Admin, serve: (*call).stage,
			summary: "Stage the frozen source's archive in the target", in: archiveType, out: movestate.Move{}},
		{method: "POST", path: inMove + "/retire", action: Admin, serve: (*call).retire,
			summary: "Retire the source for the target's receipt", in: receiptRequest{}, out: movestate.Move{}},
		{method: "POST", path: inMove + "/activate", action: Admin, serve: (*call).activate,
			summary: "Let the target take over", in: receiptRequest{}, out: movestate.Move{}},
		{method: "DELETE", path: inMove, action: Admin, serve: (*call).cancelMove,
			summary: "Send a frozen source back to work, or empty a staged target", out: movestate.Move{}},
	}
}

// download starts the response with its first bytes, so that an earlier error gets its own status.
type download struct{ *call }

func (d download) Write(b []byte) (int, error) {
	if !d.started {
		// A space's name needs no escaping.
		d.start(200, fetch.Header{"content-type": string(archiveType), "content-disposition": `attachment; filename="` + d.access.Space + `.perdure"`})
	}
	return d.w.Write(b)
}

func (c *call) exportSpace() error { return c.space.Export(c.ctx, download{c}) }

// upload has no limit on its size: it streams, and the store's own quota bounds it.
func (c *call) upload() io.Reader {
	if c.req.Body == nil {
		return fetch.Bytes()
	}
	return c.req.Body
}

// dropUpload reads on after a refusal. Some hosts close a connection whose upload is unread, and
// its sender then sees a broken pipe in place of the reason.
func (c *call) dropUpload(cause error) {
	if !errors.Is(cause, durable.ErrLimit) { // which says that it has stalled
		_, _ = io.CopyN(io.Discard, c.upload(), maxDropped)
	}
}

type pausedCount struct {
	Paused int `json:"paused"`
}

func (c *call) importSpace() error {
	if err := c.space.Import(c.ctx, c.upload()); err != nil {
		c.dropUpload(err)
		return err
	}
	return c.countPaused()
}

func (c *call) countPaused() error {
	n, err := internals.CountPaused(c.ctx, c.space.Engine())
	return c.reply(pausedCount{n}, err)
}

type resumedCount struct {
	Resumed int `json:"resumed"`
}

func (c *call) resume() error {
	n, err := c.space.Resume(c.ctx)
	return c.reply(resumedCount{n}, err)
}

func (c *call) checkSpace() error {
	err := c.space.Check(c.ctx)
	if damage, ok := errors.AsType[*durable.Damage](err); ok {
		return c.reply(damage, nil)
	}
	return c.reply(durable.Damage{Problems: []string{}}, err)
}

func (c *call) describeMove() error { return c.reply(internals.Move(c.ctx, c.space.Engine())) }

type freezeRequest struct {
	To string `json:"to,omitempty"`
}

func (c *call) freeze() error {
	var in freezeRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	return c.reply(internals.Freeze(c.ctx, c.space.Engine(), in.To))
}

func (c *call) stage() error {
	m, err := internals.Stage(c.ctx, c.space.Engine(), c.params["id"], c.upload())
	c.dropUpload(err) // a repeated step reads nothing either
	return c.reply(m, err)
}

type receiptRequest struct {
	Receipt string `json:"receipt"`
}

func (c *call) retire() error {
	var in receiptRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	return c.reply(internals.Retire(c.ctx, c.space.Engine(), c.params["id"], in.Receipt))
}

func (c *call) activate() error {
	var in receiptRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	return c.reply(internals.Activate(c.ctx, c.space.Engine(), c.params["id"], in.Receipt))
}

func (c *call) cancelMove() error {
	return c.reply(internals.CancelMove(c.ctx, c.space.Engine(), c.params["id"]))
}
