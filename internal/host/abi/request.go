package abi

import (
	"io"

	"github.com/perdure/perdure/fetch"
)

// Request is the request that a frame of that kind begins. A body that follows is read from stream.
func (f *Frame) Request(stream io.Reader) *fetch.Request {
	req := &fetch.Request{Method: f.Name, URL: f.URL, Header: f.Fields}
	switch f.Number {
	case InlineBody:
		req.Body = fetch.Bytes(f.Bytes)
	case StreamBody:
		req.Body = stream
	}
	return req
}
