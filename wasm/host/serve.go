//go:build !wasip1

package host

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host/abi"
)

// maxUsers bounds the requests that one space has open, suspended ones included.
const maxUsers = 4096

// Serve answers a request of the HTTP API. A request that the module's authorizer would refuse is
// answered by an instance with no storage, so it opens and creates nothing.
func (h *Host) Serve(ctx context.Context, w fetch.Responder, req *fetch.Request) {
	h.reloadIfReplaced(ctx)
	name, out := spaceOf(req.URL), &response{to: w}
	var err error
	if name == "" || !h.hasMasterToken(req) {
		out.mayAdmit = true
		err = h.serveIn(ctx, "", out, &fetch.Request{Method: req.Method, URL: req.URL, Header: req.Header})
	} else {
		err = errAdmitted // the space's own instance still checks the request in full
	}
	if errors.Is(err, errAdmitted) {
		out.mayAdmit = false
		err = h.serveIn(ctx, cmp.Or(name, out.defaultSpace), out, req)
	}
	if err != nil {
		out.fail(err)
	}
}

func spaceOf(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	rest, ok := strings.CutPrefix(u.EscapedPath(), "/v1/spaces/")
	segment, _, _ := strings.Cut(rest, "/")
	if name, err := url.PathUnescape(segment); ok && err == nil {
		return name
	}
	return ""
}

func (h *Host) hasMasterToken(req *fetch.Request) bool {
	token := h.options.Vars["PERDURE_TOKEN"]
	return token != "" && subtle.ConstantTimeCompare([]byte(req.Header["authorization"]), []byte("Bearer "+token)) == 1
}

// serveIn asks a space's module again for as long as that suspends the request.
func (h *Host) serveIn(ctx context.Context, name string, out *response, req *fetch.Request) error {
	s := h.enter(name)
	defer s.leave()
	if s.crowded() {
		return unavailable(fmt.Sprintf("the space has %d requests open, which is the limit", maxUsers))
	}
	for {
		x, err := s.ask(ctx, out, req)
		switch {
		case errors.Is(err, errReplaced) && !out.started && req.Body == nil && cmp.Or(req.Method, "GET") == "GET":
			continue
		case err != nil || x.last.Kind != abi.Suspend:
			return err
		}
		if err := s.sleep(ctx, x); err != nil {
			return err
		}
		header := fetch.Header{}
		maps.Copy(header, req.Header)
		maps.Copy(header, x.last.Fields)
		req = &fetch.Request{Method: req.Method, URL: req.URL, Header: header}
	}
}

func (s *space) crowded() bool {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	return s.users > maxUsers
}

// ask puts a request to the module once and passes on its answer. The exchange is over when it returns.
func (s *space) ask(ctx context.Context, out *response, req *fetch.Request) (*exchange, error) {
	first := abi.Frame{Kind: abi.Request, Name: cmp.Or(req.Method, "GET"), URL: req.URL, Fields: req.Header}
	if req.Body != nil {
		first.Number = abi.StreamBody
	}
	x, err := s.begin(ctx, first)
	if err != nil {
		return nil, err
	}
	defer x.abort(errors.New("the caller went away"))
	if req.Body != nil {
		go x.pump(req.Body, nil)
	}
	answer, err := x.await()
	switch {
	case err != nil || answer.Kind == abi.Suspend:
		return x, err
	case answer.Kind != abi.Response:
		return x, errors.New("the module ended a request without answering it")
	}
	if err := out.start(int(answer.Number), answer.Fields); err != nil {
		return x, err
	}
	return x, relay(out.to, x)
}

// sleep waits until a suspended request should be asked again.
func (s *space) sleep(ctx context.Context, x *exchange) error {
	s.host.mu.Lock()
	changed, missed := s.changed, s.changes.Load() != x.changes || s.host.closed
	s.host.mu.Unlock()
	if missed {
		return nil
	}
	var timeout <-chan time.Time
	if x.last.Number > 0 {
		timeout = time.After(time.Duration(x.last.Number) * time.Millisecond)
	}
	select {
	case <-changed:
	case <-timeout:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// errAdmitted is how the gate says that a request may go on to its space.
var errAdmitted = errors.New("admitted")

// response is one answer to the client, across any number of suspensions.
type response struct {
	to                fetch.Responder
	mayAdmit, started bool
	defaultSpace      string // as the gate named it
}

func (r *response) start(status int, header fetch.Header) error {
	switch {
	case r.mayAdmit && header[abi.AdmittedHeader] != "":
		r.defaultSpace = header[abi.AdmittedHeader]
		return errAdmitted
	case !r.started:
		r.started = true
		r.to.Start(status, header)
	case status != 200:
		// A refusal cannot be sent now. The client meets it when it reconnects.
		return fmt.Errorf("the rest of the response was refused with status %d", status)
	}
	return nil
}

// fail answers in the API's form when the host, and not the agent, has to.
func (r *response) fail(cause error) {
	if r.started {
		r.to.Abort(cause)
		return
	}
	status, code, header := 500, "internal", fetch.Header{"content-type": "application/json", "x-content-type-options": "nosniff"}
	if _, ok := errors.AsType[unavailable](cause); ok {
		status, code, header["retry-after"] = 503, "unavailable", "1"
	}
	r.to.Start(status, header)
	_ = json.NewEncoder(r.to).Encode(map[string]any{"error": map[string]string{"code": code, "message": cause.Error()}}) // the client has gone
}
