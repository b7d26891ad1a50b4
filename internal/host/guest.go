// Package host is the module's side of the ABI: it turns the host's events into goroutines, and
// offers the platform's HTTP, ports and log as ordinary blocking calls.
package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host/abi"
)

// Settings is what a host tells an instance before anything else.
type Settings struct {
	// Host is the kind of host, such as "durable-object". docs/abi.md lists them.
	Host string
	// Space is empty for an instance that serves no space of its own.
	Space string
	// Vars are the host's variables and secrets.
	Vars map[string]string
}

// Port answers one call. The context ends if the caller gives up.
type Port func(ctx context.Context, payload []byte) ([]byte, error)

// Caller reaches the ports of the host. [Guest] is one.
type Caller interface {
	Call(ctx context.Context, port string, payload []byte) ([]byte, error)
}

// App is what runs in an instance.
type App struct {
	Handler fetch.Handler
	Ports   map[string]Port
	// Busy reports work that no open request or call shows, so that the host keeps its timer and
	// the instance. It is called while every goroutine is blocked, and must not wait for one.
	Busy func() bool
}

// Guest is one instance's connection to its host. It is a [fetch.Client] and a [Caller].
type Guest struct {
	start   func(*Guest, Settings) App
	started bool
	ready   chan struct{} // closed once app is set
	app     App

	mu        sync.Mutex
	out       outbox
	exchanges map[uint32]*exchange
	lastID    uint32
	serving   int // the exchanges that are incoming HTTP requests
	working   bool
	workedAt  time.Time // when working was last true
}

// New returns a guest that calls start when the host's settings arrive. A module uses Register.
func New(start func(*Guest, Settings) App) *Guest {
	return &Guest{start: start, ready: make(chan struct{}), exchanges: map[uint32]*exchange{}, lastID: 1}
}

// Deliver hands over a batch of events, which the guest keeps. An error means that the host is
// broken, and the instance cannot go on.
func (g *Guest) Deliver(events []byte) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(events) > 0 {
		f, rest, err := abi.Next(events)
		if err == nil {
			err = g.deliver(&f)
		}
		if err != nil {
			return err
		}
		events = rest
	}
	return nil
}

func (g *Guest) deliver(f *abi.Frame) error {
	if g.started == (f.Kind == abi.Start) {
		return errors.New("the host must send its settings first, and once")
	}
	x := g.exchanges[f.ID]
	switch f.Kind {
	case abi.Start:
		g.started = true
		settings := Settings{Host: f.Name, Space: f.URL, Vars: f.Fields}
		go func() {
			g.app = g.start(g, settings)
			close(g.ready)
		}()
	case abi.Request, abi.Call:
		if x != nil || f.ID == 0 || f.ID%2 != 0 {
			return fmt.Errorf("the host began an exchange with id %d, which is not free for it", f.ID)
		}
		g.accept(*f)
	default:
		if x != nil {
			return x.receive(f)
		}
	}
	return nil
}

// Flush passes send what the guest has to say, as pieces of one run of frames, and reports whether
// there was any and whether work is live. It is called when every goroutine is blocked. The pieces
// last until send returns.
func (g *Guest) Flush(send func(pieces [][]byte)) (sent, live bool) {
	busy := g.started
	select {
	case <-g.ready:
		busy = g.app.Busy != nil && g.app.Busy()
	default:
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	working := busy || len(g.exchanges) > g.serving
	if g.working && !working {
		g.workedAt = time.Now()
	}
	g.working = working
	return g.out.flush(send), working || g.serving > 0
}

// Quiet is how long the instance has done nothing but hold incoming requests open.
func (g *Guest) Quiet() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.working || len(g.exchanges) > g.serving {
		return 0
	}
	return time.Since(g.workedAt)
}
