//go:build !wasip1

package api

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/sse"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

// dictated is a scripted model that streams what the test feeds it, and ends its reply at "".
// At giveUp it fails in a way that is tried again.
type dictated struct {
	model.Model
	words chan string
}

const giveUp = "\x00"

func (s *site) dictate() chan<- string {
	m := dictated{scripted.New(), make(chan string)}
	s.model = m
	return m.words
}

func (d dictated) Stream(ctx context.Context, _ *model.Request, onDelta func(model.Delta)) (*model.Reply, error) {
	var text strings.Builder
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case word := <-d.words:
			switch word {
			case "":
				return &model.Reply{Message: model.Message{Role: model.Assistant, Text: text.String()}, Stop: model.StopEnd}, nil
			case giveUp:
				return nil, &model.Error{Kind: model.Retry, Message: "the stream broke"}
			}
			text.WriteString(word)
			onDelta(model.Delta{Text: word})
		}
	}
}

// A client loses its connection in the middle of an answer, sometimes twice in a row. From its
// cursor it must end with exactly what a client that never left has.
func TestAClientThatReconnectsEndsWithTheSameText(t *testing.T) {
	s := newSite(t)
	words := s.dictate()
	steady, flaky := s.watch(chat), s.watch(chat)
	flaky.next()
	s.send(chat)
	said := ""
	for i := range 40 {
		word := fmt.Sprintf("wörd\n%d ", i)
		if said += word; i == 20 {
			word, said = giveUp, ""
		}
		words <- word
		for range i % 3 {
			flaky.connect(s, chat+"/events")
		}
		for _, sc := range []*screen{steady, flaky} {
			sc.until(func() bool { return sc.text == said || said == "" })
		}
	}
	words <- ""
	steady.until(steady.ended)
	flaky.connect(s, chat+"/events")
	flaky.until(flaky.ended)
	require.Equal(t, steady.entries, flaky.entries)
	require.Equal(t, said, flaky.entries[len(flaky.entries)-1].Message.Text)
	require.Empty(t, steady.text+flaky.text)
	require.Equal(t, 1, flaky.resets)
}

// A client comes back with a cursor that cannot be served. It must get a fresh snapshot.
func TestACursorThatCannotBeServedGetsASnapshot(t *testing.T) {
	s := newSite(t)
	s.wait(s.send(chat, scripted.Say("erased")))
	sc := s.watch(chat)
	sc.until(sc.ended)
	stale := sc.cursor
	s.do("DELETE", chat, "").is(200)
	s.wait(s.send(chat, scripted.Say("new")))
	for _, cursor := range []string{stale, "nonsense"} {
		sc.cursor = ""
		sc.connect(s, chat+"/events?last=1&after="+cursor)
		sc.next()
		require.Len(t, sc.entries, 1)
		require.Equal(t, "new", sc.entries[0].Message.Text)
	}
	require.Equal(t, 3, sc.resets)
}

func TestTextIsSentOnceAndNotAgainWithEachWord(t *testing.T) {
	s := newSite(t)
	words := s.dictate()
	sc := s.watch(chat)
	s.send(chat)
	const count, size = 200, 500
	for i := range count {
		words <- strings.Repeat("x", size)
		sc.until(func() bool { return len(sc.text) == (i+1)*size })
	}
	require.Less(t, sc.bytes, count*size*3/2)
}

// stalled is a connection whose reader takes nothing until it is let go.
type stalled struct {
	letGo  chan struct{}
	writes atomic.Int64
	last   chan string
}

func (w *stalled) Start(int, fetch.Header) {}
func (w *stalled) Abort(error)             {}
func (w *stalled) Write(b []byte) (int, error) {
	w.writes.Add(1)
	if <-w.letGo; strings.Contains(string(b), `"status":"done"`) {
		w.last <- string(b)
		return 0, io.ErrClosedPipe
	}
	return len(b), nil
}

// One watcher stops reading and another disconnects. The run and a third watcher must carry on, and
// the server must hold no backlog for the first.
func TestAStalledWatcherHoldsNobodyUpAndBuildsNoBacklog(t *testing.T) {
	s := newSite(t)
	words := s.dictate()
	w := &stalled{letGo: make(chan struct{}), last: make(chan string, 1)}
	go s.server.Serve(t.Context(), w, &fetch.Request{URL: s.url + chat + "/events", Header: fetch.Header{"authorization": "Bearer " + master}})
	require.Eventually(t, func() bool { return w.writes.Load() == 1 }, patience, time.Millisecond)
	reader, leaver := s.watch(chat), s.watch(chat)
	s.send(chat)
	for i := range 300 {
		if words <- "word "; i == 100 {
			require.NoError(t, leaver.res.Body.Close())
		}
	}
	words <- ""
	reader.until(reader.ended)
	close(w.letGo)
	require.Contains(t, <-w.last, strings.Repeat("word ", 300))
	require.LessOrEqual(t, w.writes.Load(), int64(3), "what it missed comes merged")
}

