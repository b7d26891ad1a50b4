//go:build wasip1

// This guest runs one case of the environments' suite, inside whichever runtime hosts it.
package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/envtest"
	"github.com/perdure/perdure/env/node"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/internal/hosted"
	"github.com/perdure/perdure/storage"
)

func main() {}

func init() {
	host.Register(func(g *host.Guest, s host.Settings) host.App {
		var opened storage.Store
		space := hosted.New(g, s, func(ctx context.Context, store storage.Store, o durable.Options) (*durable.Engine, *durable.Engine, error) {
			opened = store
			e, err := durable.Open(ctx, store, o)
			return e, e, err
		})
		return space.App(fetch.HandlerFunc(func(ctx context.Context, w fetch.Responder, req *fetch.Request) {
			if s.Host == abi.HostGate {
				w.Start(204, fetch.Header{abi.AdmittedHeader: "default"})
				return
			}
			engine, err := space.Get(ctx)
			if err == nil {
				err = check(ctx, g, s, engine, req)
			}
			if err == nil {
				err = durable.Check(ctx, opened) // the case has ended, so nothing writes
			}
			_, _ = fmt.Fprint(w, err)
		}))
	})
}

func check(ctx context.Context, g *host.Guest, s host.Settings, engine *durable.Engine, req *fetch.Request) (err error) {
	var order struct {
		Case        int
		Env, Folder string
	}
	if err := json.NewDecoder(req.Body).Decode(&order); err != nil {
		return err
	}
	var e env.Env
	switch order.Env {
	case "virtual":
		e = virtual.New(engine)
	case "node":
		e = node.New(engine, func(ctx context.Context, payload []byte) ([]byte, error) {
			return g.Call(ctx, abi.PortWorkspace, payload)
		}, order.Folder)
	case "remote":
		if e, err = remote.New(remote.Config{URL: s.Vars["PERDURE_RUNNER_URL"], Token: s.Vars["PERDURE_RUNNER_TOKEN"]}); err != nil {
			return err
		}
	}
	return envtest.Cases()[order.Case].Check(ctx, e)
}
