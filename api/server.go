// Package api is the HTTP API, written once for every host. A [Server] is a [fetch.Handler];
// package fetch/nethttp makes it an http.Handler.
//
// Every request passes the same checks before a space is opened: its Host, its Origin and the
// [Authorizer]. docs/http-api.md lists the routes.
package api

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
)

// Config says what a server serves, and to whom. It needs Open, and Token or Authorizer.
type Config struct {
	// Open returns the space of that name, and a function to call when the request is done with it.
	// See [Pool] and [OneSpace].
	Open func(ctx context.Context, name string) (space *core.Space, release func(), err error)
	// List names the spaces, on a host that can.
	List func(ctx context.Context) ([]string, error)

	// Token is the master token. It also signs the scoped tokens that the server mints.
	Token string
	// Authorizer replaces [Tokens] of Token.
	Authorizer Authorizer
	// Origins are the web origins, besides the server's own, whose pages may call it, such as
	// "https://app.example.com". "*" is any.
	Origins []string
	// Hosts are the names, besides localhost and IP addresses, under which it may be reached, such
	// as "agent.example.com" or "*.example.com". "*" is any.
	Hosts []string
	// CallbackSecret is the one given to [CallbackURL]. Without it, call-backs are refused.
	CallbackSecret string

	// MaxMessageBody is the most bytes in a request that carries a message. The default is 48 MiB,
	// which holds the largest message in base64. Taking one needs about eight times its size in memory.
	MaxMessageBody int64

	// Context adds values to the context of each request.
	Context func(context.Context) context.Context
	// Logger gets the errors that are the server's own.
	Logger *slog.Logger
}

// OneSpace is a [Config.Open] for a program that has a single space, and closes it itself.
func OneSpace(name string, space *core.Space) func(context.Context, string) (*core.Space, func(), error) {
	return func(_ context.Context, wanted string) (*core.Space, func(), error) {
		if wanted != name {
			return nil, nil, fmt.Errorf("space %q %w", wanted, core.ErrNotFound)
		}
		return space, func() {}, nil
	}
}

// Server answers the HTTP API.
type Server struct {
	cfg       Config
	authorize Authorizer
	log       *slog.Logger
	// keepAlive is how often a stream is sent a comment, and its caller's rights are checked again.
	keepAlive time.Duration
	// room is how many more requests may be under way, long polls and streams among them.
	room atomic.Int64
}

const maxRequests = 16_384

// New returns a server. With neither a token nor an authorizer it refuses every request, and says why.
func New(cfg Config) *Server {
	s := &Server{
		cfg: cfg, authorize: cfg.Authorizer, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		keepAlive: 15 * time.Second,
	}
	s.room.Store(maxRequests)
	if s.authorize == nil {
		s.authorize = Tokens(cfg.Token)
	}
	return s
}

// Serve answers one request.
func (s *Server) Serve(ctx context.Context, w fetch.Responder, req *fetch.Request) {
	c := s.newCall(ctx, w, req)
	defer c.finish()
	if !c.admit() {
		return
	}
	if c.route.spaceless {
		c.fail(c.route.serve(c))
		return
	}
	if err := c.checkGuest(); err != nil {
		c.fail(err)
		return
	}
	defer s.room.Add(1)
	if s.room.Add(-1) < 0 {
		c.fail(fmt.Errorf("%w: %d requests are under way", durable.ErrCrowded, maxRequests))
		return
	}
	space, release, err := s.cfg.Open(c.ctx, c.access.Space)
	if err == nil {
		defer release()
		c.space = space
		err = c.route.serve(c)
	}
	c.fail(err)
}

// Admit makes every check that needs no space and no body, for a host that must decide whether to
// start a space at all. It reports true, having sent nothing, if the request should go on to
// [Server.Serve]. Otherwise it has answered, as it does for the routes that are in no space.
func (s *Server) Admit(ctx context.Context, w fetch.Responder, req *fetch.Request) bool {
	c := s.newCall(ctx, w, req)
	if !c.admit() {
		return false
	}
	if c.access.Space == "" {
		c.fail(c.route.serve(c))
	}
	return c.access.Space != ""
}

// DefaultSpace serves the routes whose path names none.
const DefaultSpace = "default"

// CheckSpaceName returns an error, which matches [core.ErrInvalid], unless every host can serve a
// space of that name.
func CheckSpaceName(name string) error {
	// Not a regular expression, whose matcher a module would have to compile before its first answer.
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	if name == "" || len(name) > 128 || name[0] == '.' || name[0] == '-' || strings.Trim(name, allowed) != "" {
		return invalid("a space's name is 1 to 128 letters, digits, '_', '.' and '-', and starts with neither of the last two")
	}
	return nil
}

// admit finds the route and checks the caller. If it reports false, it has answered.
func (c *call) admit() bool {
	err := c.check()
	if c.fail(err); err == nil && c.route == nil {
		c.start(204, nil)
	}
	return err == nil && c.route != nil
}

// check leaves the route nil for a preflight.
func (c *call) check() error {
	const maxURL = 16 << 10
	cfg := &c.server.cfg
	if cfg.Token == "" && cfg.Authorizer == nil {
		return errNoToken
	}
	if len(c.req.URL) > maxURL {
		return &failure{414, "too_large", "the URL is longer than 16 KiB"}
	}
	u, err := url.Parse(c.req.URL)
	if err != nil {
		return invalid("the URL is malformed")
	}
	if err := c.checkSite(u); err != nil {
		return err
	}
	if c.req.Method == "OPTIONS" && c.req.Header["origin"] != "" {
		c.allowPreflight()
		return nil
	}
	if err := c.match(u.EscapedPath()); err != nil {
		return err
	}
	c.access = Access{Space: c.params["space"], Conversation: c.params["name"], Action: c.route.action, Lookup: c.route.lookup}
	if c.route.defaultSpace {
		c.access.Space = DefaultSpace
	}
	if c.route.guard != nil {
		err = c.route.guard(c)
	} else {
		err = c.authorize(c.access)
	}
	if err != nil {
		return err
	}
	if c.query, err = url.ParseQuery(u.RawQuery); err != nil {
		return invalid("the query is malformed")
	}
	if c.access.Space != "" {
		return CheckSpaceName(c.access.Space)
	}
	return nil
}
