package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host/abi"
)

var errBodyClosed = errors.New("the response body is closed")

// Do sends a request through the host.
func (g *Guest) Do(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	head := abi.Frame{Kind: abi.Request, Name: cmp.Or(req.Method, "GET"), URL: req.URL, Fields: req.Header}
	var inline [][]byte
	if parts, ok := req.Body.(*fetch.Parts); ok {
		head.Number, inline = abi.InlineBody, *parts
	} else if req.Body != nil {
		head.Number = abi.StreamBody
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	x := g.begin(ctx)
	x.post(head, inline...)
	if head.Number == abi.StreamBody {
		go x.upload(req.Body)
	}
	if err := x.await(); err != nil {
		return nil, err
	}
	return &fetch.Response{Status: int(x.answer.Number), Header: x.answer.Fields, Body: responseBody{x}}, nil
}

func (x *exchange) upload(body io.Reader) {
	if _, err := io.Copy(x, body); err != nil {
		x.abort(fmt.Errorf("sending the request body: %w", err))
		return
	}
	x.g.mu.Lock()
	defer x.g.mu.Unlock()
	x.post(abi.Frame{Kind: abi.End})
}

type responseBody struct{ x *exchange }

func (b responseBody) Read(p []byte) (int, error) { return b.x.Read(p) }

func (b responseBody) Close() error {
	b.x.abort(errBodyClosed)
	return nil
}

// Call sends payload, which must not change afterwards, to a port of the host and returns its reply.
// If ctx ends first, the host may still act on the call.
func (g *Guest) Call(ctx context.Context, port string, payload []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	x := g.begin(ctx)
	x.post(abi.Frame{Kind: abi.Call, Name: port}, payload)
	if err := x.await(); err != nil {
		return nil, err
	}
	return x.answer.Bytes, nil
}

// Notify sends payload to a port of the host and expects no reply. Notices and calls reach the host
// in order.
func (g *Guest) Notify(port string, payload []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.out.add(abi.Frame{Kind: abi.Call, Name: port, Bytes: payload})
}

// Log writes one message to the host's log, at one of log/slog's levels.
func (g *Guest) Log(level int, message string) {
	g.Notify(abi.PortLog, append([]byte{byte(int8(level))}, message...))
}
