package fetch

import "context"

// Handler answers incoming requests on any host. The request's URL is absolute, and its context
// ends when the caller goes away.
type Handler interface {
	Serve(ctx context.Context, w Responder, req *Request)
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(ctx context.Context, w Responder, req *Request)

// Serve calls f.
func (f HandlerFunc) Serve(ctx context.Context, w Responder, req *Request) { f(ctx, w, req) }

// Responder carries one response, which ends when the handler returns.
type Responder interface {
	// Start sends the status and header. It is called once, before any Write.
	Start(status int, header Header)
	// Write sends bytes at once. It blocks while the reader is behind, so buffers stay bounded.
	Write(b []byte) (int, error)
	// Abort breaks the response off, so that the reader sees an error and not a clean end.
	Abort(cause error)
}
