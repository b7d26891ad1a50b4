package mcpwire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/fetch"
)

// noticeTime bounds telling a server something that nobody waits for.
const noticeTime = 2 * time.Second

// Client talks to one server. It opens a session when it first needs one, and between requests it
// holds no connection and no timer of its own. Its methods are safe for concurrent use.
type Client struct {
	transport transport
	// forms says that the callers can fill in the forms with which a server asks for input.
	forms   bool
	opening chan struct{} // a lock that a context can give up on
	session atomic.Pointer[session]
	lastID  atomic.Int64
	changed atomic.Bool
}

type transport interface {
	// send delivers a message and, if it is a request, returns its answer.
	send(ctx context.Context, x *exchange) (*message, error)
	// open finds out which era the server speaks.
	open(ctx context.Context, c *Client) (*session, error)
}

// exchange is one message on its way, with what a transport needs to know about it.
type exchange struct {
	*message
	session *session
	header  fetch.Header
	// serve takes a message that the server sends meanwhile, and returns any answer to it.
	serve func(ctx context.Context, m *message) *message
	// listen says that the server may ask for something beside the request's own stream.
	listen bool
	// sessionID is set to the one that the server gave.
	sessionID string
}

// session is what the opening settled. It does not change afterwards.
type session struct {
	id string
	greeting
}

func (s *session) modern() bool { return s.ProtocolVersion == modernVersion }

type identity struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// greeting is the result of "initialize" or of "server/discover".
type greeting struct {
	ProtocolVersion   string   `json:"protocolVersion"`
	SupportedVersions []string `json:"supportedVersions"`
	Instructions      string   `json:"instructions"`
	ServerInfo        identity `json:"serverInfo"`
	Meta              struct {
		ServerInfo identity `json:"io.modelcontextprotocol/serverInfo"`
	} `json:"_meta"`
	Capabilities struct {
		Tools struct {
			ListChanged bool `json:"listChanged"`
		} `json:"tools"`
	} `json:"capabilities"`
}

func newClient(t transport, forms bool) *Client {
	return &Client{transport: t, forms: forms, opening: make(chan struct{}, 1)}
}

// Open opens the session, unless there is one.
func (c *Client) Open(ctx context.Context) error {
	_, err := c.open(ctx)
	return err
}

