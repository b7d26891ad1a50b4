package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/sse"
)

const (
	maxReplyBytes  = 16 << 20  // text, reasoning and arguments of one reply; also one event
	maxStreamBytes = 512 << 20 // one response, framing and keep-alives included
	maxErrorBytes  = 64 << 10
	maxCalls       = 1024

	// afterFinish is how long to wait for the usage that follows a finish reason.
	afterFinish = 5 * time.Second
	// afterEnd is how long to wait for the body to end, so that its connection can be used again.
	afterEnd = 100 * time.Millisecond
	// atOnce is the time within which a failure to send suggests a connection that was already closed.
	atOnce = time.Second
)

// format is what differs between wire formats.
type format interface {
	// adapt rewrites what the server cannot take as it stands. It does not change req.
	adapt(req *Request) *Request
	// head starts a request, up to its first message, from the instructions and tools alone.
	head(req *Request) []byte
	// message appends one message to e.buf.
	message(e *encoder, v view)
	// tail ends a request, and holds the settings that may differ from one to the next.
	tail(e *encoder, req *Request) []byte
	// binds reports whether reasoning is tied to the request that produced it.
	binds() bool
	parser(d *draft) parser
}

// parser builds one draft. It reports failures there too.
type parser interface {
	// shortcut takes an event's data if it can do so without parsing it.
	shortcut(data []byte) bool
	// event takes an event's data, which is valid JSON.
	event(data string)
	// whole takes valid JSON that a server sent in place of a stream.
	whole(body string)
	// opaque returns the reply's [Message.Opaque].
	opaque() []byte
}

// provider is a [Model] behind HTTP.
type provider struct {
	info    Info
	format  format
	dialect Dialect
	url     string
	header  fetch.Header
	idle    time.Duration
	secrets []string
	// connected is set while the last request got a response, and so may have left a connection.
	connected atomic.Bool
}

func (p *provider) Info() Info { return p.info }

func (p *provider) Stream(ctx context.Context, req *Request, onDelta func(Delta)) (*Reply, error) {
	d := &draft{onDelta: onDelta, forced: req.ForceTool}
	reply, failure := p.exchange(ctx, p.format.adapt(req), d)
	if failure == nil {
		return reply, nil
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, secret := range p.secrets {
		failure.Message = strings.ReplaceAll(failure.Message, secret, "[redacted]")
	}
	failure.Message, failure.Usage = p.info.ID+": "+excerpt(failure.Message, 1000), d.usage
	return nil, failure
}

func (p *provider) exchange(ctx context.Context, req *Request, d *draft) (*Reply, *Error) {
	if req.History == nil {
		return nil, failed(Fatal, "the request has no messages")
	}
	e := p.encode(req)
	if len(e.buf) == 0 {
		return nil, failed(Fatal, "the request has no messages")
	}
	if p.format.binds() {
		d.binding = e.binding()
	}
	d.position, d.requestBytes = e.count, len(e.head)+len(e.buf)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	body := &watchedBody{idle: p.idle, timer: time.AfterFunc(p.idle, cancel), draft: d}
	defer body.timer.Stop()
	broken := func(err error) *Error {
		switch {
		case errors.Is(err, fetch.ErrNoClient), errors.Is(err, sse.ErrTooLarge), errors.Is(err, errEndless):
			return failed(Fatal, err.Error())
		case ctx.Err() != nil: // if the caller cancelled, Stream reports that instead
			return failed(Retry, fmt.Sprintf("the server sent nothing for %s", p.idle))
		}
		return failed(Retry, "the connection failed: "+err.Error())
	}

	resp, err := p.send(ctx, e.head, e.buf[1:], p.format.tail(e, req))
	if err != nil {
		return nil, broken(err)
	}
	defer func() { _ = resp.Body.Close() }()
	body.src = resp.Body
	if resp.Status/100 != 2 {
		text, _ := io.ReadAll(io.LimitReader(body, maxErrorBytes)) // the status alone is enough
		return nil, classify(resp.Status, resp.Header, string(text))
	}

	parser := p.format.parser(d)
	err = readReply(body, parser, d)
	d.flush()
	if d.failure == nil && err != nil && !d.complete() {
		d.failure = broken(err)
	}
	reply := d.reply(p.info.ID, parser)
	if d.failure != nil {
		d.failure.Status = resp.Status
	}
	return reply, d.failure
}

// send posts a request. If a server that has answered before drops it at once, it goes out a second
// time: llama.cpp offers to keep each connection and then closes it, just as a quick turn reuses it.
func (p *provider) send(ctx context.Context, head, messages, tail []byte) (*fetch.Response, error) {
	post := func() (*fetch.Response, error) {
		return fetch.Do(ctx, &fetch.Request{
			Method: "POST", URL: p.url, Header: maps.Clone(p.header), Body: fetch.Bytes(head, messages, tail),
		})
	}
	start := time.Now()
	resp, err := post()
	if err != nil && ctx.Err() == nil && p.connected.Load() && time.Since(start) < atOnce {
		resp, err = post()
	}
	p.connected.Store(err == nil)
	return resp, err
}
