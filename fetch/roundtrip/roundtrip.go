// Package roundtrip lets libraries that need an [http.Client] run on every host. Importing it puts
// net/http in the Wasm module, which adds about 7 MB (2 MB compressed); package fetch adds nothing.
package roundtrip

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/perdure/perdure/fetch"
)

// Client returns an HTTP client that sends through [Transport].
func Client() *http.Client { return &http.Client{Transport: Transport{}} }

// Transport sends each request with the [fetch.Client] in its context, so the request must carry
// the context that was given to the tool, hook or task.
type Transport struct{}

// RoundTrip implements [http.RoundTripper].
func (Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	out := &fetch.Request{Method: cmp.Or(req.Method, "GET"), URL: req.URL.String(), Header: fetch.Header{}}
	for name, values := range req.Header {
		out.Header[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	if err := setBody(out, req); err != nil {
		return nil, err
	}
	res, err := fetch.Do(req.Context(), out)
	if err != nil {
		return nil, err
	}
	header := make(http.Header, len(res.Header))
	for name, value := range res.Header {
		header.Set(name, value)
	}
	length, err := strconv.ParseInt(res.Header["content-length"], 10, 64)
	if err != nil || res.Header["content-encoding"] != "" {
		length = -1
	}
	return &http.Response{
		Status: fmt.Sprintf("%d %s", res.Status, http.StatusText(res.Status)), StatusCode: res.Status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Body: res.Body, ContentLength: length, Request: req,
	}, nil
}

// maxBody bounds a request's body, which is read whole so that every host can send its length.
const maxBody = 64 << 20

func setBody(out *fetch.Request, req *http.Request) error {
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(req.Body, maxBody+1))
	if err := errors.Join(err, req.Body.Close()); err != nil {
		return fmt.Errorf("roundtrip: reading the request body: %w", err)
	}
	if len(body) > maxBody {
		return fmt.Errorf("roundtrip: the request body is over %d MiB; stream it with fetch.Do", maxBody>>20)
	}
	out.Body = fetch.Bytes(body)
	return nil
}
