package host

import (
	"context"
	"fmt"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host/abi"
)

// Suspender is the [fetch.Responder] of a request that came from the host.
type Suspender interface {
	fetch.Responder
	// Suspend ends the guest's part and leaves the response open. The host asks again, with header
	// added, when the space changes, or after wait if that is positive. If a response has started,
	// the next one's body continues it.
	Suspend(header fetch.Header, wait time.Duration)
}

// accept starts a request or a call from the host. The mutex is held.
func (g *Guest) accept(f abi.Frame) {
	ctx, cancel := context.WithCancelCause(fetch.WithClient(context.Background(), g))
	x := g.open(f.ID)
	x.onOver = cancel
	if f.Kind == abi.Call {
		go g.answer(ctx, x, f.Name, f.Bytes)
		return
	}
	x.serving = true
	g.serving++
	go g.serve(ctx, &responder{exchange: x}, f.Request(x))
}

func (g *Guest) answer(ctx context.Context, x *exchange, name string, payload []byte) {
	<-g.ready
	port, ok := g.app.Ports[name]
	if !ok {
		x.abort(fmt.Errorf("the module has no port %q", name))
		return
	}
	reply, err := port(ctx, payload)
	if err != nil {
		x.abort(err)
		return
	}
	x.close(abi.Frame{Kind: abi.Reply}, errEnded, reply)
}

func (g *Guest) serve(ctx context.Context, w *responder, req *fetch.Request) {
	<-g.ready
	g.app.Handler.Serve(ctx, w, req)
	w.Start(200, nil)
	w.close(abi.Frame{Kind: abi.End}, errEnded)
}

type responder struct {
	*exchange
	started bool
}

func (w *responder) Start(status int, header fetch.Header) {
	w.g.mu.Lock()
	defer w.g.mu.Unlock()
	if !w.started {
		w.started = true
		w.post(abi.Frame{Kind: abi.Response, Number: uint32(status), Fields: header})
	}
}

func (w *responder) Write(b []byte) (int, error) {
	w.Start(200, nil)
	return w.exchange.Write(b)
}

func (w *responder) Abort(cause error) { w.abort(cause) }

func (w *responder) Suspend(header fetch.Header, wait time.Duration) {
	// Rounded up, so that a short wait does not become none.
	ms := min(max(wait+time.Millisecond-1, 0).Milliseconds(), 1<<31-1)
	w.close(abi.Frame{Kind: abi.Suspend, Number: uint32(ms), Fields: header}, errEnded)
}
