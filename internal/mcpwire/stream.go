package mcpwire

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"time"
)

// probeTime is how long a server has to show that it is modern before it is also tried the old way.
const probeTime = 2 * time.Second

// streamTransport carries one message a line.
type streamTransport struct {
	probe  bool
	outbox chan []byte
	// ended closes, after why is set, when the server's output has ended.
	ended chan struct{}
	why   error

	mu      sync.Mutex
	waiting map[string]chan *message
}

// NewStream returns a client of a server that reads from in and writes to out. It serves until out
// ends, and then asks explain why that was. Without probe it speaks only the legacy revisions, for
// a server that does not survive an unknown first message.
func NewStream(in io.Writer, out io.Reader, probe bool, explain func() error) *Client {
	t := &streamTransport{probe: probe, outbox: make(chan []byte, 16), ended: make(chan struct{}), waiting: map[string]chan *message{}}
	c := newClient(t, false)
	go t.write(in)
	go func() {
		t.why = t.read(out, c.server(nil))
		if ending := explain(); t.why == nil {
			t.why = ending
		}
		close(t.ended)
	}()
	return c
}

func (t *streamTransport) write(in io.Writer) {
	for {
		select {
		case line := <-t.outbox:
			_, _ = in.Write(line) // a server that is gone shows in its output
		case <-t.ended:
			return
		}
	}
}

func (t *streamTransport) read(out io.Reader, serve func(context.Context, *message) *message) error {
	lines := bufio.NewScanner(out)
	lines.Buffer(nil, MaxMessage)
	for lines.Scan() {
		m := parse(lines.Bytes())
		if m == nil {
			continue
		}
		if reply := serve(context.Background(), m); reply != nil {
			select {
			case t.outbox <- append(encode(reply), '\n'):
			default: // it asks and does not read
			}
		} else if m.Method == "" {
			t.take(string(m.ID)) <- m
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errTooLarge
	}
	return nil
}

// take returns the channel, with room for it, on which the answer with that id is due.
func (t *streamTransport) take(id string) chan *message {
	t.mu.Lock()
	defer t.mu.Unlock()
	answer, ok := t.waiting[id]
	if delete(t.waiting, id); !ok {
		return make(chan *message, 1)
	}
	return answer
}

func (t *streamTransport) send(ctx context.Context, x *exchange) (*message, error) {
	answer := make(chan *message, 1)
	if x.ID != nil {
		t.mu.Lock()
		t.waiting[string(x.ID)] = answer
		t.mu.Unlock()
		defer t.take(string(x.ID))
	}
	select {
	case t.outbox <- append(encode(x.message), '\n'):
	case <-t.ended:
		return nil, t.why
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if x.ID == nil {
		return nil, nil
	}
	select {
	case m := <-answer:
		return m, nil
	case <-t.ended:
		if len(answer) > 0 {
			return <-answer, nil
		}
		return nil, cutOff(t.why)
	case <-ctx.Done():
		cancel(ctx, t, x)
		return nil, cutOff(context.Cause(ctx))
	}
}

// open cannot tell a legacy server that ignores the probe from one that is slow to start, so after
// a while it has both openings under way.
func (t *streamTransport) open(ctx context.Context, c *Client) (*session, error) {
	if !t.probe {
		return c.initialize(ctx)
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	probed := make(chan *session, 1)
	var probeErr error // set before probed has a value
	go func() {
		s, err := c.discover(ctx)
		probeErr = err
		probed <- s
	}()
	select {
	case s := <-probed:
		if s != nil {
			return s, nil
		}
		return c.fallBack(ctx, probeErr)
	case <-time.After(probeTime):
	}
	s, err := c.initialize(ctx)
	if _, refused := errors.AsType[*rpcError](err); refused {
		if modern := <-probed; modern != nil {
			return modern, nil
		}
	}
	return s, err
}
