package acp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"sync"
)

const (
	// maxLine is the size of one message: the largest prompt, with its images in base64.
	maxLine = 64 << 20
	// maxRequests is how many of the editor's requests may be open. One more is refused.
	maxRequests = 256
)

// JSON-RPC's codes, and the protocol's own for a thing that is not there.
const (
	codeParse    = -32700
	codeMethod   = -32601
	codeParams   = -32602
	codeInternal = -32603
	codeNotFound = -32002
)

type object = map[string]any

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *rpcError) Error() string { return e.Message }

type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *rpcError       `json:"error"`
}

// conn is JSON-RPC in both directions, one message a line.
type conn struct {
	mu      sync.Mutex
	out     *json.Encoder
	calls   int
	waiting map[string]chan message
}

// work is the part of a request that may take time, and runs beside the others.
type work func() (any, error)

// serve reads until the input ends. It calls accept in the order of arrival, so that a cancellation
// cannot overtake its prompt.
func (c *conn) serve(in io.Reader, accept func(method string, params json.RawMessage) (work, error)) error {
	lines, open := bufio.NewScanner(in), make(chan struct{}, maxRequests)
	for lines.Buffer(nil, maxLine); lines.Scan(); {
		var m message
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		} else if err := json.Unmarshal(lines.Bytes(), &m); err != nil {
			c.respond(json.RawMessage("null"), nil, &rpcError{codeParse, err.Error()})
			continue
		} else if m.Method == "" {
			c.deliver(m)
			continue
		} else if len(open) == maxRequests && m.ID != nil {
			c.respond(m.ID, nil, errors.New("too many requests are open"))
			continue
		}
		rest, err := accept(m.Method, m.Params)
		if rest == nil {
			c.respond(m.ID, object{}, err)
			continue
		}
		open <- struct{}{}
		go func() {
			defer func() { <-open }()
			result, err := rest()
			c.respond(m.ID, result, err)
		}()
	}
	return lines.Err()
}

func (c *conn) send(m object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m["jsonrpc"] = "2.0"
	_ = c.out.Encode(m) // an editor that has gone also ends the input
}

func (c *conn) respond(id json.RawMessage, result any, err error) {
	refusal, known := errors.AsType[*rpcError](err)
	switch {
	case id == nil:
	case err == nil:
		c.send(object{"id": id, "result": result})
	case known:
		c.send(object{"id": id, "error": refusal})
	default:
		c.send(object{"id": id, "error": rpcError{codeInternal, err.Error()}})
	}
}

func (c *conn) deliver(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if reply := c.waiting[string(m.ID)]; reply != nil {
		delete(c.waiting, string(m.ID))
		reply <- m
	}
}

// call asks the editor.
func (c *conn) call(ctx context.Context, method string, params, result any) error {
	reply := make(chan message, 1)
	c.mu.Lock()
	c.calls++
	id := json.RawMessage(strconv.Itoa(c.calls))
	c.waiting[string(id)] = reply
	c.mu.Unlock()
	c.send(object{"id": id, "method": method, "params": params})
	select {
	case m := <-reply:
		if m.Error != nil {
			return m.Error
		}
		return json.Unmarshal(m.Result, result)
	case <-ctx.Done():
		c.deliver(message{ID: id})
		return ctx.Err()
	}
}
