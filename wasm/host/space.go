//go:build !wasip1

package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage"
)

const (
	// heartbeat is how often a busy space is woken, in case nothing is in fact running it.
	heartbeat = 5 * time.Second
	// A space that crashes or cannot wake is tried again after firstRetry, doubling up to lastRetry.
	firstRetry = 100 * time.Millisecond
	lastRetry  = time.Minute
	// longestNap bounds a timer, which stands still while the machine sleeps and the wall clock does not.
	longestNap = time.Minute
)

// space is a space as its host sees it: an instance when one is needed, and a timer. The host's
// mutex guards it. It leaves the host's map when it holds nothing.
type space struct {
	host *Host
	// name is empty for the gate.
	name string
	log  *slog.Logger

	// current takes new requests. latest is the last one started, until it is done.
	current, latest *instance
	// users counts the requests and wakes in progress, suspended ones included.
	users int

	timer *time.Timer
	// firedAt is when the timer last woke the space.
	firedAt time.Time
	// failures counts crashes and failed wakes since the space last had nothing running.
	failures int

	changes atomic.Uint64
	// changed is closed, and replaced, at each change that suspended requests should hear of.
	changed chan struct{}
}

func (s *space) isGate() bool { return s.name == "" }

// begin starts an exchange with the space's instance, starting one if need be.
func (s *space) begin(ctx context.Context, first abi.Frame) (*exchange, error) {
	h := s.host
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil, errClosed
	}
	if s.current == nil {
		if !s.isGate() && !h.makeRoom() {
			return nil, unavailable(fmt.Sprintf("the host has %d spaces at work, which is its limit", h.options.MaxInstances))
		}
		var after chan struct{}
		if s.latest != nil {
			after = s.latest.done
		}
		s.current = startInstance(s, h.program, after)
		s.latest = s.current
		if !s.isGate() {
			h.open[s] = true
		}
	}
	return s.current.begin(ctx, first), nil
}

// retire sends the instance on its way. The mutex is held.
func (s *space) retire(cause unavailable) {
	if in := s.current; in != nil {
		s.current = nil
		delete(s.host.open, s)
		s.host.running.Go(func() { in.release(cause) })
	}
}

func (s *space) retireIfQuiet(in *instance) {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	if s.current == in && in.isQuiet() {
		s.retire(errReplaced)
	}
}

func (s *space) ended(in *instance, cause error) {
	_, retired := cause.(unavailable)
	crashed := !retired
	if crashed {
		s.log.Error("the module crashed", "error", cause)
	}
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	if s.current == in {
		s.current = nil
		delete(s.host.open, s)
	}
	if s.latest == in {
		s.latest = nil
	}
	if crashed {
		s.retryLater()
	}
	s.leaveIfVacant()
}

func (s *space) leaveIfVacant() {
	if s.users == 0 && s.latest == nil && s.timer == nil {
		delete(s.host.spaces, s.name)
	}
}

func (s *space) noteChange() {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	s.signalChange()
}

func (s *space) signalChange() {
	s.changes.Add(1)
	close(s.changed)
	s.changed = make(chan struct{})
}

// want sets the timer for the space's wake time.
func (s *space) want(wake storage.Wake) {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	switch at := time.UnixMilli(int64(wake)); {
	case wake == storage.Never:
		s.failures = 0
		s.disarm()
	case wake == storage.Busy || !at.After(s.firedAt):
		// A time that is still there after its wake counts as running work, or it would fire in a loop.
		s.arm(time.Now().Add(heartbeat))
	default:
		s.failures = 0
		s.arm(at)
	}
}

func (s *space) retryLater() {
	s.arm(time.Now().Add(min(firstRetry<<min(s.failures, 16), lastRetry)))
	s.failures++
}

func (s *space) disarm() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// arm has the space woken at a time of the wall clock. The mutex is held.
func (s *space) arm(at time.Time) {
	if s.disarm(); s.host.closed || s.isGate() {
		return
	}
	at = at.Round(0)
	var timer *time.Timer
	timer = time.AfterFunc(min(time.Until(at), longestNap), func() {
		s.host.mu.Lock()
		defer s.host.mu.Unlock()
		switch {
		case s.timer != timer:
		case time.Now().Before(at):
			s.arm(at)
		default:
			s.startWake()
		}
	})
	s.timer = timer
}

// startWake wakes the space in the background. The mutex is held.
func (s *space) startWake() {
	s.disarm()
	s.firedAt = time.Now()
	s.users++
	s.host.running.Go(s.fire)
}

func (s *space) fire() {
	defer s.leave()
	if err := s.wake(context.Background()); err != nil && !errors.Is(err, errClosed) {
		s.log.Error("the space could not wake, and will be tried again", "error", err)
		s.host.mu.Lock()
		defer s.host.mu.Unlock()
		s.retryLater()
	}
}

func (s *space) wake(ctx context.Context) error {
	s.host.reloadIfReplaced(ctx)
	x, err := s.begin(ctx, abi.Frame{Kind: abi.Call, Name: abi.PortWake})
	if err == nil {
		_, err = x.await()
	}
	return err
}

// leave undoes [Host.enter].
func (s *space) leave() {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	s.users--
	s.leaveIfVacant()
}
