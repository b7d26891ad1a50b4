//go:build !wasip1

package host

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	guest "github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/internal/sqlport"
	"github.com/perdure/perdure/wasm/internal/machine"
)

const (
	// maxExchanges bounds the requests and calls that one instance has open.
	maxExchanges = 16384
	// releaseTime is how long a module has to stop its work in good order before it is killed.
	releaseTime = 10 * time.Second
)

// instance is one running copy of the module. Its goroutine alone steps the machine and runs SQL.
type instance struct {
	space *space
	// ctx ends, with the reason, when the instance is to stop, and done is closed once it has.
	ctx  context.Context
	stop context.CancelCauseFunc
	done chan struct{}
	// storagePorts is nil in the gate.
	storagePorts map[string]guest.Port

	mu        sync.Mutex
	events    []byte
	posted    chan struct{}
	exchanges map[uint32]*exchange
	lastID    uint32
	// quiet is set when a step ends with no live work, until the next event.
	quiet bool
}

// startInstance returns at once. The module starts when the space's last instance, if any, is done.
func startInstance(s *space, p *program, after <-chan struct{}) *instance {
	in := &instance{space: s, done: make(chan struct{}), posted: make(chan struct{}, 1), exchanges: map[uint32]*exchange{}}
	in.ctx, in.stop = context.WithCancelCause(context.Background())
	kind := abi.HostFile
	if s.isGate() {
		kind = abi.HostGate
	}
	in.post(abi.Frame{Kind: abi.Start, Name: kind, URL: s.name, Fields: s.host.options.Vars})
	p.instances.Add(1)
	s.host.running.Go(func() {
		defer p.instances.Done()
		if after != nil {
			<-after
		}
		in.stop(in.run(p.code))
		// The space lets go first, so that a caller who hears of a crash finds a fresh instance.
		s.ended(in, context.Cause(in.ctx))
		in.failExchanges()
		close(in.done)
	})
	return in
}

// post queues a frame for the next step. The mutex is held.
func (in *instance) post(f abi.Frame) {
	in.events, in.quiet = f.Append(in.events), false
	select {
	case in.posted <- struct{}{}:
	default:
	}
}

func (in *instance) failExchanges() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, x := range in.exchanges {
		x.finish(context.Cause(in.ctx))
	}
}

// run steps the module whenever it has events or its timer is due, until it fails or is stopped.
func (in *instance) run(code machine.Code) (err error) {
	o := in.space.host.options
	if !in.space.isGate() {
		var db database
		if db, err = in.openDatabase(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, db.Close()) }()
		in.storagePorts = sqlport.Ports(db)
	}
	m, err := machine.Start(in.ctx, code, machine.Options{
		MaxStep: o.MaxStep, MaxSent: int(min(o.MaxMemory, abi.MaxFrame)), Print: func(text string) { in.space.log.Warn(plain(text)) },
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()

	timer := time.NewTimer(0)
	defer timer.Stop()
	for live := true; ; {
		select {
		case <-in.ctx.Done():
			return context.Cause(in.ctx)
		case <-in.posted:
		case <-timer.C:
			if !live {
				in.space.retireIfQuiet(in)
				continue
			}
		}
		step, err := in.step(m)
		if err != nil {
			return err
		}
		// The runtime keeps timers of its own after a collection, which must not keep the host busy.
		switch live = step.Live; {
		case !live:
			timer.Reset(o.IdleTime)
		case step.Timer > 0:
			timer.Reset(step.Timer)
		default:
			timer.Stop()
		}
	}
}

func (in *instance) step(m *machine.Machine) (machine.Step, error) {
	in.mu.Lock()
	events := in.events
	in.events = nil
	select {
	case <-in.posted:
	default:
	}
	in.mu.Unlock()

	step, err := m.Step(events)
	for sent := step.Sent; err == nil && len(sent) > 0; {
		var f abi.Frame
		if f, sent, err = abi.Next(sent); err == nil {
			err = in.dispatch(f)
		}
		if err != nil {
			err = fmt.Errorf("the agent's module was stopped: %w", err)
		}
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.quiet = !step.Live && len(in.events) == 0
	return step, err
}

func (in *instance) isQuiet() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.quiet && len(in.exchanges) == 0
}

// dispatch acts on one frame from the module. An error means that the module is broken.
func (in *instance) dispatch(f abi.Frame) error {
	switch {
	case f.Kind == abi.Start:
		return fmt.Errorf("%w: only a host sends settings", abi.ErrMalformed)
	case f.Kind == abi.Call && f.ID == 0:
		return in.notice(f.Name, f.Bytes)
	case f.Kind == abi.Call, f.Kind == abi.Request:
		return in.accept(f)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if x := in.exchanges[f.ID]; x != nil {
		return x.receive(f)
	}
	return nil
}

// release has the module stop its work and give up the space, and then ends the instance.
func (in *instance) release(cause unavailable) {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTime)
	defer cancel()
	if !in.space.isGate() {
		if _, err := in.begin(ctx, abi.Frame{Kind: abi.Call, Name: abi.PortRelease}).await(); err != nil {
			in.space.log.Warn("the space was closed without the module's help", "error", err)
		}
	}
	in.stop(cause)
}
