//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/internal/settings"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage/sqlite"
	"github.com/perdure/perdure/tools/mcp"
)

// access is what a command does with a space that has no owner.
type access int

const (
	reading access = iota // claims nothing and starts nothing
	writing               // owns the space, but starts no work
	working               // owns the space, and resumes its work
)

// connect returns a client for the space, in place of any earlier one.
func (inv *Invocation) connect(a access) (*client.Client, error) {
	if err := inv.load(); err != nil {
		return nil, err
	}
	if inv.url != "" {
		return inv.dial(inv.url, inv.space, inv.getenv("PERDURE_TOKEN"))
	}
	return inv.connectHere(inv.space, a)
}

func (inv *Invocation) connectHere(space string, a access) (*client.Client, error) {
	if inv.link != nil {
		if err := inv.link.Close(); err != nil {
			return nil, err
		}
	}
	inv.link, inv.handOn = inv.newLink(space, a), a == working
	return clientOf(inv.link), nil
}

func clientOf(link *local.Link) *client.Client {
	c := &client.Client{HTTP: link, URL: local.Origin + client.Path("v1", "spaces", link.Space)}
	c.Reached.Store(true)
	return c
}

// dial takes the address of a server, or that of one of its spaces.
func (inv *Invocation) dial(address, space, token string) (*client.Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return nil, usage("a server's URL looks like https://agent.example.com, with no token in it")
	}
	if u.Scheme == "http" && !envwire.Loopback(u.Hostname()) && !inv.allowsPlainHTTP() {
		return nil, fmt.Errorf("%s would carry the token unencrypted: use https, or set PERDURE_ALLOW_PLAIN_HTTP=1", address)
	}
	if token == "" {
		return nil, fmt.Errorf("%s needs a token: set PERDURE_TOKEN", address)
	}
	if address = strings.TrimRight(address, "/"); !strings.Contains(u.Path, "/v1/spaces/") {
		address += client.Path("v1", "spaces", space)
	}
	return &client.Client{HTTP: nethttp.NewClient(nethttp.Options{}), URL: address, Token: token}, nil
}

func (inv *Invocation) allowsPlainHTTP() bool {
	value := inv.getenv("PERDURE_ALLOW_PLAIN_HTTP")
	return value == "1" || value == "true"
}

func (inv *Invocation) newLink(space string, a access) *local.Link {
	link := &local.Link{Home: inv.home, Space: space, Self: inv.self(), Log: inv.log}
	link.Open = func(ctx context.Context) (local.Backend, error) {
		if a == working && inv.Module != "" {
			return inv.openInModule(ctx, space)
		}
		return inv.openNative(ctx, space, a)
	}
	if a == reading {
		link.Read = link.Open
	}
	return link
}

// self is what another command compares with its own, before it gives this process work.
func (inv *Invocation) self() local.Owner {
	owner := local.Owner{Agent: cmp.Or(inv.Module, inv.program.Name)}
	s := inv.config.Settings
	s.Model.ID, s.Sandbox = "", settings.Sandbox{} // each conversation has its own
	text, _ := s.Encode()                          // load has encoded it
	owner.Settings = local.Digest(text + inv.setting("OPENAI_BASE_URL") + inv.setting("ANTHROPIC_BASE_URL") + inv.getenv("PERDURE_RUNNER_URL"))
	return owner
}

// folders returns the environment of this machine's spaces.
func (inv *Invocation) folders() (f *local.Folders, err error) {
	f = &local.Folders{Home: inv.home, Admit: inv.admit, Log: inv.log}
	if f.Default, err = inv.folderName(); err == nil && f.Default == local.OnRunner {
		f.Remote, err = remote.New(inv.runnerConfig())
	} else if err == nil {
		f.Programs, err = mcp.Programs(inv.config.MCP, inv.getenv)
	}
	return f, err
}

func (inv *Invocation) runnerConfig() remote.Config {
	return remote.Config{URL: inv.getenv("PERDURE_RUNNER_URL"), Token: inv.getenv("PERDURE_RUNNER_TOKEN"), AllowPlainHTTP: inv.allowsPlainHTTP()}
}

func (inv *Invocation) openNative(ctx context.Context, name string, a access) (b local.Backend, err error) {
	// A reader makes no file, and its token never leaves the process.
	if b.Token, b.Folders = "reader", (&local.Folders{Home: inv.home, Admit: inv.admit, Log: inv.log}); a != reading {
		if b.Token, err = inv.token(); err != nil {
			return b, err
		}
		if b.Folders, err = inv.folders(); err != nil {
			return b, err
		}
	}
	calls := &callCounter{next: inv.program.Definition.Observer, progress: inv.progress}
	if b.Space, err = inv.openSpace(ctx, name, a, b.Folders, calls); err != nil {
		return b, err
	}
	b.Drain, b.Close = calls.drain, b.Space.Close
	b.Handler = api.New(api.Config{Open: api.OneSpace(name, b.Space), Token: b.Token, Context: inv.harness.Context, Logger: inv.log})
	return b, nil
}

func (inv *Invocation) openSpace(ctx context.Context, name string, a access, folders *local.Folders, observer core.Observer) (*core.Space, error) {
	store, err := sqlite.Open(inv.home.Store(name), sqlite.Options{Relaxed: inv.getenv("PERDURE_SYNCHRONOUS") == "normal"})
	if err != nil {
		return nil, err
	}
	_, missing := os.Stat(inv.home.Store(name))
	p := harness.Platform{
		Space: name, Store: closingStore{store, folders.Close}, HTTP: nethttp.NewClient(nethttp.Options{}), Logger: inv.log,
		Engine: durable.Options{OnDemand: missing != nil, Passive: a != working, Shared: a == reading},
		Env:    func(*durable.Engine) env.Env { return folders },
	}
	cfg, err := inv.harness.Config(p)
	if err != nil {
		return nil, errors.Join(err, p.Store.Close())
	}
	cfg.Folder, cfg.Observer = folders.Default, observer
	cfg.Models = func(id string) (model.Model, error) {
		m, err := inv.harness.Model(id)
		if err != nil && inv.command != nil {
			err = missingSetting{err}
		}
		return m, err
	}
	return core.Open(inv.harness.Context(ctx), cfg)
}

// missingSetting blocks a run instead of failing it: the shell that started it may have had the key.
type missingSetting struct{ error }

func (missingSetting) Is(target error) bool { return target == durable.ErrBlocked }

// closingStore ties something else to the life of a space, which closes its store.
type closingStore struct {
	*sqlite.Store
	also func() error
}

func (s closingStore) Close() error { return errors.Join(s.Store.Close(), s.also()) }

// Open opens a space as the commands would, for a Go program. An empty name is the default.
func Open(ctx context.Context, p Program, space, workspace string, configs []string) (*core.Space, error) {
	inv := &Invocation{program: p, space: cmp.Or(space, api.DefaultSpace), workspace: workspace, configs: configs, progress: screen.New(os.Stderr)}
	if err := inv.load(); err != nil {
		return nil, err
	}
	if err := inv.checkKeys(); err != nil {
		return nil, err
	}
	folders, err := inv.folders()
	if err != nil {
		return nil, err
	}
	return inv.openSpace(ctx, inv.space, working, folders, p.Definition.Observer)
}