// A run fails or is cancelled while nobody is connected, and the host restarts. The next client
// must see the final state and its reason.
func TestTheNextClientSeesHowARunEnded(t *testing.T) {
	s := newSite(t)
	const stopped = space + "/conversations/stopped"
	failed := as[accepted](s.do("POST", chat+"/messages", `{"text":"script [broken"}`).is(202)).Submission
	cancelled := s.send(stopped, hang)
	s.do("POST", stopped+"/abort", "").is(204)
	s.wait(failed)
	s.wait(cancelled)
	require.NoError(t, s.held().Close())
	for path, want := range map[string]core.Stop{chat: {Status: core.Failed, Reason: "bad script"}, stopped: {Status: core.Cancelled, Reason: "aborted"}} {
		sc := s.watch(path)
		sc.next()
		require.Equal(t, core.Idle, sc.info.Status)
		require.Equal(t, want.Status, sc.info.Last.Status)
		require.Contains(t, sc.info.Last.Reason, want.Reason)
		require.Equal(t, core.KindStop, sc.entries[len(sc.entries)-1].Kind)
	}
}

func TestAQuietStreamIsKeptAliveUntilItsRightsLapse(t *testing.T) {
	var revoked atomic.Bool
	s := newSite(t, func(cfg *Config, _ *PoolOptions) {
		cfg.Authorizer = func(context.Context, *fetch.Request, Access) error {
			if revoked.Load() {
				return errors.New("revoked")
			}
			return nil
		}
	})
	s.server.keepAlive = time.Millisecond
	body := bufio.NewReader(s.begin("GET", chat+"/events", nil).Body)
	for comments := 0; comments < 3; {
		line, err := body.ReadString('\n')
		require.NoError(t, err)
		comments += strings.Count(line, ": keep-alive")
	}
	revoked.Store(true)
	rest, err := io.ReadAll(body)
	require.NoError(t, err)
	require.True(t, strings.HasSuffix(string(rest), "event: error\n"+`data: {"error":{"code":"forbidden","message":"revoked"}}`+"\n\n"), string(rest))
}

func TestAStreamSaysWhyItEndsWhenItsSpaceCloses(t *testing.T) {
	s := newSite(t)
	events := sse.NewReader(s.begin("GET", chat+"/events", nil).Body, 1<<20)
	_, err := events.Next()
	require.NoError(t, err)
	require.NoError(t, s.held().Close())
	last, err := events.Next()
	require.NoError(t, err)
	require.Equal(t, "error", last.Name)
	require.Contains(t, string(last.Data), `"unavailable"`)
}

func TestDeltasOfOutputAddUpToWhatWasPrinted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const kept = 8
		var old, now core.Live
		whole, shown := map[string]string{}, map[string]int64{}
		for range 30 {
			now.Calls = append([]core.LiveCall(nil), now.Calls...)
			i := rapid.IntRange(0, len(now.Calls)).Draw(t, "call")
			if i == len(now.Calls) {
				now.Calls = append(now.Calls, core.LiveCall{Key: fmt.Sprint(i)})
			}
			call := &now.Calls[i]
			whole[call.Key] += rapid.StringMatching(`[a-z]{0,12}`).Draw(t, "output")
			call.Offset = int64(max(len(whole[call.Key])-kept, 0))
			call.Output = whole[call.Key][call.Offset:]
			if rapid.Bool().Draw(t, "merged") {
				continue
			}
			if delta := liveSince(old, now); delta != nil {
				require.False(t, delta.Reset)
				for _, c := range delta.Calls {
					require.GreaterOrEqual(t, c.Offset, shown[c.Key], "nothing is sent twice")
					require.Equal(t, whole[c.Key][c.Offset:], c.Output)
					require.True(t, c.Offset == shown[c.Key] || len(c.Output) == kept, "only what was dropped is skipped")
					shown[c.Key] = printed(c)
				}
			}
			for key, text := range whole {
				require.EqualValues(t, len(text), shown[key])
			}
			old = now
		}
		require.True(t, liveSince(now, core.Live{}).Reset)
	})
}
