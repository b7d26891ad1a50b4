package host_test

import (
	"bytes"
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
)

// stepper plays the host. In a bubble, synctest.Wait stands for the idle descriptor.
type stepper struct {
	*host.Guest
	t      *testing.T
	live   bool
	pieces [][]byte
}

func newStepper(t *testing.T, app host.App) *stepper {
	s := &stepper{Guest: host.New(func(*host.Guest, host.Settings) host.App { return app }), t: t}
	s.step(abi.Frame{Kind: abi.Start})
	return s
}

func encode(frames ...abi.Frame) (events []byte) {
	for _, f := range frames {
		events = f.Append(events)
	}
	return events
}

func (s *stepper) step(events ...abi.Frame) (frames []abi.Frame) {
	s.t.Helper()
	require.NoError(s.t, s.Deliver(encode(events...)))
	synctest.Wait()
	var sent []byte
	_, s.live = s.Flush(func(pieces [][]byte) { sent, s.pieces = bytes.Join(pieces, nil), append([][]byte(nil), pieces...) })
	for len(sent) > 0 {
		f, rest, err := abi.Next(sent)
		require.NoError(s.t, err)
		frames, sent = append(frames, f), rest
	}
	return frames
}

func kinds(frames []abi.Frame) (kinds []abi.Kind) {
	for _, f := range frames {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func TestPartsAreSentFromWhereTheyLie(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStepper(t, host.App{})
		large := bytes.Repeat([]byte("x"), 1000)
		go func() {
			resp, err := s.Do(t.Context(), &fetch.Request{URL: "u", Body: fetch.Bytes([]byte("["), large, nil, []byte("]"))})
			require.NoError(t, err)
			require.NoError(t, resp.Body.Close())
		}()
		request := s.step()[0]
		require.Equal(t, "["+string(large)+"]", string(request.Bytes))
		require.Same(t, &large[0], &s.pieces[1][0])
		require.True(t, s.live)
		require.Empty(t, s.step(abi.Frame{Kind: abi.Response, ID: request.ID, Number: 200}, abi.Frame{Kind: abi.End, ID: request.ID}))
		require.False(t, s.live)
	})
}

func TestAWriterWaitsForCredit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStepper(t, host.App{Handler: fetch.HandlerFunc(func(_ context.Context, w fetch.Responder, _ *fetch.Request) {
			_, err := w.Write(make([]byte, abi.Window+10))
			require.NoError(t, err)
		})})
		frames := s.step(abi.Frame{Kind: abi.Request, ID: 2})
		require.Equal(t, []abi.Kind{abi.Response, abi.Data}, kinds(frames))
		require.Len(t, frames[1].Bytes, abi.Window)
		require.Len(t, s.step(abi.Frame{Kind: abi.Credit, ID: 2, Number: 4})[0].Bytes, 4)
		require.Equal(t, []abi.Kind{abi.Data, abi.End}, kinds(s.step(abi.Frame{Kind: abi.Credit, ID: 2, Number: 100})))
	})
}

func TestCancellingACallAbortsItAndIgnoresALateReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStepper(t, host.App{})
		ctx, cancel := context.WithCancel(t.Context())
		var err error
		go func() { _, err = s.Call(ctx, "port", nil) }()
		id := s.step()[0].ID
		cancel()
		require.Equal(t, []abi.Kind{abi.Abort}, kinds(s.step()))
		require.ErrorIs(t, err, context.Canceled)
		require.Empty(t, s.step(abi.Frame{Kind: abi.Reply, ID: id}))
		require.False(t, s.live)
	})
}

func TestAnOpenRequestIsLiveButQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		busy := true
		s := newStepper(t, host.App{
			Handler: fetch.HandlerFunc(func(ctx context.Context, _ fetch.Responder, _ *fetch.Request) { <-ctx.Done() }),
			Busy:    func() bool { return busy },
		})
		s.step(abi.Frame{Kind: abi.Request, ID: 2})
		time.Sleep(time.Hour)
		require.Zero(t, s.Quiet())
		busy = false
		s.step()
		time.Sleep(time.Second)
		require.Equal(t, time.Second, s.Quiet())
		require.True(t, s.live)
		s.step(abi.Frame{Kind: abi.Abort, ID: 2})
		require.False(t, s.live)
	})
}

func TestABrokenHostIsNamed(t *testing.T) {
	start, request := abi.Frame{Kind: abi.Start}, abi.Frame{Kind: abi.Request, ID: 2, Number: abi.StreamBody}
	for want, frames := range map[string][]abi.Frame{
		"settings first":     {request},
		"and once":           {start, start},
		"id 2, which is not": {start, request, request},
		"id 3, which is not": {start, {Kind: abi.Call, ID: 3}},
		"than the window":    {start, request, {Kind: abi.Data, ID: 2, Bytes: make([]byte, abi.Window+1)}},
		"only a guest sends": {start, request, {Kind: abi.Suspend, ID: 2}},
	} {
		g := host.New(func(*host.Guest, host.Settings) host.App { return echo })
		require.ErrorContains(t, g.Deliver(encode(frames...)), want)
	}
}

var echo = host.App{Handler: fetch.HandlerFunc(func(_ context.Context, w fetch.Responder, req *fetch.Request) {
	if req.Body != nil {
		_, _ = io.Copy(w, req.Body) // either side may be aborted
	}
})}

// Whatever arrives, the guest does not panic, sends only whole frames, and is left with nothing
// live once its exchanges are aborted.
func FuzzDeliver(f *testing.F) {
	f.Add(encode(abi.Frame{Kind: abi.Request, ID: 2, Number: abi.StreamBody}, abi.Frame{Kind: abi.Data, ID: 2, Bytes: []byte("x")},
		abi.Frame{Kind: abi.Credit, ID: 2, Number: 1}, abi.Frame{Kind: abi.End, ID: 2}, abi.Frame{Kind: abi.Call, ID: 4, Name: "p"}))
	f.Fuzz(func(t *testing.T, events []byte) {
		synctest.Test(t, func(t *testing.T) {
			s := newStepper(t, echo)
			_ = s.Deliver(events) // what came before a bad frame still counts
			s.step()
			for frame, rest, err := abi.Next(events); err == nil; frame, rest, err = abi.Next(rest) {
				s.step(abi.Frame{Kind: abi.Abort, ID: frame.ID})
			}
			require.False(t, s.live)
		})
	})
}
