// Package harness joins an application's definition, the host's variables and a platform into
// spaces and their server, the same way on every host.
package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/settings"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
)

// Definition is what an application says about itself.
type Definition struct {
	Agent func(getenv func(string) string) (core.Agent, error)
	// Authorizer and Observer may be nil.
	Authorizer api.Authorizer
	Observer   core.Observer
}

// Platform is what a host supplies for one space.
type Platform struct {
	Space  string
	Store  storage.Store
	Engine durable.Options
	HTTP   fetch.Client
	Logger *slog.Logger
	// Env is where tools act. If nil, that is the runner at PERDURE_RUNNER_URL or, without one,
	// a workspace kept in the space.
	Env func(*durable.Engine) env.Env
	// Park is [core.Config.Park], unless PERDURE_PARK is set.
	Park time.Duration
}

// Harness is a definition with its host's variables.
type Harness struct {
	definition Definition
	settings   settings.Settings
	// invalid is reported by each opening, so that it reaches callers who may see it.
	invalid error
	getenv  func(string) string
}

// New reads the settings, and opens nothing.
func New(d Definition, getenv func(string) string) *Harness {
	s, err := settings.Read(getenv)
	return &Harness{definition: d, settings: s, invalid: err, getenv: s.Under(getenv)}
}

func (h *Harness) setting(name string) string { return strings.TrimSpace(h.getenv(name)) }

type harnessKey struct{}

// Context returns a context in which [Getenv] works.
func (h *Harness) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, harnessKey{}, h)
}

// Getenv returns a variable of the harness that ctx came from, or "".
func Getenv(ctx context.Context, name string) string {
	if h, ok := ctx.Value(harnessKey{}).(*Harness); ok {
		return h.getenv(name)
	}
	return ""
}

// Open opens a space. The store is closed with it, or at once if it cannot be opened.
func (h *Harness) Open(ctx context.Context, p Platform) (*core.Space, error) {
	cfg, err := h.Config(p)
	if err != nil {
		return nil, errors.Join(err, p.Store.Close())
	}
	return core.Open(h.Context(ctx), cfg)
}

// Config is what [Harness.Open] gives to [core.Open].
func (h *Harness) Config(p Platform) (core.Config, error) {
	if h.invalid != nil {
		return core.Config{}, h.invalid
	}
	agent, err := h.definition.Agent(h.getenv)
	if err != nil {
		return core.Config{}, err
	}
	cfg := core.Config{
		Agent: h.settings.Apply(agent), Store: p.Store, Models: h.Model, Env: p.Env, HTTP: p.HTTP,
		Logger: cmp.Or(p.Logger, p.Engine.Logger), Observer: h.definition.Observer, Park: p.Park, Engine: p.Engine,
	}
	cfg.Folder = h.setting("PERDURE_FOLDER") // how the command line tells a module where it was started
	if text := h.setting("PERDURE_PARK"); text != "" {
		if cfg.Park, err = time.ParseDuration(text); err != nil || cfg.Park < 0 {
			return core.Config{}, fmt.Errorf("PERDURE_PARK is %q: set it to a duration, such as 10s", text)
		}
	}
	if public := h.setting("PERDURE_PUBLIC_URL"); public != "" {
		if h.publicHost() == "" {
			return core.Config{}, errors.New("PERDURE_PUBLIC_URL is not an http or https URL")
		}
		if secret := h.setting("PERDURE_RUNNER_TOKEN"); secret != "" {
			cfg.CallbackURL = api.CallbackURL(public, p.Space, secret)
		}
	}
	if cfg.Env == nil {
		cfg.Env, err = h.environment()
	}
	return cfg, err
}

func (h *Harness) environment() (func(*durable.Engine) env.Env, error) {
	address := h.setting("PERDURE_RUNNER_URL")
	if address == "" {
		return virtual.New, nil
	}
	plain := h.setting("PERDURE_ALLOW_PLAIN_HTTP")
	runner, err := remote.New(remote.Config{
		URL: address, Token: h.setting("PERDURE_RUNNER_TOKEN"), AllowPlainHTTP: plain == "1" || plain == "true",
	})
	if err != nil {
		return nil, err
	}
	return func(*durable.Engine) env.Env { return runner }, nil
}

// Model returns the model with that id, or the one that the settings name for "".
func (h *Harness) Model(id string) (model.Model, error) {
	if id = cmp.Or(id, h.setting("PERDURE_MODEL")); strings.HasPrefix(id, "scripted/") {
		m := scripted.New()
		m.ID, m.Forget = id, true
		return m, nil
	}
	return model.Open(id, h.getenv)
}

func (h *Harness) publicHost() string {
	u, err := url.Parse(h.setting("PERDURE_PUBLIC_URL"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return u.Hostname()
}

// Server returns the HTTP API. The host says in cfg how spaces are opened; the authorizer, and
// further origins and hosts, come from the definition and the variables.
func (h *Harness) Server(cfg api.Config) *api.Server {
	list := func(name string) []string {
		return strings.FieldsFunc(h.getenv(name), func(r rune) bool { return r == ',' || r <= ' ' })
	}
	cfg.Token, cfg.CallbackSecret = h.setting("PERDURE_TOKEN"), h.setting("PERDURE_RUNNER_TOKEN")
	cfg.Authorizer, cfg.Context = h.definition.Authorizer, h.Context
	cfg.Origins = append(list("PERDURE_ORIGINS"), cfg.Origins...)
	cfg.Hosts = append(list("PERDURE_HOSTS"), cfg.Hosts...)
	if host := h.publicHost(); host != "" {
		cfg.Hosts = append(cfg.Hosts, host)
	}
	return api.New(cfg)
}
