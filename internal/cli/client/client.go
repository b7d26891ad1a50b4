// Package client calls the HTTP API of one space, wherever that is.
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/fetch"
)

const (
	// outage is how long a request that is safe to repeat is tried, once the host has been reached.
	outage = 2 * time.Minute
	// maxReply bounds one reply or event. The largest holds a page of entries, or one with images.
	maxReply = 128 << 20
)

// Client is safe for concurrent use.
type Client struct {
	HTTP fetch.Client
	// URL is the space's, such as https://agent.example/v1/spaces/default.
	URL, Token string
	// Reached says that the host is known to exist, so that a failure to reach it is worth waiting out.
	Reached atomic.Bool
}

// Error is the host's refusal.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Is reports whether err is a refusal with that code.
func Is(err error, code string) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Code == code
}

// Path joins the segments of a path below the space, each of which may be any text.
func Path(segments ...string) (path string) {
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// Stream sends a request once, and returns the body of a successful reply.
func (c *Client) Stream(ctx context.Context, method, path string, header fetch.Header, body io.Reader) (io.ReadCloser, error) {
	if header == nil {
		header = fetch.Header{}
	}
	if c.Token != "" {
		header["authorization"] = "Bearer " + c.Token
	}
	res, err := c.HTTP.Do(ctx, &fetch.Request{Method: method, URL: c.URL + path, Header: header, Body: body})
	if err != nil {
		return nil, err
	}
	if res.Status/100 == 2 {
		c.Reached.Store(true)
		return res.Body, nil
	}
	defer func() { _ = res.Body.Close() }() // the refusal is the news
	refusal := &Error{Status: res.Status}
	_ = json.NewDecoder(io.LimitReader(res.Body, 64<<10)).Decode(&struct{ Error *Error }{refusal}) // a proxy's page says nothing
	refusal.Message = cmp.Or(refusal.Message, fmt.Sprintf("%s answered with status %d", c.URL, res.Status))
	if res.Status == 401 {
		refusal.Message += "; check PERDURE_TOKEN"
	}
	return nil, refusal
}

// Once sends in as JSON, unless it is nil, and decodes the reply into out, unless that is nil.
func (c *Client) Once(ctx context.Context, method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		text, err := json.Marshal(in)
		if err != nil {
			return permanent{err}
		}
		body = fetch.Bytes(text)
	}
	reply, err := c.Stream(ctx, method, path, fetch.Header{"content-type": "application/json"}, body)
	if err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(reply, maxReply))
	if err = errors.Join(err, reply.Close()); err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(text, out); err != nil {
		return permanent{fmt.Errorf("%s does not answer as Perdure does: %w", c.URL, err)}
	}
	return nil
}

// Call is [Client.Once] for a request that is safe to repeat. It rides out a change of owner.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	for r := (retrier{client: c}); ; {
		if err := c.Once(ctx, method, path, in, out); err == nil || !r.again(ctx, err) {
			return err
		}
	}
}

// Get reads JSON.
func (c *Client) Get(ctx context.Context, path string, out any) error {
	return c.Call(ctx, "GET", path, nil, out)
}

type permanent struct{ error }

func (permanent) Permanent() {}

type retrier struct {
	client *Client
	since  time.Time
}

// again waits, the longer the host has been away, and reports whether to try once more.
func (r *retrier) again(ctx context.Context, err error) bool {
	var final interface{ Permanent() }
	if r.since.IsZero() {
		r.since = time.Now()
	}
	patience := outage
	if refusal, ok := errors.AsType[*Error](err); ok {
		// A host that is up and says that it cannot is given less time than one that is restarting.
		if patience = 5 * time.Second; refusal.Code == "" && refusal.Status >= 500 {
			patience = outage
		} else if refusal.Code != "unavailable" && refusal.Code != "owned" && refusal.Status != 503 {
			return false
		}
	}
	away := time.Since(r.since)
	if errors.As(err, &final) || !r.client.Reached.Load() || away > patience {
		return false
	}
	select {
	case <-time.After(min(10*time.Millisecond+away/4, 2*time.Second)):
		return true
	case <-ctx.Done():
		return false
	}
}
