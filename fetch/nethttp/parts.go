package nethttp

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/perdure/perdure/fetch"
)

// setParts makes parts the request's body, with a known length.
func setParts(req *http.Request, parts fetch.Parts) {
	size := parts.Len()
	open := func() io.ReadCloser { return io.NopCloser(&partsReader{rest: parts}) }
	switch {
	case size == 0:
		open = func() io.ReadCloser { return http.NoBody }
	case size < bufferSize:
		// net/http sends a bytes.Reader in the same write as the header.
		joined := bytes.Join(parts, nil)
		open = func() io.ReadCloser { return io.NopCloser(bytes.NewReader(joined)) }
	}
	req.ContentLength, req.Body = int64(size), open()
	// This lets net/http move to a fresh connection when an idle one died before anything was sent.
	req.GetBody = func() (io.ReadCloser, error) { return open(), nil }
}

// partsReader fills each read from as many pieces as it takes, and leaves the pieces as they are.
type partsReader struct {
	piece []byte
	rest  fetch.Parts
}

func (r *partsReader) Read(b []byte) (n int, err error) {
	for n < len(b) {
		if len(r.piece) == 0 {
			if len(r.rest) == 0 {
				return n, io.EOF
			}
			r.piece, r.rest = r.rest[0], r.rest[1:]
		}
		copied := copy(b[n:], r.piece)
		r.piece, n = r.piece[copied:], n+copied
	}
	return n, nil
}

var bulkBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// bulkConn sends bodies through a large shared buffer, where net.TCPConn would allocate a small one
// for each request and make eight times the system calls.
type bulkConn struct{ net.Conn }

func (c bulkConn) ReadFrom(r io.Reader) (int64, error) {
	buf := bulkBuffers.Get().(*[256 << 10]byte)
	defer bulkBuffers.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{c.Conn}, r, buf[:])
}
