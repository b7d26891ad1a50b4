package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/perdure/perdure/internal/host/abi"
)

// errEnded is what a body gives once its exchange has ended in good order.
var errEnded = errors.New("the exchange has ended")

// exchange is one request or call, in either direction. The guest's mutex guards it.
type exchange struct {
	g       *Guest
	id      uint32
	changed sync.Cond
	serving bool
	// over is why the exchange ended. From then on nothing is sent for it.
	over    error
	onOver  func(cause error)
	answer  abi.Frame // the Response or Reply, once its Kind is set
	credit  int       // how much more of our body we may send
	chunks  [][]byte  // the other side's body, not yet read
	pending int       // received and not yet credited
	taken   int       // read and not yet credited
	ended   bool      // the other side's body is complete
}

func (g *Guest) open(id uint32) *exchange {
	x := &exchange{g: g, id: id, credit: abi.Window}
	x.changed.L = &g.mu
	g.exchanges[id] = x
	return x
}

// begin opens an exchange of the guest's own, which is aborted when ctx ends.
func (g *Guest) begin(ctx context.Context) *exchange {
	for g.lastID += 2; g.exchanges[g.lastID] != nil; {
		g.lastID += 2
	}
	x := g.open(g.lastID)
	if ctx.Done() != nil {
		stop := context.AfterFunc(ctx, func() { x.abort(ctx.Err()) })
		x.onOver = func(error) { stop() }
	}
	return x
}

// finish ends the exchange on this side. The mutex is held.
func (x *exchange) finish(cause error) {
	if x.over != nil {
		return
	}
	x.over = cause
	delete(x.g.exchanges, x.id)
	if x.serving {
		x.g.serving--
	}
	if x.onOver != nil {
		x.onOver(cause)
	}
	x.changed.Broadcast()
}

// close sends a last frame and ends the exchange, unless it has ended.
func (x *exchange) close(last abi.Frame, cause error, lent ...[]byte) {
	x.g.mu.Lock()
	defer x.g.mu.Unlock()
	x.post(last, lent...)
	x.finish(cause)
}

func (x *exchange) abort(cause error) {
	x.close(abi.Frame{Kind: abi.Abort, Bytes: []byte(cause.Error())}, cause)
}

// post queues a frame unless the exchange has ended. The mutex is held.
func (x *exchange) post(f abi.Frame, lent ...[]byte) {
	if x.over == nil {
		f.ID = x.id
		x.g.out.add(f, lent...)
	}
}

func (x *exchange) receive(f *abi.Frame) error {
	switch f.Kind {
	case abi.Response:
		x.answer = *f
	case abi.Reply:
		x.answer = *f
		x.finish(errEnded)
	case abi.Data:
		if x.pending += len(f.Bytes); x.pending > abi.Window {
			return fmt.Errorf("the host sent more of a body than the window of %d bytes", abi.Window)
		}
		if len(f.Bytes) > 0 {
			x.chunks = append(x.chunks, f.Bytes)
		}
	case abi.End:
		x.ended = true
		if !x.serving {
			x.finish(errEnded)
		}
	case abi.Credit:
		x.credit += int(f.Number)
	case abi.Abort:
		x.finish(errors.New(string(f.Bytes)))
	default:
		return fmt.Errorf("the host sent a frame of kind %d, which only a guest sends", f.Kind)
	}
	x.changed.Broadcast()
	return nil
}

// await waits for the answer. The mutex is held.
func (x *exchange) await() error {
	for x.answer.Kind == 0 {
		if x.over != nil {
			return x.over
		}
		x.changed.Wait()
	}
	return nil
}

// Read gives the other side's body. What arrived before a failure is read first.
func (x *exchange) Read(b []byte) (int, error) {
	x.g.mu.Lock()
	defer x.g.mu.Unlock()
	for len(x.chunks) == 0 {
		if x.ended {
			return 0, io.EOF
		}
		if x.over != nil {
			return 0, x.over
		}
		x.changed.Wait()
	}
	n := 0
	for n < len(b) && len(x.chunks) > 0 {
		copied := copy(b[n:], x.chunks[0])
		n += copied
		if x.chunks[0] = x.chunks[0][copied:]; len(x.chunks[0]) == 0 {
			x.chunks[0] = nil
			x.chunks = x.chunks[1:]
		}
	}
	if x.taken += n; x.taken >= abi.Window/2 && !x.ended {
		x.post(abi.Frame{Kind: abi.Credit, Number: uint32(x.taken)})
		x.pending -= x.taken
		x.taken = 0
	}
	return n, nil
}

// Write sends our body, and waits while the window is full.
func (x *exchange) Write(b []byte) (int, error) {
	x.g.mu.Lock()
	defer x.g.mu.Unlock()
	written := 0
	for x.over == nil {
		if written == len(b) {
			return written, nil
		}
		if x.credit == 0 {
			x.changed.Wait()
			continue
		}
		n := min(x.credit, len(b)-written)
		x.post(abi.Frame{Kind: abi.Data, Bytes: b[written : written+n]})
		x.credit -= n
		written += n
	}
	return written, x.over
}
