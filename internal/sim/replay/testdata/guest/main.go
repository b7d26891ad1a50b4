//go:build wasip1

// The guest serves the HTTP API on spaces that can play a seeded history.
package main

import (
	"context"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/hosted"
	"github.com/perdure/perdure/internal/sim/replay"
	"github.com/perdure/perdure/storage"
)

func main() {}

func init() {
	host.Register(func(g *host.Guest, s host.Settings) host.App {
		space := hosted.New(g, s, func(ctx context.Context, store storage.Store, o durable.Options) (*core.Space, *durable.Engine, error) {
			opened, err := replay.Open(ctx, store, o)
			if err != nil {
				return nil, nil, err
			}
			return opened, opened.Engine(), nil
		})
		// The tests send only the master token, which every host admits without asking a gate.
		return space.App(api.New(api.Config{Token: s.Vars["PERDURE_TOKEN"], Open: func(ctx context.Context, _ string) (*core.Space, func(), error) {
			opened, err := space.Get(ctx)
			return opened, func() {}, err
		}}))
	})
}
