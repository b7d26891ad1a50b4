//go:build !wasip1

package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
)

const (
	// maxOpenSpaces is how many a server owns at once. Past it an idle one makes way, or the request is refused.
	maxOpenSpaces = 256
	// scanInterval is how often a server looks for work that is due in spaces that it does not own.
	scanInterval = 30 * time.Second
)

// spaces are those that a server owns. Other commands reach them through it.
type spaces struct {
	inv    *Invocation
	api    *api.Server
	module *hostedModule

	mu   sync.Mutex
	open map[string]*served
	// quiet holds the time of the last look at each store that had nothing due, ever.
	quiet map[string]time.Time
}

type served struct {
	link  *local.Link
	users int
}

func (inv *Invocation) openSpaces(ctx context.Context) (s *spaces, err error) {
	s = &spaces{inv: inv, open: map[string]*served{}, quiet: map[string]time.Time{}}
	s.api = inv.harness.Server(api.Config{Open: s.use, Logger: inv.log, List: func(context.Context) ([]string, error) {
		return sqlite.Spaces(inv.home.Spaces())
	}})
	if inv.Module != "" {
		if s.module, err = inv.openModule(ctx); err != nil {
			return nil, err
		}
	}
	// The named space is held from the start, so that what other commands leave in it never waits for a scan.
	if _, _, err := s.use(ctx, inv.space); err != nil {
		return nil, errors.Join(fmt.Errorf("the space %s: %w", inv.space, err), s.close())
	}
	return s, nil
}

// Serve answers the HTTP API. A module has the last word on who may call it.
func (s *spaces) Serve(ctx context.Context, w fetch.Responder, req *fetch.Request) {
	if s.module == nil {
		s.api.Serve(ctx, w, req)
		return
	}
	if s.api.Admit(ctx, discard{}, req) {
		name := api.DefaultSpace
		if u, err := url.Parse(req.URL); err == nil && strings.HasPrefix(u.Path, "/v1/spaces/") {
			name = strings.Split(u.Path, "/")[3]
		}
		if _, release, err := s.use(ctx, name); err == nil { // otherwise the module meets the same trouble, and says so
			defer release()
		}
	}
	s.module.Serve(ctx, w, req)
}

type discard struct{}

func (discard) Start(int, fetch.Header)     {}
func (discard) Write(b []byte) (int, error) { return len(b), nil }
func (discard) Abort(error)                 {}

// use is an [api.Config.Open].
func (s *spaces) use(ctx context.Context, name string) (*core.Space, func(), error) {
	held, err := s.hold(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	release := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		held.users--
	}
	backend, err := held.link.Own(ctx)
	if err != nil {
		release()
		return nil, nil, err
	}
	return backend.Space, release, nil
}

func (s *spaces) hold(ctx context.Context, name string) (*served, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		return nil, durable.ErrClosed
	}
	if s.open[name] == nil {
		if len(s.open) >= maxOpenSpaces && !s.makeRoom(ctx) {
			return nil, fmt.Errorf("%w: all %d spaces that may be open are in use", durable.ErrCrowded, maxOpenSpaces)
		}
		link := s.inv.newLink(name, working)
		if link.Self.Serving = true; s.module != nil {
			link.Open = func(ctx context.Context) (local.Backend, error) {
				return local.Backend{Handler: s.module, Token: s.module.token, Close: func() error { return nil }}, s.module.Wake(ctx, name)
			}
		}
		s.open[name] = &served{link: link}
	}
	s.open[name].users++
	return s.open[name], nil
}

func (s *spaces) makeRoom(ctx context.Context) bool {
	for name, held := range s.open {
		if held.users > 0 {
			continue
		}
		if wake, err := s.inv.home.Wake(ctx, name); err != nil || !dueSoon(wake) {
			if err := held.link.Close(); err != nil {
				s.inv.log.Warn("a space could not be closed", "space", name, "error", err)
			}
			delete(s.open, name)
			return true
		}
	}
	return false
}

func dueSoon(wake storage.Wake) bool {
	return wake != storage.Never && wake != storage.Held && time.Until(time.UnixMilli(int64(wake))) < 2*scanInterval
}

// resumeDue takes up each space that has work due before the next look, unless a command is at it.
func (s *spaces) resumeDue(ctx context.Context) {
	names, err := sqlite.Spaces(s.inv.home.Spaces())
	for _, name := range names {
		s.mu.Lock()
		held := s.open[name]
		s.mu.Unlock()
		if held == nil || held.link.Owned() == nil {
			if failure := s.resumeIfDue(ctx, name); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
			}
		}
	}
	if err != nil && ctx.Err() == nil {
		s.inv.log.Warn("a space could not be resumed", "error", err)
	}
}

func (s *spaces) resumeIfDue(ctx context.Context, name string) error {
	changedSince := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.ModTime().After(s.quiet[name])
	}
	store, now := s.inv.home.Store(name), time.Now()
	if !changedSince(store) && !changedSince(store+"-wal") {
		return nil
	}
	wake, err := s.inv.home.Wake(ctx, name)
	if wake == storage.Never {
		s.quiet[name] = now.Add(-2 * time.Second) // some file systems keep coarse times
	}
	if err != nil || !dueSoon(wake) || s.inv.home.Owner(name).PID != 0 {
		return err
	}
	_, release, err := s.use(ctx, name)
	if err == nil {
		release()
	}
	return err
}

func (s *spaces) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.module != nil {
		err = s.module.Close()
	}
	for _, held := range s.open {
		err = errors.Join(err, held.link.Close())
	}
	s.open = nil
	return err
}
