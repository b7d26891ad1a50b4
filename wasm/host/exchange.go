//go:build !wasip1

package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/perdure/perdure/internal/host/abi"
)

// errOver is why an exchange that ended in good order takes no more.
var errOver = errors.New("the exchange has ended")

// exchange is one request or call, in either direction. The instance's mutex guards it.
type exchange struct {
	in      *instance
	id      uint32
	changed sync.Cond
	// over is why the exchange ended. From then on nothing is sent for it.
	over   error
	onOver func(cause error)

	// response and last are the module's Response and its End, Reply or Suspend, once their Kind is set.
	response, last abi.Frame
	// changes is the space's count of changes when last arrived.
	changes uint64
	// body is what the module has sent and nobody has read; owed was read and not yet credited.
	body bytes.Buffer
	owed int
	// credit is how much more of our body the module will take.
	credit int
}

// open adds an exchange. The mutex is held.
func (in *instance) open(id uint32) *exchange {
	x := &exchange{in: in, id: id, credit: abi.Window}
	x.changed.L = &in.mu
	in.exchanges[id] = x
	return x
}

// begin sends the first frame of an exchange of the host's, which is aborted when ctx ends.
func (in *instance) begin(ctx context.Context, first abi.Frame) *exchange {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.lastID += 2; in.lastID == 0 || in.exchanges[in.lastID] != nil; {
		in.lastID += 2
	}
	x := in.open(in.lastID)
	stop := context.AfterFunc(ctx, func() { x.abort(context.Cause(ctx)) })
	x.onOver = func(error) { stop() }
	if in.ctx.Err() != nil {
		x.finish(context.Cause(in.ctx))
	}
	x.post(first)
	return x
}

// post queues a frame unless the exchange has ended. The mutex is held.
func (x *exchange) post(f abi.Frame) {
	if x.over == nil {
		f.ID = x.id
		x.in.post(f)
	}
}

// finish ends the exchange on this side. The mutex is held.
func (x *exchange) finish(cause error) {
	if x.over == nil {
		x.over = cause
		delete(x.in.exchanges, x.id)
		x.onOver(cause)
		x.changed.Broadcast()
	}
}

// send queues a frame, and then ends the exchange if cause is not nil.
func (x *exchange) send(f abi.Frame, cause error) {
	x.in.mu.Lock()
	defer x.in.mu.Unlock()
	if x.post(f); cause != nil {
		x.finish(cause)
	}
}

func (x *exchange) abort(cause error) {
	x.send(abi.Frame{Kind: abi.Abort, Bytes: []byte(cause.Error())}, cause)
}

// receive takes a frame from the module. The mutex is held.
func (x *exchange) receive(f abi.Frame) error {
	switch f.Kind {
	case abi.Response:
		if f.Number < 200 || f.Number > 599 {
			x.finish(fmt.Errorf("the module answered with status %d", f.Number))
			return nil
		}
		x.response = f
	case abi.Data:
		if x.body.Len()+x.owed+len(f.Bytes) > abi.Window {
			return fmt.Errorf("it sent more of a body than the window of %d bytes", abi.Window)
		}
		x.body.Write(f.Bytes)
	case abi.Credit:
		x.credit = min(x.credit+int(f.Number), abi.Window)
	case abi.Abort:
		x.finish(errors.New(string(f.Bytes)))
	default:
		x.last, x.changes = f, x.in.space.changes.Load()
		if hostBegan := x.id%2 == 0; hostBegan {
			x.finish(errOver)
		}
	}
	x.changed.Broadcast()
	return nil
}

// await returns the module's first answer: a Response, Reply or Suspend.
func (x *exchange) await() (abi.Frame, error) {
	x.in.mu.Lock()
	defer x.in.mu.Unlock()
	for {
		switch {
		case x.response.Kind != 0:
			return x.response, nil
		case x.last.Kind != 0:
			return x.last, nil
		case x.over != nil:
			return abi.Frame{}, x.over
		}
		x.changed.Wait()
	}
}

// Read gives the module's body. What arrived before a failure is read first.
func (x *exchange) Read(b []byte) (int, error) {
	x.in.mu.Lock()
	defer x.in.mu.Unlock()
	for x.body.Len() == 0 {
		if x.last.Kind != 0 {
			return 0, io.EOF
		}
		if x.over != nil {
			return 0, x.over
		}
		x.changed.Wait()
	}
	n, _ := x.body.Read(b)
	if x.owed += n; x.owed >= abi.Window/2 {
		x.post(abi.Frame{Kind: abi.Credit, Number: uint32(x.owed)})
		x.owed = 0
	}
	return n, nil
}

// Write sends our body, and waits while the window is full.
func (x *exchange) Write(b []byte) (written int, _ error) {
	x.in.mu.Lock()
	defer x.in.mu.Unlock()
	for written < len(b) && x.over == nil {
		if n := min(x.credit, len(b)-written); n > 0 {
			x.post(abi.Frame{Kind: abi.Data, Bytes: b[written : written+n]})
			x.credit, written = x.credit-n, written+n
		} else {
			x.changed.Wait()
		}
	}
	return written, x.over
}

// pump sends the whole of body, and then ends the exchange if cause is not nil.
func (x *exchange) pump(body io.Reader, cause error) {
	if err := relay(x, body); err != nil {
		x.abort(err)
		return
	}
	x.send(abi.Frame{Kind: abi.End}, cause)
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func relay(w io.Writer, r io.Reader) error {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(w, r, buffer[:])
	return err
}
