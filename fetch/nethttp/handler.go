package nethttp

import (
	"errors"
	"net/http"

	"github.com/perdure/perdure/fetch"
)

// Handler serves h over net/http. The request's URL is made absolute from its Host field, which is
// also passed on as the header "host".
func Handler(h fetch.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme := "http://"
		if r.TLS != nil {
			scheme = "https://"
		}
		req := &fetch.Request{Method: r.Method, URL: scheme + r.Host + r.URL.RequestURI(), Header: fromHTTP(r.Header)}
		req.Header["host"] = r.Host
		if r.ContentLength != 0 {
			req.Body = r.Body
		}
		out := &responder{w: w, control: http.NewResponseController(w)}
		h.Serve(r.Context(), out, req)
		if out.aborted {
			panic(http.ErrAbortHandler) // net/http's way to break a response off
		}
	})
}

var errAborted = errors.New("nethttp: the response was aborted")

type responder struct {
	w       http.ResponseWriter
	control *http.ResponseController
	aborted bool
}

func (r *responder) Start(status int, header fetch.Header) {
	for name, value := range header {
		r.w.Header().Set(name, value)
	}
	r.w.WriteHeader(status)
	// A body of known length follows at once, and shares a packet with the header.
	if header["content-length"] == "" {
		_ = r.control.Flush() // a lost connection shows in the next Write and in the context
	}
}

func (r *responder) Write(b []byte) (int, error) {
	if r.aborted {
		return 0, errAborted
	}
	n, err := r.w.Write(b)
	if err != nil {
		return n, err
	}
	return n, r.control.Flush()
}

func (r *responder) Abort(error) { r.aborted = true }
