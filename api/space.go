package api

import (
	"encoding/json"
	"time"

	"github.com/perdure/perdure/core"
)

type spaceList struct {
	Spaces []string `json:"spaces"`
}

func (c *call) listSpaces() error {
	if c.server.cfg.List == nil {
		return &failure{404, "no_route", "this host cannot list its spaces"}
	}
	names, err := c.server.cfg.List(c.ctx)
	return c.reply(spaceList{orEmpty(names)}, err)
}

type spaceInfo struct {
	Name string `json:"name"`
	// Model is the agent's own. If it cannot be had, ModelError says what to set.
	Model      string         `json:"model,omitempty"`
	ModelError string         `json:"model_error,omitempty"`
	Today      core.Allowance `json:"today"`
}

func (c *call) describeSpace() (err error) {
	info := spaceInfo{Name: c.access.Space}
	if m, err := c.space.Model(""); err != nil {
		info.ModelError = err.Error()
	} else {
		info.Model = m.Info().ID
	}
	info.Today, err = c.space.Today(c.ctx)
	return c.reply(info, err)
}

type pruneRequest struct {
	OlderThanSeconds *float64 `json:"older_than_seconds"`
	History          bool     `json:"history,omitempty"`
	DryRun           bool     `json:"dry_run,omitempty"`
}

func (c *call) prune() error {
	const century = 100 * 365 * 24 * 3600
	var in pruneRequest
	if err := c.decode(&in); err != nil {
		return err
	}
	if in.OlderThanSeconds == nil || *in.OlderThanSeconds < 0 {
		return invalid("older_than_seconds is required, and cannot be negative")
	}
	age := time.Duration(min(*in.OlderThanSeconds, century) * float64(time.Second))
	return c.reply(c.space.Prune(c.ctx, core.PruneOptions{OlderThan: age, History: in.History, DryRun: in.DryRun}))
}

type extensionList struct {
	Extensions []core.ExtensionInfo `json:"extensions"`
}

func (c *call) listExtensions() error { return c.reply(extensionList{c.space.Extensions()}, nil) }

func (c *call) callEndpoint() error {
	extension, name := c.params["extension"], c.params["endpoint"]
	endpoint, err := c.space.Endpoint(extension, name)
	if err == nil && !endpoint.ReadOnly {
		err = c.may(Admin)
	}
	if err != nil {
		return err
	}
	var in json.RawMessage
	if err := c.decode(&in); err != nil {
		return err
	}
	return c.reply(c.space.Request(c.ctx, extension, name, in))
}
