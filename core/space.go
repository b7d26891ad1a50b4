// Package core is the agent: conversations, runs, tool calls, approvals, compaction and budgets,
// kept durable by package durable.
//
// A [Space] holds conversations. A [Conversation] is an append-only list of entries. A
// [Submission] is an input handed to it, and a run is the turns that answer it.
package core

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage"
)

// Config joins an agent to a platform. Only Store and Models are required.
type Config struct {
	Agent Agent
	Store storage.Store
	// Models returns the model with that id, or the default one for "". See also [OneModel].
	Models func(id string) (model.Model, error)
	// Env returns where shell and file tools act. Without one they report an error.
	Env func(*durable.Engine) env.Env
	// HTTP carries the requests of models, environments and tools.
	HTTP fetch.Client
	// Logger and Observer get events, never message text.
	Logger   *slog.Logger
	Observer Observer
	// Park, if positive, is how long a call waits in memory for a command. After that it parks
	// until the runner calls back, or a timer fires.
	Park time.Duration
	// CallbackURL is the address that reaches [Space.Callback] when a token is appended.
	CallbackURL string
	// Folder is the [Settings.Folder] that new conversations start with.
	Folder string
	// Engine holds the options of the durable engine. Its tasks and logger are set here.
	Engine durable.Options
}

// OneModel is a [Config.Models] that answers every id with m.
func OneModel(m model.Model) func(string) (model.Model, error) {
	return func(string) (model.Model, error) { return m, nil }
}

// Space is one store with its owner. Its methods are safe for concurrent use.
type Space struct {
	cfg    Config
	engine *durable.Engine
	env    env.Env // nil if there is none
	log    *slog.Logger
	lives  lives
	locals sync.Map

	mu         sync.Mutex
	extensions []Extension // replaced whole, never changed; the first is the agent's own
	revision   int         // of extensions
	models     map[string]model.Model
	active     map[string]*active // by conversation id
}

var internals = durable.Internals(friend.Key{})

type spaceKey struct{}

// SpaceFrom returns the space of the tool, hook or task that was given ctx, or nil.
func SpaceFrom(ctx context.Context) *Space {
	s, _ := ctx.Value(spaceKey{}).(*Space)
	return s
}

// Open opens a space and resumes its unfinished work. The space closes the store.
func Open(ctx context.Context, cfg Config) (*Space, error) {
	if cfg.Store == nil || cfg.Models == nil {
		return nil, errors.New("core: a Config needs a Store and Models")
	}
	a := &cfg.Agent
	a.Budget, a.DailyBudget = a.Budget.or(defaultBudget), a.DailyBudget.or(defaultDailyBudget)
	a.Retry = durable.RetryPolicy{
		Attempts: cmp.Or(a.Retry.Attempts, defaultRetry.Attempts),
		First:    cmp.Or(a.Retry.First, defaultRetry.First),
		Max:      cmp.Or(a.Retry.Max, defaultRetry.Max),
	}
	s := &Space{
		cfg: cfg, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		extensions: append([]Extension{{Tools: a.Tools, Hooks: a.Hooks, Tasks: a.Tasks}}, a.Extensions...),
		models:     map[string]model.Model{}, active: map[string]*active{},
	}
	if err := errors.Join(checkExtensions(s.extensions), checkRules(a.Approvals)); err != nil {
		return nil, errors.Join(err, cfg.Store.Close())
	}
	opts := cfg.Engine
	opts.Logger = s.log
	opts.Tasks = []durable.Definition{runTask, compactTask, releaseTask, eraseTask}
	for _, x := range s.extensions {
		opts.Tasks = append(opts.Tasks, x.Tasks...)
	}
	s.engine = internals.New(s.within(ctx), cfg.Store, opts)
	internals.OnPost(s.engine, s.applyPosted)
	internals.OnStage(s.engine, s.forgetContexts)
	if cfg.Env != nil {
		s.env = cfg.Env(s.engine)
	}
	if err := internals.Start(ctx, s.engine); err != nil {
		return nil, err
	}
	return s, nil
}

// within adds what the space's own tools find in theirs: the space and its HTTP client.
func (s *Space) within(ctx context.Context) context.Context {
	if s.cfg.HTTP != nil {
		ctx = fetch.WithClient(ctx, s.cfg.HTTP)
	}
	return context.WithValue(ctx, spaceKey{}, s)
}

// Engine runs the space's tasks, and holds its documents.
func (s *Space) Engine() *durable.Engine { return s.engine }

// Logger is where the space's events go. Give it no message text and no secret.
func (s *Space) Logger() *slog.Logger { return s.log }

// Local returns what an extension keeps in memory for one open space, such as a cache: the value
// under a comparable key of the extension's own, which starts as the zero T.
func Local[T any](s *Space, key any) *T {
	value, ok := s.locals.Load(key)
	if !ok {
		value, _ = s.locals.LoadOrStore(key, new(T))
	}
	return value.(*T)
}

// Close stops the work in progress, which resumes at the next opening, and closes the store.
func (s *Space) Close() error { return s.engine.Close() }

// Model returns the model with that id, or the agent's own for "".
func (s *Space) Model(id string) (model.Model, error) {
	const mostKept = 64
	id = cmp.Or(id, s.cfg.Agent.Model)
	s.mu.Lock()
	m := s.models[id]
	s.mu.Unlock()
	if m != nil {
		return m, nil
	}
	m, err := s.cfg.Models(id)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.models) >= mostKept {
		clear(s.models)
	}
	s.models[id] = m
	return m, nil
}
