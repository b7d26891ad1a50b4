package nethttp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/fetch/roundtrip"
)

func serve(t *testing.T, h http.Handler) (*nethttp.Client, string) {
	server, client := httptest.NewServer(h), nethttp.NewClient(nethttp.Options{})
	t.Cleanup(server.Close)
	t.Cleanup(client.CloseIdleConnections)
	return client, server.URL
}

// bothWays runs a test over a real connection and in process, which must behave alike.
func bothWays(t *testing.T, h fetch.HandlerFunc, test func(t *testing.T, c fetch.Client, url string)) {
	t.Run("socket", func(t *testing.T) {
		client, url := serve(t, nethttp.Handler(h))
		test(t, client, url)
	})
	t.Run("local", func(t *testing.T) { test(t, fetch.Local(h), "http://local") })
}

func readAll(t *testing.T, body io.ReadCloser) string {
	text, err := io.ReadAll(body)
	require.NoError(t, errors.Join(err, body.Close()))
	return string(text)
}

func echo(_ context.Context, w fetch.Responder, req *fetch.Request) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body)
	}
	w.Start(201, fetch.Header{"x-request": req.Method + " " + req.URL + " " + req.Header.Get("X-Note"), "x-length": req.Header["content-length"]})
	_, _ = w.Write(body)
}

func TestRequestAndResponseArriveWhole(t *testing.T) {
	bothWays(t, echo, func(t *testing.T, c fetch.Client, url string) {
		for _, count := range []int{0, 3, 100_000} {
			var pieces [][]byte
			for i := range count {
				pieces = append(pieces, fmt.Append(nil, i, ","), nil)
			}
			want := string(bytes.Join(pieces, nil))
			res, err := c.Do(t.Context(), &fetch.Request{Method: "POST", URL: url + "/a%2Fb?q=1", Header: fetch.Header{"x-note": "hi"}, Body: fetch.Bytes(pieces...)})
			require.NoError(t, err)
			require.Equal(t, 201, res.Status)
			require.Equal(t, "POST "+url+"/a%2Fb?q=1 hi", res.Header["x-request"])
			require.True(t, want == readAll(t, res.Body))
			if _, socket := c.(*nethttp.Client); socket {
				require.Equal(t, fmt.Sprint(len(want)), res.Header["x-length"])
			}
		}
	})
}

func TestResponseStreamsAndTheHandlerHearsTheCallerLeave(t *testing.T) {
	left := make(chan bool)
	bothWays(t, func(ctx context.Context, w fetch.Responder, _ *fetch.Request) {
		w.Start(200, nil)
		_, _ = w.Write([]byte("first"))
		<-ctx.Done()
		left <- true
	}, func(t *testing.T, c fetch.Client, url string) {
		for _, byClosing := range []bool{true, false} {
			ctx, cancel := context.WithCancel(t.Context())
			res, err := c.Do(ctx, &fetch.Request{URL: url})
			require.NoError(t, err)
			_, err = io.ReadFull(res.Body, make([]byte, 5))
			require.NoError(t, err)
			if byClosing {
				require.NoError(t, res.Body.Close())
			} else {
				cancel()
				_, err = res.Body.Read(make([]byte, 1))
				require.ErrorIs(t, err, context.Canceled)
			}
			<-left
			cancel()
		}
	})
}

func TestAbortIsNotACleanEnd(t *testing.T) {
	bothWays(t, func(_ context.Context, w fetch.Responder, _ *fetch.Request) {
		w.Start(200, nil)
		_, _ = w.Write([]byte("half"))
		w.Abort(io.EOF)
	}, func(t *testing.T, c fetch.Client, url string) {
		res, err := c.Do(t.Context(), &fetch.Request{URL: url})
		require.NoError(t, err)
		text, err := io.ReadAll(res.Body)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
		require.Equal(t, "half", string(text))
	})
}

func TestRedirectIsNotFollowed(t *testing.T) {
	c, url := serve(t, http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect))
	res, err := c.Do(t.Context(), &fetch.Request{URL: url})
	require.NoError(t, err)
	require.NoError(t, res.Body.Close())
	require.Equal(t, http.StatusTemporaryRedirect, res.Status)
}

func TestPostWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	var posts atomic.Int32
	c, url := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == "POST" && r.Header.Get("Idempotency-Key") == "k" {
			posts.Add(1)
			panic(http.ErrAbortHandler)
		}
	}))
	res, err := c.Do(t.Context(), &fetch.Request{URL: url}) // net/http repeats only on a reused connection
	require.NoError(t, err)
	readAll(t, res.Body)
	_, err = c.Do(t.Context(), &fetch.Request{Method: "POST", URL: url, Header: fetch.Header{"Idempotency-Key": "k"}, Body: fetch.Bytes([]byte("{}"))})
	require.Error(t, err)
	require.EqualValues(t, 1, posts.Load())
}

func TestRoundTripperUsesTheContextsClient(t *testing.T) {
	bothWays(t, echo, func(t *testing.T, c fetch.Client, url string) {
		req, err := http.NewRequestWithContext(fetch.WithClient(t.Context(), c), "PUT", url+"/p", strings.NewReader("body"))
		require.NoError(t, err)
		req.Header["X-Note"] = []string{"a", "b"}
		res, err := roundtrip.Client().Do(req)
		require.NoError(t, err)
		require.Equal(t, "201 Created", res.Status)
		require.Equal(t, "PUT "+url+"/p a, b", res.Header.Get("X-Request"))
		require.Equal(t, "body", readAll(t, res.Body))

		_, err = roundtrip.Client().Get(url)
		require.ErrorIs(t, err, fetch.ErrNoClient)
	})
}
