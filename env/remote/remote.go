// Package remote is the environment whose operations run in a runner reached over HTTP. It works
// on every host: requests go through the [fetch.Client] in the context.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
)

// Config says how to reach a runner.
type Config struct {
	// URL is the address that the runner printed when it started.
	URL string
	// Token is the runner's token.
	Token string
	// AllowPlainHTTP permits an http URL beyond loopback, where the token and all files and
	// output travel unencrypted.
	AllowPlainHTTP bool
	// Outage is how long a call keeps trying a runner that does not answer. The default is 15 seconds.
	Outage time.Duration
	// Idle is how long a connection may be silent before it is replaced. The default is 30 seconds;
	// a working runner sends something every 10.
	Idle time.Duration
}

type client struct{ Config }

// New returns an environment that uses the runner. It sends nothing yet.
func New(config Config) (env.Env, error) {
	u, err := url.Parse(config.URL)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the runner's URL must look like https://host:port")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the runner's URL is stored with each operation, so it must not have a user, a query or a fragment")
	case u.Scheme == "http" && !envwire.Loopback(u.Hostname()) && !config.AllowPlainHTTP:
		return nil, fmt.Errorf("the runner at %s is beyond loopback: use https, or allow plain HTTP explicitly", u.Host)
	}
	config.Token = strings.TrimSpace(config.Token)
	if config.Token == "" || strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the runner needs a token of printable ASCII: set PERDURE_RUNNER_TOKEN")
	}
	config.URL = u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(u.EscapedPath(), "/")
	config.Outage = cmp.Or(config.Outage, 15*time.Second)
	config.Idle = cmp.Or(config.Idle, 3*envwire.Heartbeat)
	return &client{config}, nil
}

func (c *client) Info(ctx context.Context) (env.Info, error) {
	last, err := c.call(ctx, envwire.PathInfo, nil, nil)
	if err != nil {
		return env.Info{}, err
	}
	if last.Info == nil {
		return env.Info{}, c.notARunner()
	}
	last.Info.Address = c.URL
	return *last.Info, nil
}

func (c *client) Do(ctx context.Context, op env.Op, output func(string)) (env.Result, error) {
	if env.Changes(op.Kind) && op.Place.Address != c.URL {
		return env.Result{}, env.ErrReplaced
	}
	request, deadline := envwire.Request{Op: op}, time.Now().Add(op.Patience)
	body := func() any {
		if op.Patience > 0 {
			request.PatienceMS = max(time.Until(deadline).Milliseconds(), 1)
		}
		return request
	}
	last, err := c.call(ctx, envwire.PathDo, body, func(f envwire.Frame) {
		if request.Offset = f.Offset; output != nil {
			output(f.Output)
		}
	})
	if errors.Is(err, errTooLarge) {
		return env.Result{Text: err.Error(), Failed: true}, nil
	}
	return c.result(last, err)
}

func (c *client) Cancel(ctx context.Context, op env.Op) (env.Result, error) {
	if op.Place.Address != c.URL {
		return env.Result{}, env.ErrReplaced
	}
	request := envwire.Request{Op: env.Op{ID: op.ID, Workspace: op.Workspace, Place: op.Place, Inherited: op.Inherited}}
	return c.result(c.call(ctx, envwire.PathCancel, func() any { return request }, nil))
}

func (c *client) Release(ctx context.Context, m env.Mark) error {
	if m.Place.Address != c.URL {
		return env.ErrReplaced
	}
	_, err := c.call(ctx, envwire.PathRelease, func() any { return m }, nil)
	return err
}

func (c *client) result(last envwire.Frame, err error) (env.Result, error) {
	if err != nil {
		return env.Result{}, err
	}
	if last.Result == nil {
		return env.Result{}, c.notARunner()
	}
	return *last.Result, nil
}

func (c *client) notARunner() error {
	return fmt.Errorf("%s does not answer as a Perdure runner does", c.URL)
}
