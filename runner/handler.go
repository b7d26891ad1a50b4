//go:build !wasip1

package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/envwire"
)

const (
	maxRequests = 1024 // in progress at once
	// transferTimeout bounds reading a request's body, and each write to a client that does not read.
	transferTimeout = 2 * time.Minute
)

// Handler returns the runner's HTTP interface, for a server of the caller's own. Only the Token,
// Origins and Hosts of config are read. It also takes up the callbacks that are still owed.
func (r *Runner) Handler(config ServeConfig) (http.Handler, error) {
	gate, err := newGate(config)
	if err != nil {
		return nil, err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+envwire.PathInfo, func(w http.ResponseWriter, req *http.Request) {
		info, err := r.Info(req.Context())
		newStream(w).end(envwire.Frame{Info: &info}, err)
	})
	routes.Handle("POST "+envwire.PathDo, route(func(ctx context.Context, request envwire.Request, s *stream) (*env.Result, error) {
		request.Op.Patience = time.Duration(request.PatienceMS) * time.Millisecond
		result, err := r.do(ctx, request.Op, &watcher{offset: request.Offset, send: func(text string, offset int64) {
			s.send(envwire.Frame{Output: text, Offset: offset})
		}})
		return &result, err
	}))
	routes.Handle("POST "+envwire.PathCancel, route(func(ctx context.Context, request envwire.Request, _ *stream) (*env.Result, error) {
		result, err := r.cancel(ctx, request.Op)
		return &result, err
	}))
	routes.Handle("POST "+envwire.PathRelease, route(func(ctx context.Context, mark env.Mark, _ *stream) (*env.Result, error) {
		return nil, r.release(ctx, mark)
	}))
	r.callbacks.resume()
	busy := make(chan struct{}, maxRequests)
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Cache-Control", "no-store, no-transform")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if !gate.admit(w, req) {
			return
		}
		select {
		case busy <- struct{}{}:
			defer func() { <-busy }()
			routes.ServeHTTP(w, req)
		default:
			refuse(w, http.StatusServiceUnavailable, "the runner is at its limit of requests in progress")
		}
	}), nil
}

// route reads a request's JSON, and answers it with frames.
func route[T any](handle func(context.Context, T, *stream) (*env.Result, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		controller := http.NewResponseController(w)
		_ = controller.SetReadDeadline(time.Now().Add(transferTimeout))
		body, err := io.ReadAll(http.MaxBytesReader(w, req.Body, envwire.MaxRequest))
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			refuse(w, http.StatusRequestEntityTooLarge, "the request is over the limit of 32 MiB")
			return
		} else if err != nil {
			refuse(w, http.StatusRequestTimeout, "the request did not arrive whole")
			return
		}
		_ = controller.SetReadDeadline(time.Time{})
		var request T
		if err := json.Unmarshal(body, &request); err != nil {
			refuse(w, http.StatusBadRequest, "the request is not valid: "+err.Error())
			return
		}
		s := newStream(w)
		result, err := handle(req.Context(), request, s)
		if err != nil && req.Context().Err() != nil {
			err = errors.Join(env.ErrUnreachable, errors.New("it is shutting down"))
		}
		s.end(envwire.Frame{Result: result}, err)
	})
}

// refuse answers a request that goes no further, and returns false.
func refuse(w http.ResponseWriter, status int, message string) bool {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(envwire.Frame{Done: true, Error: &envwire.Error{Code: "refused", Message: message}})
	return false
}

// stream is a response of frames. It sends nothing before it has to, so a quick command's whole
// answer is one packet. A failed write shows as the end of the request's context.
type stream struct {
	mu        sync.Mutex
	w         http.ResponseWriter // nil after the last frame
	heartbeat *time.Timer
}

// firstHeartbeat gets a silent command's header out soon. A Worker may have only six requests that
// wait for theirs, and all its others, those to the model included, queue behind them.
const firstHeartbeat = 100 * time.Millisecond

func newStream(w http.ResponseWriter) *stream {
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no")
	s := &stream{w: w}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heartbeat = time.AfterFunc(firstHeartbeat, func() { s.send(envwire.Frame{}) })
	return s
}

func (s *stream) send(frame envwire.Frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil {
		return
	}
	controller := http.NewResponseController(s.w)
	_ = controller.SetWriteDeadline(time.Now().Add(transferTimeout))
	encoder := json.NewEncoder(s.w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(frame)
	if frame.Done {
		s.heartbeat.Stop()
		s.w = nil
		return
	}
	_ = controller.Flush()
	s.heartbeat.Reset(envwire.Heartbeat)
}

func (s *stream) end(frame envwire.Frame, err error) {
	if err != nil {
		frame = envwire.Frame{Error: envwire.Encode(err)}
	}
	frame.Done = true
	s.send(frame)
}
