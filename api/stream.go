package api

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/sse"
)

// stream is a response of server-sent events. It queues nothing: a write waits for the reader, and
// whatever happens meanwhile is merged into the next event.
type stream struct {
	call   *call
	cancel context.CancelFunc
	// failure is the event that reports an error. Each protocol has its own.
	failure func(*failure) (name string, data any)

	mu     sync.Mutex
	timer  *time.Timer
	closed bool
}

// events prepares a stream, and replaces c.ctx with one that ends with it. Until its first event,
// an error is still answered with a status.
func (c *call) events() *stream {
	s := &stream{call: c, failure: func(f *failure) (string, any) { return "error", errorBody{f} }}
	c.ctx, s.cancel = context.WithCancel(c.ctx)
	c.release = s.cancel
	return s
}

// begin sends the header, unless it has been sent.
func (s *stream) begin() {
	c := s.call
	if c.stream != nil {
		return
	}
	c.stream = s
	c.start(200, fetch.Header{"content-type": sse.ContentType, "cache-control": "no-store, no-transform", "x-accel-buffering": "no"})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.timer = time.AfterFunc(c.server.keepAlive, s.keepAlive)
}

// keepAlive also ends the stream of a caller whose token has expired since.
func (s *stream) keepAlive() {
	c := s.call
	if err := c.authorize(c.access); err != nil {
		s.fail(classify(err))
		return
	}
	if s.write(sse.AppendComment(nil, "keep-alive")) == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.closed {
			s.timer.Reset(c.server.keepAlive)
		}
	}
}

func (s *stream) send(id string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.sendData(id, data)
}

func (s *stream) sendData(id string, data []byte) error {
	s.begin()
	return s.write(sse.Append(make([]byte, 0, len(data)+len(id)+16), sse.Event{ID: id, Data: data}))
}

func (s *stream) write(event []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errStreamEnded
	}
	if _, err := s.call.w.Write(event); err != nil {
		s.end()
		return errStreamEnded
	}
	return nil
}

var errStreamEnded = &failure{499, "ended", "the stream has ended"}

// fail sends the last event.
func (s *stream) fail(f *failure) {
	name, value := s.failure(f)
	data, _ := json.Marshal(value) // it holds only strings
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		_, _ = s.call.w.Write(sse.Append(nil, sse.Event{Name: name, Data: data})) // nothing follows either way
	}
	s.end()
}

func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.end()
}

func (s *stream) end() {
	s.closed = true
	s.timer.Stop()
	s.cancel()
}

// digest names its parts in 32 characters.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:16])
}
