package hosted

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
)

// notices takes what the guest has queued.
func notices(t *testing.T, g *host.Guest) (said []string) {
	g.Flush(func(pieces [][]byte) {
		for b := bytes.Join(pieces, nil); len(b) > 0; {
			f, rest, err := abi.Next(b)
			require.NoError(t, err)
			if b = rest; f.Name == abi.PortAlarm {
				said = append(said, fmt.Sprint((&abi.Reader{Rest: f.Bytes}).I64()))
			} else {
				said = append(said, f.Name+string(f.Bytes))
			}
		}
	})
	return said
}

// markedStore shows where among the notices a commit falls.
type markedStore struct {
	storage.Store
	guest *host.Guest
}

func (s markedStore) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	s.guest.Notify("commit", nil)
	return s.Store.Commit(ctx, epoch, b)
}

func TestTheAlarmIsNeverLaterThanWhatIsStored(t *testing.T) {
	g := host.New(nil)
	a := &announcer{guest: g, watched: true}
	store := announcedStore{markedStore{memory.New(), g}, a, func() {}}
	head, err := store.Claim(t.Context(), storage.Claim{Owner: "me"})
	require.NoError(t, err)
	commit := func(epoch storage.Epoch, wake storage.Wake) []string {
		err := store.Commit(t.Context(), epoch, &storage.Batch{Wake: wake})
		require.Equal(t, epoch == head.Epoch, err == nil)
		return notices(t, g)
	}
	require.Equal(t, []string{"1", "commit", "changed"}, commit(head.Epoch, storage.Busy))
	require.Equal(t, []string{"commit"}, commit(head.Epoch, storage.Busy))
	require.Equal(t, []string{"commit"}, commit(head.Epoch+1, storage.Never), "a failed commit leaves the alarm")
	require.Equal(t, []string{"commit", "900"}, commit(head.Epoch, 900))
	require.Equal(t, []string{"800", "commit"}, commit(head.Epoch, 800))
	a.watch()
	require.Equal(t, []string{"commit", "0", "changed"}, commit(head.Epoch, storage.Never))
}

func TestLogLinesKeepTheirLevel(t *testing.T) {
	g := host.New(nil)
	log := Logger(g, host.Settings{Space: "s", Vars: map[string]string{"PERDURE_LOG": "warn"}})
	log.Info("dropped")
	log.Error("kept", "text", "two\nlines")
	require.Equal(t, []string{"log\x08" + `msg=kept space=s text="two\nlines"`}, notices(t, g))
}

type suspension struct {
	header fetch.Header
	wait   time.Duration
	after  time.Duration
}

type recorder struct {
	began     time.Time
	suspended *suspension
}

func (*recorder) Start(int, fetch.Header)     {}
func (*recorder) Write(b []byte) (int, error) { return len(b), nil }
func (*recorder) Abort(error)                 {}
func (r *recorder) Suspend(header fetch.Header, wait time.Duration) {
	r.suspended = &suspension{header, wait, time.Since(r.began)}
}

func TestWhichRequestsAreSuspended(t *testing.T) {
	const epochMs = 946684800000 // when a bubble's clock starts
	events := fetch.Header{"content-type": "text/event-stream; charset=utf-8"}
	for name, c := range map[string]struct {
		method, url string
		since       int64
		lastID      string
		busy        time.Duration
		header      fetch.Header
		written     string
		wantURL     string
		want        *suspension
	}{
		"a stream, from its last id": {
			url: "/e", header: events, written: "id: 1\ndata: a\n\nid: 2\ndata: id: 9\n\ndata: live\n\n",
			want: &suspension{fetch.Header{"last-event-id": "2"}, 0, quietPeriod},
		},
		"a stream that was asked again and had nothing new, from the same id": {
			url: "/e", header: events, lastID: "2", want: &suspension{fetch.Header{"last-event-id": "2"}, 0, quietPeriod},
		},
		"a stream, once the work has ended": {url: "/e", header: events, busy: 3 * time.Second, want: &suspension{nil, 0, 3*time.Second + quietPeriod}},
		"not in the middle of an event":     {url: "/e", header: events, written: "id: 1\ndata: a\n"},
		"not a POST":                        {method: "POST", url: "/e?wait=9", header: events},
		"not a download":                    {url: "/archive?wait=9", header: fetch.Header{}},
		"not a slow answer":                 {url: "/p"},
		"not a wait that is no number":      {url: "/p?wait=NaN"},
		"a long poll": {
			url:  "/p?wait=9",
			want: &suspension{fetch.Header{sinceHeader: strconv.Itoa(epochMs)}, 9*time.Second - quietPeriod, quietPeriod},
		},
		"a long poll again, for the time left": {
			url: "/p?a=b&wait=9", since: epochMs - 7500, wantURL: "/p?a=b&wait=1.5",
			want: &suspension{fetch.Header{sinceHeader: strconv.Itoa(epochMs - 7500)}, 1500*time.Millisecond - quietPeriod, quietPeriod},
		},
		"not a long poll whose time is up": {url: "/p?wait=9", since: epochMs - 9005, wantURL: "/p?wait=0"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &recorder{began: time.Now()}
				req := &fetch.Request{Method: "GET", URL: c.url, Header: fetch.Header{"last-event-id": c.lastID}}
				if c.method != "" {
					req.Method = c.method
				}
				if c.since != 0 {
					req.Header[sinceHeader] = strconv.FormatInt(c.since, 10)
				}
				suspending{
					quiet:     func() time.Duration { return max(time.Since(w.began)-c.busy, 0) },
					onSuspend: func() {},
					next: fetch.HandlerFunc(func(ctx context.Context, w fetch.Responder, req *fetch.Request) {
						if c.wantURL != "" {
							require.Equal(t, c.wantURL, req.URL)
						}
						if c.header != nil {
							w.Start(200, c.header)
						}
						if c.written != "" {
							_, _ = w.Write([]byte(c.written))
						}
						select {
						case <-ctx.Done():
						case <-time.After(time.Minute):
						}
					}),
				}.Serve(t.Context(), w, req)
				require.Equal(t, c.want, w.suspended)
			})
		})
	}
}
