package hosted

import (
	"bytes"
	"context"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/sse"
)

const (
	// quietPeriod is how long a space and a request must both have been still before the request is
	// suspended. It is longer than any pause with which a handler merges updates.
	quietPeriod = 250 * time.Millisecond
	// sinceHeader says when a suspended long poll was first asked, in Unix milliseconds.
	sinceHeader = "perdure-since"
	// longestPoll bounds how long the host holds one.
	longestPoll = time.Hour
)

// suspending lets go of the requests that only wait for a quiet space to change, so that they keep
// no instance in memory. Two kinds can be asked again at no loss, with no help from their handler:
// an event stream, from its last id, and a GET with ?wait=SECONDS that has not been answered.
type suspending struct {
	next      fetch.Handler
	quiet     func() time.Duration
	onSuspend func()
}

func (s suspending) Serve(ctx context.Context, w fetch.Responder, req *fetch.Request) {
	suspender, ok := w.(host.Suspender)
	if !ok || req.Method != "GET" {
		s.next.Serve(ctx, w, req)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A host adds only the latest suspension's header to the first request, so the id is carried on.
	held := &heldResponse{host: suspender, wroteAt: time.Now(), lastID: req.Header["last-event-id"]}
	held.since, held.until = shortenPoll(req)
	held.mu.Lock()
	held.timer = time.AfterFunc(quietPeriod, func() {
		if held.suspendIfQuiet(s) {
			cancel()
		}
	})
	held.mu.Unlock()
	s.next.Serve(ctx, held, req)
	held.mu.Lock()
	defer held.mu.Unlock()
	held.over = true
	held.timer.Stop()
}

// shortenPoll returns when a long poll began and ends, or zeros for another request. One that is
// asked again is given what remains of its time.
func shortenPoll(req *fetch.Request) (since, until time.Time) {
	path, rawQuery, _ := strings.Cut(req.URL, "?")
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return since, until
	}
	seconds, err := strconv.ParseFloat(query.Get("wait"), 64)
	if err != nil || !(seconds > 0) {
		return since, until
	}
	wait := time.Duration(min(seconds, longestPoll.Seconds()) * float64(time.Second))
	since = time.Now()
	if ms, err := strconv.ParseInt(req.Header[sinceHeader], 10, 64); err == nil && ms <= since.UnixMilli() {
		since = time.UnixMilli(ms)
		query.Set("wait", strconv.FormatFloat(max(time.Until(since.Add(wait)), 0).Seconds(), 'f', -1, 64))
		req.URL = path + "?" + query.Encode()
	}
	return since, since.Add(wait)
}

// heldResponse notes what is needed to go on with a response later.
type heldResponse struct {
	host host.Suspender

	mu      sync.Mutex
	timer   *time.Timer
	since   time.Time
	until   time.Time
	started bool
	events  bool
	lastID  string
	// midEvent is set while a write is under way, and after one that ended inside an event.
	midEvent bool
	wroteAt  time.Time
	over     bool
}

func (h *heldResponse) Start(status int, header fetch.Header) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = true
	h.events = status == 200 && strings.HasPrefix(header["content-type"], sse.ContentType)
	h.host.Start(status, header)
}

func (h *heldResponse) Write(b []byte) (int, error) {
	h.mu.Lock()
	h.started, h.midEvent = true, true
	h.mu.Unlock()
	n, err := h.host.Write(b)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.events {
		h.midEvent, h.wroteAt = !bytes.HasSuffix(b, []byte("\n\n")), time.Now()
		for line := range bytes.Lines(b) {
			if id, ok := bytes.CutPrefix(line, []byte("id: ")); ok {
				h.lastID = string(bytes.TrimSuffix(id, []byte("\n")))
			}
		}
	}
	return n, err
}

func (h *heldResponse) Abort(cause error) { h.host.Abort(cause) }

// suspendIfQuiet suspends the request, or else looks again later if it ever can be.
func (h *heldResponse) suspendIfQuiet(s suspending) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.over || h.started && !h.events {
		return false
	}
	polling := !h.started && time.Until(h.until) > quietPeriod
	if h.midEvent || !h.events && !polling {
		h.timer.Reset(quietPeriod)
		return false
	}
	if quiet := min(s.quiet(), time.Since(h.wroteAt)); quiet < quietPeriod {
		h.timer.Reset(quietPeriod - quiet)
		return false
	}
	s.onSuspend()
	if polling {
		h.host.Suspend(fetch.Header{sinceHeader: strconv.FormatInt(h.since.UnixMilli(), 10)}, time.Until(h.until))
	} else if h.lastID != "" {
		h.host.Suspend(fetch.Header{"last-event-id": h.lastID}, 0)
	} else {
		h.host.Suspend(nil, 0)
	}
	return true
}
