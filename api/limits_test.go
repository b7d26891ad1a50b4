//go:build !wasip1

package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
)

func TestBadInputGetsAnErrorThatNamesTheCause(t *testing.T) {
	s := newSite(t)
	for body, cause := range map[string]string{
		``:                               "no text",
		`null`:                           "no text",
		`hello`:                          "not JSON",
		`["a"]`:                          "must be a JSON object",
		`{"text":"a"`:                    "not complete",
		`{"text":"a"} {}`:                "goes on after",
		`{"text":1}`:                     "text cannot be a JSON number",
		`{"txet":"a"}`:                   `unknown field "txet"`,
		"{\"text\":\"\xff\"}":            "not UTF-8",
		`{"text":"a","when_busy":"now"}`: "follow_up, steer or reject",
		`{"images":[{"data":"!"}]}`:      "base64",
	} {
		s.do("POST", chat+"/messages", body).refuses(400, "invalid", cause)
	}
	for path, cause := range map[string]string{
		chat + "/entries?limit=ten": "limit", chat + "/entries?after=-1": "after", chat + "/entries?latest=maybe": "latest",
		chat + "/events?last=1e3": "last", space + "/submissions/x?wait=NaN": "wait", space + "/tasks?%zz": "query",
	} {
		s.do("GET", path, "").refuses(400, "invalid", cause)
	}
	require.Empty(t, as[conversationList](s.do("GET", space+"/conversations", "")).Conversations)
}

type endless struct{ read int }

func (e *endless) Read(b []byte) (int, error) {
	for i := range b {
		b[i] = ' '
	}
	e.read += len(b)
	return len(b), nil
}

// local answers a request with no connection in between.
func (s *site) local(ctx context.Context, req *fetch.Request) *fetch.Response {
	req.URL, req.Header["authorization"] = "http://localhost"+req.URL, "Bearer "+master
	res, err := fetch.Local(s.server).Do(ctx, req)
	require.NoError(s.t, err)
	return res
}

