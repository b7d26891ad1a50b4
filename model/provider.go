package model

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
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

	resp, err := fetch.Do(ctx, &fetch.Request{
		Method: "POST", URL: p.url, Header: maps.Clone(p.header),
		Body: fetch.Bytes(e.head, e.buf[1:], p.format.tail(e, req)),
	})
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

// readReply feeds the body to the parser. It goes by the first byte, since servers mislabel both
// streams and plain answers. The error is that of the connection.
func readReply(body *watchedBody, parser parser, d *draft) error {
	first, err := body.peek()
	switch {
	case err == io.EOF:
		return nil
	case err != nil:
		return err
	case first == '<':
		d.fail(failed(Fatal, "the server answered with a web page; check the base URL"))
		return nil
	case first == '{' || first == '[':
		return readWhole(body, parser, d)
	}
	events := sse.NewReader(body, maxReplyBytes)
	defer events.Release()
	for d.failure == nil {
		if d.done {
			body.drain()
			return nil
		}
		event, err := events.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil && len(event.Data) == 0 {
			return err
		}
		d.begun = true
		// Some servers leave out the last blank line, so an unfinished event counts if it is whole.
		switch data := bytes.TrimSpace(event.Data); {
		case event.Name == "error":
			d.fail(classify(0, nil, string(data)))
		case len(data) == 0 || parser.shortcut(data):
		case string(data) == "[DONE]":
			d.done = true
		case json.Valid(data):
			parser.event(string(data))
		case err != nil:
			return err
		case event.Name != "ping":
			d.fail(failed(Retry, "the server sent an event that is not JSON: "+string(data)))
		}
	}
	return nil
}

func readWhole(body io.Reader, parser parser, d *draft) error {
	text, err := io.ReadAll(io.LimitReader(body, maxReplyBytes+1))
	switch {
	case err != nil:
		return err
	case len(text) > maxReplyBytes:
		d.fail(replyTooLarge())
	case !json.Valid(text):
		d.fail(failed(Retry, "the server's answer is cut off or not JSON"))
	case text[0] == '[':
		d.fail(classify(0, nil, string(text)))
	default:
		parser.whole(string(text))
		d.done = true
	}
	return nil
}

var errEndless = fmt.Errorf("the response is longer than %d MiB", maxStreamBytes>>20)

// watchedBody is a response body whose request is cancelled when it has been silent for too long.
// Before it waits, it shows what has arrived, so deltas that came together are passed on together.
type watchedBody struct {
	src   io.Reader
	idle  time.Duration
	timer *time.Timer
	draft *draft
	total int

	start  [64]byte
	peeked []byte
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if len(b.peeked) > 0 {
		n := copy(p, b.peeked)
		b.peeked = b.peeked[n:]
		return n, nil
	}
	if b.total > maxStreamBytes {
		return 0, errEndless
	}
	b.draft.flush()
	if b.draft.stop != "" {
		b.idle = min(b.idle, afterFinish)
	}
	b.timer.Reset(b.idle)
	n, err := b.src.Read(p)
	b.total += n
	return n, err
}

// peek skips white space and a byte-order mark, and returns the next byte without consuming it.
func (b *watchedBody) peek() (byte, error) {
	for {
		n, err := b.Read(b.start[:])
		for i, c := range b.start[:n] {
			if strings.IndexByte(" \t\r\n\uFEFF", c) < 0 {
				b.peeked = b.start[i:n]
				return c, nil
			}
		}
		if err != nil {
			return 0, err
		}
	}
}

func (b *watchedBody) drain() {
	b.draft.flush()
	b.timer.Reset(min(b.idle, afterEnd))
	for range 8 {
		if _, err := b.src.Read(b.start[:]); err != nil {
			return
		}
	}
}
