package remote_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/envwire"
)

// These tests script the network on a fake clock. Package runner tests the client against real runners.

const (
	address  = "https://runner.example"
	finished = `{"done":true,"result":{"text":"ok"}}` + "\n"
)

type reply func(ctx context.Context) (*fetch.Response, error)

func answers(status int, body string) reply {
	return func(context.Context) (*fetch.Response, error) {
		return &fetch.Response{Status: status, Body: io.NopCloser(strings.NewReader(body))}, nil
	}
}

// trickles sends the pieces with a pause after each, and then keeps the connection open in silence.
func trickles(pause time.Duration, pieces ...string) reply {
	return func(ctx context.Context) (*fetch.Response, error) {
		body, sender := io.Pipe()
		context.AfterFunc(ctx, func() { sender.CloseWithError(ctx.Err()) })
		go func() {
			for i, piece := range pieces {
				time.Sleep(pause * time.Duration(min(i, 1)))
				if _, _ = io.WriteString(sender, piece); piece == finished {
					_ = sender.Close()
				}
			}
		}()
		return &fetch.Response{Status: 200, Body: body}, nil
	}
}

func refusesConnection(context.Context) (*fetch.Response, error) { return nil, errors.New("refused") }

type outcome struct {
	result   env.Result
	err      error
	output   string
	requests []envwire.Request
	took     time.Duration
}

// play runs one command against the replies, of which the last repeats.
func play(t *testing.T, patience time.Duration, replies ...reply) (o outcome) {
	synctest.Test(t, func(t *testing.T) {
		e, err := remote.New(remote.Config{URL: address + "/", Token: "secret\r\n"})
		require.NoError(t, err)
		ctx := fetch.WithClient(t.Context(), fetch.ClientFunc(func(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
			var request envwire.Request
			require.NoError(t, json.NewDecoder(req.Body).Decode(&request))
			require.Equal(t, "Bearer secret", req.Header.Get("Authorization"))
			o.requests = append(o.requests, request)
			return replies[min(len(o.requests), len(replies))-1](ctx)
		}))
		began := time.Now()
		op := env.Op{Kind: env.KindBash, Place: env.Place{Address: address}, Patience: patience}
		o.result, o.err = e.Do(ctx, op, func(text string) { o.output += text })
		o.took = time.Since(began)
	})
	return o
}

func TestDroppedAndSilentStreamsResumeFromTheirOffset(t *testing.T) {
	o := play(t, time.Minute,
		answers(200, `{"output":"a","offset":1}`+"\n"+`{"output":"lo`),
		answers(502, "Bad Gateway"),
		trickles(0, `{"output":"b","offset":2}`+"\n"),
		answers(200, finished))
	require.NoError(t, o.err)
	require.Equal(t, "ab", o.output)
	require.Equal(t, "ok", o.result.Text)
	require.Equal(t, []int64{0, 1, 1, 2}, []int64{o.requests[0].Offset, o.requests[1].Offset, o.requests[2].Offset, o.requests[3].Offset})
	require.Less(t, o.requests[3].PatienceMS, int64(30_000), "patience counts from the call, not from each request")
}

func TestHeartbeatsKeepAQuietCommandAttached(t *testing.T) {
	o := play(t, 0, trickles(envwire.Heartbeat, append(strings.SplitAfter(strings.Repeat("{}\n", 100), "\n"), finished)...))
	require.NoError(t, o.err)
	require.Len(t, o.requests, 1)
}

func TestALongOutageIsUnreachable(t *testing.T) {
	hangs := func(ctx context.Context) (*fetch.Response, error) { <-ctx.Done(); return nil, ctx.Err() }
	for _, failing := range []reply{refusesConnection, hangs, answers(503, ""), answers(200, "<html>"), answers(200, "")} {
		o := play(t, 0, failing)
		require.ErrorIs(t, o.err, env.ErrUnreachable)
		require.Less(t, len(o.requests), 20)
		require.Less(t, o.took, 2*time.Minute)
	}
}

func TestReplacedBecomesUnknownOnceSomethingMayHaveArrived(t *testing.T) {
	replaced := answers(200, `{"done":true,"error":{"code":"replaced","message":"the runner was replaced"}}`)
	require.ErrorIs(t, play(t, 0, replaced).err, env.ErrReplaced)
	err := play(t, 0, refusesConnection, replaced).err
	require.ErrorIs(t, err, env.ErrUnknown)
	require.NotErrorIs(t, err, env.ErrReplaced)
}

func TestSomethingElseAtTheAddressIsNamed(t *testing.T) {
	for _, other := range []reply{answers(404, "not found"), answers(302, ""), answers(200, `{"done":true}`)} {
		o := play(t, 0, other)
		require.ErrorContains(t, o.err, "does not answer as a Perdure runner")
		require.Len(t, o.requests, 1)
	}
}

func TestUnsafeAddressesAreRefused(t *testing.T) {
	for url, want := range map[string]string{
		"http://runner.example": "beyond loopback", "http://localhost.example": "beyond loopback", "runner.example:8700": "must look like",
		"https://user:hunter2@runner.example": "must not have a user", "https://runner.example?key=hunter2": "must not have a user",
	} {
		_, err := remote.New(remote.Config{URL: url, Token: "t"})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
	_, err := remote.New(remote.Config{URL: address})
	require.ErrorContains(t, err, "PERDURE_RUNNER_TOKEN")
	for _, config := range []remote.Config{{URL: "http://[::1]:1"}, {URL: "http://localhost:1"}, {URL: "http://runner.example", AllowPlainHTTP: true}} {
		config.Token = "t"
		_, err := remote.New(config)
		require.NoError(t, err)
	}
}