func TestInputPastALimitIsRefusedAndHarmsNothing(t *testing.T) {
	s := newSite(t)
	for length, mostRead := range map[string]int{"": maxBody + 1, "999999999999": 0} {
		body := &endless{}
		res := s.local(t.Context(), &fetch.Request{Method: "PUT", URL: chat + "/settings", Header: fetch.Header{"content-length": length}, Body: body})
		require.NoError(t, res.Body.Close())
		require.Equal(t, 413, res.Status)
		require.Equal(t, mostRead, body.read)
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	s.do("POST", space+"/tasks/x/signals/y", nested(maxJSONDepth+1)).refuses(413, "too_large", "nested")
	s.do("POST", space+"/tasks/x/signals/y", nested(maxJSONDepth)).refuses(404, "not_found", "")
	s.do("POST", space+"/tasks/x/signals/y", encode(`\"`+nested(maxJSONDepth+1))).refuses(404, "not_found", "")
	s.do("POST", space+"/conversations/"+strings.Repeat("n", core.MaxNameBytes+1)+"/messages", `{"text":"a"}`).refuses(413, "too_large", "name")
	s.do("GET", space+"?"+strings.Repeat("q", 16<<10), "").refuses(414, "too_large", "URL")

	s.send(chat, hang)
	conversation := s.held().Conversation("chat")
	require.NoError(t, conversation.Update(t.Context(), func(tx *durable.Tx) (err error) {
		for i := 0; i < core.MaxQueue && err == nil; i++ {
			_, err = conversation.Submit(tx, core.Input{Text: "queued"})
		}
		return err
	}))
	full := s.do("POST", chat+"/messages", `{"text":"one more"}`)
	full.refuses(429, "too_many", "queued")
	require.NotEmpty(t, full.header.Get("Retry-After"))
	require.Equal(t, "fine", s.wait(s.send(space+"/conversations/other", scripted.Say("fine"))).Answer)
}

func TestWatchersPastTheLimitAreRefused(t *testing.T) {
	s := newSite(t)
	ctx, leave := context.WithCancel(t.Context())
	for range core.MaxWatchers {
		require.Equal(t, 200, s.local(ctx, &fetch.Request{URL: chat + "/events", Header: fetch.Header{}}).Status)
	}
	s.do("GET", chat+"/events", "").refuses(429, "too_many", "watchers")
	leave()
	require.Eventually(t, func() bool { return s.begin("GET", chat+"/events", nil).StatusCode == 200 }, patience, 10*time.Millisecond)
}

func TestRequestsPastTheLimitAreRefused(t *testing.T) {
	s := newSite(t)
	s.server.room.Store(1)
	watcher := s.begin("GET", space+"/documents/shop.cart/events", nil)
	s.do("GET", space, "").refuses(429, "too_many", "under way")
	require.NoError(t, watcher.Body.Close())
	require.Eventually(t, func() bool { return s.do("GET", space, "").status == 200 }, patience, time.Millisecond)
}

type failingCommits struct {
	storage.Store
	err error
}

func (f failingCommits) Commit(context.Context, storage.Epoch, *storage.Batch) error { return f.err }

func TestAStoreThatCannotTakeAMessageIsReportedAsSuch(t *testing.T) {
	for code, err := range map[string]error{"storage_full": storage.ErrFull, "unavailable": errors.New("connection lost")} {
		s := newSite(t)
		s.wrap = func(store storage.Store) storage.Store { return failingCommits{store, err} }
		s.do("POST", chat+"/messages", `{"text":"a"}`).refuses(map[string]int{"storage_full": 507, "unavailable": 503}[code], code, err.Error())
	}
	s := newSite(t)
	_, err := s.store("acme").Claim(t.Context(), storage.Claim{Owner: "another"})
	require.NoError(t, err)
	s.do("POST", chat+"/messages", `{"text":"a"}`).refuses(503, "owned", "another process")
	s.do("GET", space+"/conversations", "").is(200)
}

// recorder checks that a response is started once, and gives up on a stream after its first event.
type recorder struct {
	t      *testing.T
	status int
	body   []byte
}

func (r *recorder) Start(status int, header fetch.Header) {
	require.Zero(r.t, r.status)
	for _, value := range header {
		require.NotContains(r.t, value, "\n")
	}
	r.status = status
}

func (r *recorder) Write(b []byte) (int, error) {
	r.body = append(r.body, b...)
	return 0, io.ErrClosedPipe
}

func (r *recorder) Abort(error) { r.status = 499 }

func FuzzRoutes(f *testing.F) {
	for _, r := range routes() {
		for _, body := range []string{"", `{"text":"hi"}`, `{"name":"b","at":-1}`, `{"threadId":"t","runId":"r","messages":[{"id":"m","role":"user","content":[{"type":"image"}]}]}`} {
			f.Add(r.method, r.example()+"?after=1&limit=2&key=%00", body, "x.-1")
		}
	}
	f.Fuzz(func(t *testing.T, method, path, body, cursor string) {
		s := newQuietSite(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		w := &recorder{t: t}
		s.server.Serve(ctx, w, &fetch.Request{
			Method: method, URL: "http://localhost" + path, Body: strings.NewReader(body),
			Header: fetch.Header{"authorization": "Bearer " + master, "last-event-id": cursor, "perdure-conversation": cursor},
		})
		require.True(t, w.status >= 200 && w.status != 500, "%d %s", w.status, w.body)
		if w.status >= 400 && w.status != 499 {
			var refusal errorBody
			require.NoError(t, json.Unmarshal(w.body, &refusal))
			require.NotEmpty(t, refusal.Error.Message)
		}
	})
}

// newQuietSite has no listener, and one finished run in the conversation that the seeds name.
func newQuietSite(t *testing.T) *site {
	s := &site{t: t, model: scripted.New(scripted.Say("hello")), stores: map[string]*memory.Store{}}
	s.pool = NewPool(s.open, PoolOptions{})
	s.server = New(Config{Token: master, Open: s.pool.Open})
	t.Cleanup(func() { require.NoError(t, s.pool.Close()) })
	opened, release, err := s.pool.Open(t.Context(), DefaultSpace)
	require.NoError(t, err)
	defer release()
	_, err = opened.Conversation("chat").Ask(t.Context(), "hi")
	require.NoError(t, err)
	return s
}
