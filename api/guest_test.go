//go:build !wasip1

package api

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model/scripted"
)

func (s *site) isolated(conversation string) bool {
	return as[core.ConversationInfo](s.do("GET", conversation, "").is(200)).Isolated
}

func TestEveryKindOfInputFromAConversationsTokenIsolatesIt(t *testing.T) {
	const message = `"messages":[{"id":"m","role":"user","content":"hi"}]`
	idle := func(s *site) string { s.wait(s.send(chat, scripted.Say("hi"))); return "" }
	asking := func(s *site) string { return s.wait(s.send(chat, scripted.Call("deploy", nil))).Questions[0].ID }
	aborted := func(s *site) string {
		id := s.send(chat, scripted.Call("deploy", nil))
		s.wait(id)
		s.do("POST", chat+"/abort", "").is(204)
		_, _ = s.held().Submission(id).Wait(s.t.Context()) // it is cancelled
		return ""
	}
	for name, c := range map[string]struct {
		prepare            func(*site) (question string)
		method, path, body string
	}{
		"a message":  {idle, "POST", chat + "/messages", `{"text":"hi"}`},
		"continuing": {aborted, "POST", chat + "/continue", ""},
		"a note":     {idle, "POST", chat + "/reset", `{"note":"hi"}`},
		"a focus":    {idle, "POST", chat + "/compact", `{"focus":"hi"}`},
		"settings":   {idle, "PUT", chat + "/settings", `{"instructions":"hi"}`},
		"a chat":     {idle, "POST", space + "/chat/completions", `{"metadata":{"conversation":"chat"},` + message + `}`},
		"AG-UI":      {idle, "POST", space + "/ag-ui", `{"threadId":"chat","runId":"r",` + message + `}`},
		"an answer":  {asking, "POST", space + "/questions/QUESTION/answer", `{"approve":true}`},
		"a resume": {asking, "POST", space + "/ag-ui",
			`{"threadId":"chat","runId":"r","resume":[{"interruptId":"QUESTION","status":"resolved","payload":{"approved":true}}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			for conversation, want := range map[string]bool{"chat": true, "": false} {
				s := newSite(t)
				fill := strings.NewReplacer("QUESTION", c.prepare(s)).Replace
				token := bearer(t, Grant{Space: "acme", Conversation: conversation, Actions: everything})
				s.do("GET", chat+"/entries", "", token...).is(200)
				require.False(t, s.isolated(chat))
				res := s.do(c.method, fill(c.path), fill(c.body), token...)
				require.Less(t, res.status, 300, res.body)
				require.Equal(t, want, s.isolated(chat))
			}
		})
	}
}

func TestAnApplicationsAuthorizerIsolatesWhomeverItKeepsFromReading(t *testing.T) {
	for name, c := range map[string]struct {
		allows   func(Access) bool
		isolated bool
	}{
		"everything":               {func(Access) bool { return true }, false},
		"one conversation":         {func(a Access) bool { return a.Conversation == "chat" }, true},
		"that and the list":        {func(a Access) bool { return a.Conversation == "chat" || a.Conversation == "" }, true},
		"any that is not taken":    {func(a Access) bool { return a.Conversation != "" && a.Conversation != "theirs" }, true},
		"sending, but not reading": {func(a Access) bool { return a.Action == Send }, true},
	} {
		s := newSite(t, func(cfg *Config, _ *PoolOptions) {
			cfg.Authorizer = func(_ context.Context, req *fetch.Request, access Access) error {
				if req.Header["x-user"] != "" && !c.allows(access) {
					return errors.New("not yours")
				}
				return nil
			}
		})
		s.do("POST", chat+"/messages", `{"text":"hi"}`, "X-User", "guest").is(202)
		require.Equal(t, c.isolated, s.isolated(chat), name)
	}
}

// The caller may read the whole space, but their token expires while the request is under way.
func TestRightsThatLapseDuringARequestIsolateNothing(t *testing.T) {
	for path, body := range map[string]string{
		chat + "/messages":          `{"text":"hi"}`,
		space + "/chat/completions": `{"metadata":{"conversation":"chat"},"messages":[{"role":"user","content":"hi"}]}`,
	} {
		for lapse, status := 1, 401; status == 401; lapse++ {
			var asked atomic.Int64
			s := newSite(t, func(cfg *Config, _ *PoolOptions) {
				cfg.Authorizer = func(_ context.Context, req *fetch.Request, _ Access) error {
					if req.Header["x-user"] != "" && asked.Add(1) > int64(lapse) {
						return ErrUnauthenticated
					}
					return nil
				}
			})
			s.wait(s.send(chat, scripted.Say("hi")))
			status = s.do("POST", path, body, "X-User", "owner").status
			require.False(t, s.isolated(chat), "%s, after %d questions", path, lapse)
		}
	}
}