func (c *Client) open(ctx context.Context) (*session, error) {
	select {
	case c.opening <- struct{}{}:
		defer func() { <-c.opening }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s := c.session.Load(); s != nil {
		return s, nil
	}
	s, err := c.transport.open(ctx, c)
	if errors.Is(err, ErrCutOff) {
		return nil, errors.New(err.Error()) // of the caller's request, nothing has been sent
	}
	c.session.Store(s)
	return s, err
}

func (c *Client) about() (info identity, capabilities object) {
	capabilities = object{}
	if c.forms {
		capabilities["elicitation"] = object{"form": object{}}
	}
	return identity{"perdure", "1"}, capabilities
}

// discover fails unless the server is modern.
func (c *Client) discover(ctx context.Context) (*session, error) {
	asked := &session{greeting: greeting{ProtocolVersion: modernVersion}}
	result, err := c.exchange(ctx, c.newRequest(asked, "server/discover", object{}))
	if refusal, ok := errors.AsType[*rpcError](err); ok && refusal.Code == codeBadVersion {
		// Behind one address there may be servers of several ages.
		result, err = c.exchange(ctx, c.newRequest(asked, "server/discover", object{}))
	}
	if err != nil {
		return nil, err
	}
	s := &session{}
	if json.Unmarshal(result, &s.greeting) != nil || !slices.Contains(s.SupportedVersions, modernVersion) {
		return nil, errors.New("the server does not speak revision " + modernVersion)
	}
	if s.ProtocolVersion = modernVersion; s.ServerInfo.Name == "" {
		s.ServerInfo = s.Meta.ServerInfo
	}
	return s, nil
}

func (c *Client) initialize(ctx context.Context) (*session, error) {
	info, capabilities := c.about()
	x := c.newRequest(&session{}, "initialize", object{"protocolVersion": legacyVersion, "capabilities": capabilities, "clientInfo": info})
	result, err := c.exchange(ctx, x)
	if err != nil {
		return nil, err
	}
	s := &session{id: x.sessionID}
	if json.Unmarshal(result, &s.greeting) != nil || !slices.Contains(legacyVersions[:], s.ProtocolVersion) {
		return nil, fmt.Errorf("the server speaks the unknown protocol revision %.40q", s.ProtocolVersion)
	}
	if _, err := c.transport.send(ctx, &exchange{message: newMessage(nil, "notifications/initialized", object{}), session: s}); err != nil {
		return nil, err
	}
	return s, nil
}

// fallBack opens the old way after a probe has failed. If that fails too, and the probe met a modern
// server, then the server's first refusal is the one that explains.
func (c *Client) fallBack(ctx context.Context, probe error) (*session, error) {
	s, err := c.initialize(ctx)
	if refusal, ok := errors.AsType[*rpcError](probe); ok && err != nil &&
		(refusal.Code == codeBadHeader || refusal.Code == codeNoCapability || refusal.Code == codeBadVersion) {
		return nil, probe
	}
	return s, err
}

func (c *Client) newRequest(s *session, method string, params object) *exchange {
	if s.modern() {
		info, capabilities := c.about()
		params = maps.Clone(params)
		params["_meta"] = object{
			"io.modelcontextprotocol/protocolVersion":    modernVersion,
			"io.modelcontextprotocol/clientInfo":         info,
			"io.modelcontextprotocol/clientCapabilities": capabilities,
		}
	}
	id := strconv.AppendInt(nil, c.lastID.Add(1), 10)
	return &exchange{message: newMessage(id, method, params), session: s, serve: c.server(nil)}
}

func (c *Client) exchange(ctx context.Context, x *exchange) (json.RawMessage, error) {
	answer, err := c.transport.send(ctx, x)
	switch {
	case err != nil:
		return nil, err
	case answer.Error != nil:
		return nil, answer.Error
	}
	return answer.Result, nil
}

// request sends a request in the session, and once more in a new one if the server turned it
// away unread, as it does after a restart.
func (c *Client) request(ctx context.Context, method string, params object, adjust func(*exchange)) (json.RawMessage, *session, error) {
	for first := true; ; first = false {
		s, err := c.open(ctx)
		if err != nil {
			return nil, nil, err
		}
		x := c.newRequest(s, method, params)
		adjust(x)
		result, err := c.exchange(ctx, x)
		if refusal, ok := errors.AsType[*statusError](err); ok && first && refusal.stale {
			c.session.CompareAndSwap(s, nil)
			continue
		}
		return result, s, err
	}
}

// server returns what answers the server's own requests.
func (c *Client) server(fill Filler) func(context.Context, *message) *message {
	return func(ctx context.Context, m *message) *message {
		if m.Method == "notifications/tools/list_changed" {
			c.changed.Store(true)
		}
		if m.ID == nil || m.Method == "" {
			return nil
		}
		answer := &message{JSONRPC: "2.0", ID: m.ID}
		switch m.Method {
		case "ping":
			answer.Result = encode(object{})
		case methodElicit:
			answer.Result = encode(fill.answer(ctx, m.Params))
		default:
			answer.Error = &rpcError{codeNoMethod, "this client does not offer that method"}
		}
		return answer
	}
}

// cancel tells the server that nobody waits for a call any more.
func cancel(ctx context.Context, t transport, x *exchange) {
	if x.Method != methodCall {
		return
	}
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), noticeTime)
	defer stop()
	_, _ = t.send(ctx, &exchange{message: newMessage(nil, "notifications/cancelled", object{"requestId": x.ID}), session: x.session})
}
