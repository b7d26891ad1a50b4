package perdure

import (
	"context"
	"fmt"
	"time"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/node"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/internal/hosted"
	"github.com/perdure/perdure/storage"
)

// cloudflarePark is how long a command is waited for where time awake is billed.
const cloudflarePark = 10 * time.Second

// cloudflareMessageBody is the largest message that fits, with its copies, in an isolate's memory.
const cloudflareMessageBody = 8 << 20

func init() { host.Register(startModule) }

// Main is never called in a module, whose host drives the application. If it is called, the
// program was built as a command, and it says how to build a module.
func (a *Application) Main() {
	panic("perdure: a module is built with -buildmode=c-shared, and is run by a host")
}

func startModule(g *host.Guest, s host.Settings) host.App {
	if declared == nil {
		panic("perdure: the module has no agent: main does not run in a module, so set a package variable to perdure.App(...)")
	}
	h := harness.New(declared.definition, func(name string) string { return s.Vars[name] })
	platform := harness.Platform{Space: s.Space, HTTP: g}
	config := api.Config{Logger: hosted.Logger(g, s)}
	if s.Host == abi.HostObject || s.Host == abi.HostD1 {
		platform.Park, config.MaxMessageBody = cloudflarePark, cloudflareMessageBody
	}
	if root := s.Vars["PERDURE_NODE_WORKSPACE"]; root != "" {
		port := func(ctx context.Context, payload []byte) ([]byte, error) {
			return g.Call(ctx, abi.PortWorkspace, payload)
		}
		platform.Env = func(engine *durable.Engine) env.Env { return node.New(engine, port, root) }
	}

	space := hosted.New(g, s, func(ctx context.Context, store storage.Store, options durable.Options) (*core.Space, *durable.Engine, error) {
		platform.Store, platform.Engine = store, options
		opened, err := h.Open(ctx, platform)
		if err != nil {
			return nil, nil, err
		}
		return opened, opened.Engine(), nil
	})
	config.Open = func(ctx context.Context, name string) (*core.Space, func(), error) {
		// The authorizer judged the name in the path, so no other space's data may answer.
		if name != s.Space {
			return nil, nil, fmt.Errorf("space %q %w: this instance serves %q", name, core.ErrNotFound, s.Space)
		}
		opened, err := space.Get(ctx)
		return opened, func() {}, err
	}
	// Only Cloudflare decides where these names lead.
	config.Hosts = []string{"*.workers.dev"}
	server := h.Server(config)

	if s.Host != abi.HostGate {
		return space.App(server)
	}
	return space.App(fetch.HandlerFunc(func(ctx context.Context, w fetch.Responder, req *fetch.Request) {
		if server.Admit(ctx, w, req) {
			w.Start(204, fetch.Header{abi.AdmittedHeader: api.DefaultSpace})
		}
	}))
}
