package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/perdure/perdure/internal/sse"
)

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
