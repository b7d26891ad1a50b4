package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/mcpwire"
)

const (
	// A list is asked for again when it is this old, unless its server gives another time.
	listAge, shortestAge, longestAge = time.Minute, 5 * time.Second, time.Hour
	// After a failure that was slow in coming, a server is left alone for ever longer.
	slowFailure, firstRest, longestRest = 2 * time.Second, 30 * time.Second, 15 * time.Minute
)

// known is what a space remembers of a server. So the model's tools stay the same while the server
// is away, and a host that forgets everything between messages does not wait for it at each one.
type known struct {
	// For is a digest of the configuration that this came from.
	For string `json:"for"`
	mcpwire.Listing
	Problem string `json:"problem,omitempty"`
	// Slow counts the slow failures in a row, and Rest is when the next try is due.
	Slow int       `json:"slow,omitempty"`
	Rest time.Time `json:"rest,omitzero"`
}

var knownDocs = durable.NewDocument[known]("mcp.server", 1).Shared()

// catalog is a server's tools at one time. It does not change.
type catalog struct {
	known
	tools []core.Tool
	size  int // of the tools' descriptions and schemas
	due   time.Time
}

// link is one space's way to one server.
type link struct {
	*server
	setUp  sync.Once
	space  *core.Space
	client *mcpwire.Client // nil for a program
	elicit func(context.Context, Form) (map[string]any, bool)
	folder string

	asking chan struct{} // a lock that a context can give up on
	latest atomic.Pointer[catalog]
	stale  atomic.Bool
}

func (x *extension) link(ctx context.Context, space *core.Space, s *server) *link {
	type key struct {
		server *server
		folder string
	}
	k := key{server: s}
	if s.url == "" { // each folder has its own process
		k.folder = env.Folder(ctx)
	}
	l := core.Local[link](space, k)
	l.setUp.Do(func() {
		l.server, l.space, l.elicit, l.folder, l.asking = s, space, x.Elicit, k.folder, make(chan struct{}, 1)
		if s.url != "" {
			l.client = mcpwire.NewHTTP(s.url, s.header, x.Elicit != nil)
		}
	})
	return l
}

// current returns the server's tools. A server's failure is no error, but the catalog's problem.
func (l *link) current(ctx context.Context, force bool) (*catalog, error) {
	select {
	case l.asking <- struct{}{}:
		defer func() { <-l.asking }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	engine, doc := l.space.Engine(), knownDocs.At(l.name+"/"+digest(l.folder))
	old := l.latest.Load()
	if old == nil {
		stored, err := doc.Read(ctx, engine)
		if err != nil {
			return nil, err
		}
		if configured := digest(l.Server); stored.For != configured {
			stored = known{For: configured}
		}
		if old = l.newCatalog(stored, stored.Rest); engine.Now().Before(old.due) {
			l.report(old.Problem)
		}
		l.latest.Store(old)
	}
	began := engine.Now()
	if !l.stale.Swap(false) && !force && began.Before(old.due) {
		return old, nil
	}
	listing, err := l.list(ctx, l.client, l.space.Look, l.patience(old.Protocol == "" && old.Slow == 0))
	if ctx.Err() != nil {
		l.stale.Store(true)
		return nil, context.Cause(ctx)
	}
	next, due := l.after(old.known, listing, err, began, engine.Now())
	fresh := *old
	if fresh.due = due; digest(next) != digest(old.known) {
		if err := engine.Update(ctx, func(tx *durable.Tx) error {
			doc.Set(tx, next)
			return nil
		}); err != nil {
			return nil, err
		}
		fresh = *l.newCatalog(next, due)
	}
	l.report(next.Problem)
	l.latest.Store(&fresh)
	return &fresh, nil
}

// after returns what is known once a listing has come or failed, and when to ask again.
func (l *link) after(old known, listing mcpwire.Listing, err error, began, now time.Time) (known, time.Time) {
	if err == nil {
		age := listAge
		if listing.TTL > 0 {
			age = min(max(time.Duration(listing.TTL)*time.Millisecond, shortestAge), longestAge)
		}
		listing.TTL = 0 // it may count down, which is no change to store
		return known{For: old.For, Listing: listing}, now.Add(age)
	}
	next := known{For: old.For, Listing: old.Listing, Problem: l.describe(err)}
	if !errors.Is(err, errSilent) && now.Sub(began) < slowFailure {
		return next, now.Add(shortestAge)
	}
	next.Slow, next.Rest = old.Slow+1, now.Add(min(firstRest<<min(old.Slow, 10), longestRest))
	return next, next.Rest
}

func (l *link) report(problem string) {
	if problem != "" {
		l.space.Logger().Warn("an MCP server is unavailable", "server", l.name, "problem", problem)
	}
}

// patience is how long to wait for the list of tools. The first time, a launcher may have to download the server.
func (s *server) patience(first bool) time.Duration {
	if first && slices.Contains([]string{"npx", "bunx", "pnpm", "uvx", "uv", "pipx", "docker"}, path.Base(s.Command)) {
		return seconds(s.StartTimeout, 120)
	}
	return seconds(s.StartTimeout, 10)
}

var errSilent = errors.New("it did not answer")

// look runs an operation that changes nothing.
type look func(context.Context, env.Args) (env.Result, error)

// list asks the server for its tools, and keeps those that the user wants.
func (s *server) list(ctx context.Context, client *mcpwire.Client, look look, patience time.Duration) (listing mcpwire.Listing, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if client != nil {
		listing, err = client.List(ctx)
	} else {
		result, failure := look(ctx, env.MCP{Server: s.name, Command: s.command, Env: s.variables})
		err = decode(result, failure, &listing)
	}
	if err != nil && ctx.Err() != nil {
		return listing, fmt.Errorf("%w within %v; if it is slow to start, raise its start_timeout", errSilent, patience)
	} else if err != nil {
		return listing, err
	}
	var kept []mcpwire.Tool
	for _, tool := range listing.Tools {
		if len(s.Tools) == 0 || matchesAny(s.Tools, tool.Name) {
			tool.Description, tool.InputSchema, tool.OutputSchema = hide(tool.Description, s.secrets), s.clean(tool.InputSchema), s.clean(tool.OutputSchema)
			kept = append(kept, tool)
		}
	}
	listing.Tools, listing.Instructions = kept, hide(listing.Instructions, s.secrets)
	return listing, nil
}

// clean hides the secrets in a piece of JSON, or drops it if that would break it.
func (s *server) clean(raw json.RawMessage) json.RawMessage {
	if len(s.secrets) == 0 {
		return raw
	}
	if cleaned := []byte(hide(string(raw), s.secrets)); json.Valid(cleaned) {
		return cleaned
	}
	return nil
}

// decode takes the runner's answer apart.
func decode(result env.Result, err error, into any) error {
	switch {
	case err != nil:
		return err
	case result.Failed:
		return errors.New(result.Text)
	}
	return json.Unmarshal(result.Value, into)
}

func digest(value any) string {
	data, _ := json.Marshal(value) // plain data
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
