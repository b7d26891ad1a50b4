package mcpwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/sse"
)

const (
	// maxResumes bounds the reconnections in a row that bring no event.
	maxResumes    = 5
	defaultResume = time.Second
)

type httpTransport struct {
	url    string
	header fetch.Header
}

// NewHTTP returns a client of a Streamable HTTP server, reached with the [fetch.Client] of each
// request's context. Header names are in lower case. With forms, every call brings a [Filler].
func NewHTTP(url string, header fetch.Header, forms bool) *Client {
	return newClient(&httpTransport{url, header}, forms)
}

// End tells an HTTP server that it can forget the session.
func (c *Client) End(ctx context.Context) {
	t, overHTTP := c.transport.(*httpTransport)
	if s := c.session.Swap(nil); overHTTP && s != nil && s.id != "" {
		ctx, stop := context.WithTimeout(ctx, noticeTime)
		defer stop()
		if response, err := fetch.Do(ctx, t.request("DELETE", s)); err == nil {
			_ = response.Body.Close()
		}
	}
}

// statusError is a refusal at the level of HTTP.
type statusError struct {
	status int
	cause  *rpcError // if the body had one
	// stale says that the request was turned away for its session or its era, and not acted on.
	stale bool
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("the server answered with status %d", e.status)
	switch {
	case e.status == 401 || e.status == 403:
		return text + ": check the token in its headers (signing in with OAuth is not supported)"
	case e.status/100 == 3:
		return text + ": redirects are not followed, so give the final URL"
	case e.cause != nil:
		return fmt.Sprintf("%s: %.4000s", text, e.cause.Message)
	case e.status == 404 || e.status == 405:
		return text + ": the URL must be its Streamable HTTP endpoint, which often ends in /mcp"
	}
	return text
}

func (e *statusError) Unwrap() error {
	if e.cause == nil {
		return nil
	}
	return e.cause
}

// open falls back after any failure, since in a browser even a refused header looks like a dead network.
func (t *httpTransport) open(ctx context.Context, c *Client) (*session, error) {
	s, err := c.discover(ctx)
	if err == nil || ctx.Err() != nil {
		return s, err
	}
	return c.fallBack(ctx, err)
}

func (t *httpTransport) request(method string, s *session) *fetch.Request {
	header := fetch.Header{}
	maps.Copy(header, t.header)
	header["accept"] = "application/json, " + sse.ContentType
	if s.ProtocolVersion != "" {
		header["mcp-protocol-version"] = s.ProtocolVersion
	}
	if s.id != "" {
		header["mcp-session-id"] = s.id
	}
	return &fetch.Request{Method: method, URL: t.url, Header: header}
}

func (t *httpTransport) send(ctx context.Context, x *exchange) (answer *message, err error) {
	if x.listen && !x.session.modern() {
		defer t.listen(ctx, x)()
	}
	answer, err = t.post(ctx, x)
	if err != nil && ctx.Err() != nil {
		if !x.session.modern() { // there, closing the stream has said it
			cancel(ctx, t, x)
		}
		return nil, cutOff(context.Cause(ctx))
	}
	return answer, err
}

func cutOff(cause error) error { return fmt.Errorf("%w: %w", ErrCutOff, cause) }

func isStream(response *fetch.Response) bool {
	return response.Status == 200 && strings.HasPrefix(strings.ToLower(response.Header["content-type"]), sse.ContentType)
}

func (t *httpTransport) post(ctx context.Context, x *exchange) (*message, error) {
	request := t.request("POST", x.session)
	request.Header["content-type"], request.Body = "application/json", fetch.Bytes(encode(x.message))
	if x.session.modern() {
		request.Header["mcp-method"] = x.Method
		maps.Copy(request.Header, x.header)
	}
	response, err := fetch.Do(ctx, request)
	if err != nil {
		return nil, cutOff(err)
	}
	defer func() { _ = response.Body.Close() }()
	x.sessionID = response.Header["mcp-session-id"]
	accepted := response.Status/100 == 2
	if accepted && (x.ID == nil || x.Method == "") {
		return nil, nil
	}
	if isStream(response) {
		return t.follow(ctx, x, response.Body)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxMessage+1))
	switch answer := parse(body); {
	case !accepted:
		refusal := &statusError{status: response.Status}
		if answer != nil {
			refusal.cause = answer.Error
		}
		refusal.stale = (response.Status == 400 || response.Status == 404) &&
			(x.session.id != "" || !answer.answers(x.message) || refusal.cause != nil && refusal.cause.Code == codeBadVersion)
		if response.Status >= 500 { // perhaps from a gateway that tired of waiting
			return nil, cutOff(refusal)
		}
		return nil, refusal
	case err != nil:
		return nil, cutOff(err)
	case len(body) > MaxMessage:
		return nil, errTooLarge
	case answer.answers(x.message), answer != nil && answer.Error != nil:
		return answer, nil
	}
	return nil, errors.New("the URL does not answer as an MCP server does")
}

// position is how far a stream of events has been read.
type position struct {
	id    string
	retry time.Duration
}

// follow reads a stream to the answer. In the legacy era a stream that breaks can be taken up again.
func (t *httpTransport) follow(ctx context.Context, x *exchange, body io.Reader) (*message, error) {
	var at position
	answer, err := t.read(ctx, x, body, &at)
	for idle := 0; err != nil && !errors.Is(err, sse.ErrTooLarge); idle++ {
		if x.session.modern() || at.id == "" || idle >= maxResumes {
			return nil, cutOff(errors.New("the connection was lost"))
		}
		select {
		case <-time.After(cmp.Or(at.retry, defaultResume)):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		request, before := t.request("GET", x.session), at.id
		request.Header["last-event-id"] = at.id
		if id := cmp.Or(x.session.id, x.sessionID); id != "" {
			request.Header["mcp-session-id"] = id
		}
		response, failure := fetch.Do(ctx, request)
		if failure != nil {
			continue
		}
		if isStream(response) {
			answer, err = t.read(ctx, x, response.Body, &at)
		}
		_ = response.Body.Close()
		if at.id != before {
			idle = -1
		} else if response.Status/100 == 4 {
			idle = maxResumes
		}
	}
	if err != nil {
		return nil, errTooLarge
	}
	return answer, nil
}

func (t *httpTransport) read(ctx context.Context, x *exchange, body io.Reader, at *position) (*message, error) {
	events := sse.NewReader(body, MaxMessage)
	defer events.Release()
	for {
		event, err := events.Next()
		at.id, at.retry = cmp.Or(event.ID, at.id), cmp.Or(event.Retry, at.retry)
		m := parse(event.Data)
		switch {
		case m.answers(x.message):
			return m, nil
		case err != nil:
			return nil, err
		case m == nil:
			continue
		}
		if reply := x.serve(ctx, m); reply != nil {
			_, _ = t.post(ctx, &exchange{message: reply, session: x.session}) // if it is lost, the call times out
		}
	}
}

// listen holds the session's own stream open until stop, for the requests that a server sends there.
func (t *httpTransport) listen(ctx context.Context, x *exchange) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var reading sync.WaitGroup
	opened := make(chan struct{})
	reading.Go(func() {
		response, err := fetch.Do(ctx, t.request("GET", x.session))
		if close(opened); err != nil {
			return
		}
		if isStream(response) {
			_, _ = t.read(ctx, x, response.Body, &position{})
		}
		_ = response.Body.Close()
	})
	select {
	case <-opened:
	case <-time.After(noticeTime): // some servers send no header until they have an event
	}
	return func() {
		cancel()
		reading.Wait()
	}
}
