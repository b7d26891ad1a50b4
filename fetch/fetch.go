// Package fetch is HTTP that works on every host. It does not import net/http, which would more
// than double the size of a Wasm module; the host supplies the connection.
package fetch

import (
	"context"
	"errors"
	"io"
	"strings"
)

// Header holds header fields under lower-case names. Repeated fields are joined with ", ".
type Header map[string]string

// Get returns the field with that name, in any case.
func (h Header) Get(name string) string { return h[strings.ToLower(name)] }

// Request is one HTTP request, outgoing or incoming.
type Request struct {
	Method string // GET if empty
	URL    string
	Header Header
	// Body is nil if there is none. Use [Bytes] for a body that is already in memory.
	Body io.Reader
}

// Response is the answer to a [Request]. Its body streams, and the caller closes it.
type Response struct {
	Status int
	Header Header
	Body   io.ReadCloser
}

// Client sends requests. It follows no redirects and repeats no request. Cancelling the context
// ends the request, including a read of its body.
type Client interface {
	Do(ctx context.Context, req *Request) (*Response, error)
}

// ClientFunc makes a function a [Client].
type ClientFunc func(ctx context.Context, req *Request) (*Response, error)

// Do calls f.
func (f ClientFunc) Do(ctx context.Context, req *Request) (*Response, error) { return f(ctx, req) }

// ErrNoClient means that the context came from outside a space and [WithClient] was not used.
var ErrNoClient = errors.New("fetch: the context has no HTTP client; use the context given to the tool or task")

type clientKey struct{}

// WithClient returns a context whose requests go through c.
func WithClient(ctx context.Context, c Client) context.Context {
	return context.WithValue(ctx, clientKey{}, c)
}

// Do sends req with the host's client, which every tool, hook and task finds in its context.
func Do(ctx context.Context, req *Request) (*Response, error) {
	c, ok := ctx.Value(clientKey{}).(Client)
	if !ok {
		return nil, ErrNoClient
	}
	return c.Do(ctx, req)
}
