//go:build linux

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/internal/sse"
	"github.com/perdure/perdure/model/scripted"
)

// web keeps no connection, since a kill would leave it dead.
var web = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

// host is a running host of a rig.
type host struct {
	*hosttest.Host
	rig *rig
}

// space is one test's client of one space.
type space struct {
	*host
	t    *testing.T
	name string
}

type object = map[string]any

// in returns the client of a space, whose integrity is checked when the test ends.
func (h *host) in(t *testing.T, name string) *space {
	s := &space{h, t, name}
	t.Cleanup(func() {
		if !t.Failed() {
			require.Empty(t, get[durable.Damage](s, "/check").Problems)
		}
	})
	return s
}

func (s *space) url() string { return s.URL + "/v1/spaces/" + s.name }

// open takes bytes as they are and encodes any other body. The header is names and values in turn.
func (s *space) open(method, path string, body any, header ...string) (*http.Response, error) {
	content, raw := body.([]byte)
	if body != nil && !raw {
		content, _ = json.Marshal(body) // plain values
	}
	req, err := http.NewRequestWithContext(context.Background(), method, s.url()+path, bytes.NewReader(content))
	if err != nil {
		return nil, err
	}
	req.Header.Set("authorization", "Bearer "+s.Vars["PERDURE_TOKEN"])
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	req.Host = req.Header.Get("host")
	return web.Do(req)
}

// try gives the status zero, and the cause, for an exchange that broke off.
func (s *space) try(method, path string, body any, header ...string) (status int, answer []byte) {
	resp, err := s.open(method, path, body, header...)
	if err == nil {
		defer func() { _ = resp.Body.Close() }()
		answer, err = io.ReadAll(resp.Body)
	}
	if err != nil {
		return 0, []byte(err.Error())
	}
	_, _ = s.rig.Write(answer)
	return resp.StatusCode, answer
}

func (s *space) expect(want int, method, path string, body any, header ...string) []byte {
	s.t.Helper()
	status, answer := s.try(method, path, body, header...)
	require.Equal(s.t, want, status, "%s %.200s: %.1000s", method, path, answer)
	return answer
}

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(text, &value), "%.1000s", text)
	return value
}

func get[T any](s *space, path string) T {
	s.t.Helper()
	return decode[T](s.t, s.expect(200, "GET", path, nil))
}

func (s *space) send(conversation string, in core.Input) (submission string) {
	s.t.Helper()
	return decode[struct{ Submission string }](s.t, s.expect(202, "POST", "/conversations/"+conversation+"/messages", in)).Submission
}

// play sends the conversation "c" the message that makes the model play these steps.
func (s *space) play(steps ...scripted.Step) (submission string) {
	s.t.Helper()
	return s.send("c", script(steps...))
}

func script(steps ...scripted.Step) core.Input { return core.Input{Text: scripted.Script(steps...)} }

func (s *space) submission(id string) core.SubmissionInfo {
	s.t.Helper()
	return get[core.SubmissionInfo](s, "/submissions/"+id)
}

// end waits for a submission's last status.
func (s *space) end(id string) (info core.SubmissionInfo) {
	s.t.Helper()
	s.until("the submission ends", func() bool {
		info = get[core.SubmissionInfo](s, "/submissions/"+id+"?wait=1")
		return info.Status.Ended()
	})
	return info
}

func (s *space) answer(id string) string {
	s.t.Helper()
	info := s.end(id)
	require.Equal(s.t, core.Done, info.Status, info.Reason)
	return info.Answer
}

// until also plays the cron trigger of a D1 host, whose runs it does not wait for.
func (s *space) until(what string, holds func() bool) {
	s.t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	if s.Kind == hosttest.D1 {
		go trigger(ctx, &hosttest.Host{URL: s.URL}) // a restart writes to s.Host
	}
	eventually(s.t, what, holds)
}

func (s *space) question() (q core.Question) {
	s.t.Helper()
	s.until("a question waits", func() bool {
		list := get[struct{ Questions []core.Question }](s, "/questions").Questions
		if len(list) > 0 {
			q = list[0]
		}
		return len(list) > 0
	})
	return q
}

func (s *space) entries(conversation string) (all []core.Entry) {
	s.t.Helper()
	for after := int64(0); ; after = all[len(all)-1].Position {
		page := get[struct{ Entries []core.Entry }](s, fmt.Sprintf("/conversations/%s/entries?limit=1000&after=%d", conversation, after))
		if len(page.Entries) == 0 {
			return all
		}
		all = append(all, page.Entries...)
	}
}

// texts lists the messages of one kind.
func (s *space) texts(conversation, kind string) (texts []string) {
	s.t.Helper()
	for _, entry := range s.entries(conversation) {
		if entry.Kind == kind {
			texts = append(texts, entry.Message.Text)
		}
	}
	return texts
}

// event is what the tests read of a server-sent event.
type event struct {
	id      string
	Reset   bool
	Entries []core.Entry
	Live    struct{ Calls []core.LiveCall }
}

// watch opens the events of "c", and returns the function that waits for the next.
func (s *space) watch(header ...string) (next func() event, stop func()) {
	s.t.Helper()
	resp, err := s.open("GET", "/conversations/c/events", nil, header...)
	require.NoError(s.t, err)
	require.Equal(s.t, 200, resp.StatusCode)
	reader := sse.NewReader(resp.Body, 1<<20)
	stop = func() { _ = resp.Body.Close() }
	s.t.Cleanup(stop)
	return func() event {
		s.t.Helper()
		raw, err := reader.Next()
		require.NoError(s.t, err)
		e := decode[event](s.t, raw.Data)
		e.id = raw.ID
		return e
	}, stop
}

func bash(command string) scripted.Step { return scripted.Call("bash", object{"command": command}) }

// gate is a command that notes each of its runs in a file of its name, and waits to be opened.
type gate struct {
	s    *space
	name string
}

func (s *space) gate() gate { return gate{s, s.name + ".runs"} }

func (g gate) step() scripted.Step {
	return bash(fmt.Sprintf("echo ran >>%s; echo before; until [ -e %[1]s.open ]; do sleep 0.05; done; echo after", g.name))
}

func (g gate) reached() {
	g.s.t.Helper()
	g.s.until("the command runs", func() bool { return g.s.rig.read(g.name) != "" })
}

func (g gate) open() { require.NoError(g.s.t, os.WriteFile(g.s.rig.find(g.name)+".open", nil, 0o600)) }

func (g gate) ranOnce() {
	g.s.t.Helper()
	require.Equal(g.s.t, "ran\n", g.s.rig.read(g.name))
}

// trigger plays a cron trigger that fires again half a second after each run.
func trigger(ctx context.Context, h *hosttest.Host) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(500 * time.Millisecond):
			_ = h.Cron(context.Background()) // a kill may end it
		}
	}
}
