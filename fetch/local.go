package fetch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
)

// Local returns a client whose requests h answers in this process, with no socket between them.
// Responses stream, and a Write by the handler blocks until the caller has read it.
func Local(h Handler) Client {
	return ClientFunc(func(ctx context.Context, req *Request) (*Response, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		incoming := Request{Method: cmp.Or(req.Method, "GET"), URL: req.URL, Header: maps.Clone(req.Header), Body: req.Body}
		served, cancel := context.WithCancel(ctx)
		r, w := io.Pipe()
		out := &localResponder{body: w, started: make(chan struct{})}
		stop := context.AfterFunc(served, func() { w.CloseWithError(served.Err()) })
		go func() {
			defer cancel()
			h.Serve(served, out, &incoming)
			out.Start(200, nil)
			stop()
			w.CloseWithError(served.Err())
		}()
		select {
		case <-out.started:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if err := cmp.Or(out.err, ctx.Err()); err != nil {
			return nil, err
		}
		return &Response{Status: out.status, Header: out.header, Body: localBody{r, cancel}}, nil
	})
}

type localResponder struct {
	body *io.PipeWriter
	// started is closed once status and header, or err, are set.
	started chan struct{}
	status  int
	header  Header
	err     error
}

func (l *localResponder) begin(status int, header Header, err error) {
	select {
	case <-l.started:
	default:
		l.status, l.header, l.err = status, maps.Clone(header), err
		close(l.started)
	}
}

func (l *localResponder) Start(status int, header Header) { l.begin(status, header, nil) }

func (l *localResponder) Write(b []byte) (int, error) {
	l.Start(200, nil)
	if len(b) == 0 {
		return 0, nil
	}
	return l.body.Write(b)
}

func (l *localResponder) Abort(cause error) {
	if cause == nil || errors.Is(cause, io.EOF) {
		cause = io.ErrUnexpectedEOF
	}
	l.begin(0, nil, cause)
	l.body.CloseWithError(cause)
}

type localBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b localBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}
