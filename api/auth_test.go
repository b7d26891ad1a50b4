//go:build !wasip1

package api

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model/scripted"
)

var everything = []Action{Read, Send, Approve, Admin}

// example is a path of the route in the default space and the conversation "chat".
func (r route) example() string {
	path := strings.NewReplacer("{space}", DefaultSpace, "{name}", "chat").Replace(r.path)
	return regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "x")
}

// A request has no token, a wrong or lapsed one or another tenant's, or comes from a foreign page.
// Every route in the table must refuse it, before any space is opened.
func TestEveryRouteRefusesStrangers(t *testing.T) {
	s := newSite(t)
	own := bearer(t, Grant{Space: DefaultSpace, Actions: everything})[1]
	parts := strings.Split(bearer(t, Grant{Space: "other", Actions: everything})[1], ".")
	otherKey, err := Grant{Space: DefaultSpace, Actions: everything, Expires: time.Now().Add(time.Hour)}.Sign("another master")
	require.NoError(t, err)
	strangers := []struct {
		header []string
		status int
		code   string
	}{
		{[]string{"Authorization", ""}, 401, "unauthenticated"},
		{[]string{"Authorization", "Bearer"}, 401, "unauthenticated"},
		{[]string{"Authorization", "Bearer " + master + "x"}, 401, "unauthenticated"},
		{[]string{"Authorization", "Basic " + master}, 401, "unauthenticated"},
		{[]string{"Authorization", "Bearer " + otherKey}, 401, "unauthenticated"},
		{[]string{"Authorization", parts[0] + "." + strings.Split(own, ".")[1] + "." + parts[2]}, 401, "unauthenticated"},
		{bearer(t, Grant{Space: DefaultSpace, Actions: everything, Expires: time.Now().Add(-time.Second)}), 401, "unauthenticated"},
		{bearer(t, Grant{Space: "other", Actions: everything}), 403, "forbidden"},
		{[]string{"Origin", "https://foreign.example"}, 403, "foreign_origin"},
		{[]string{"Origin", "null"}, 403, "foreign_origin"},
		{[]string{"Origin", "http://127.0.0.1:1"}, 403, "foreign_origin"},
		{[]string{"Host", "foreign.example"}, 403, "foreign_host"},
		{[]string{"Host", "localhost.foreign.example", "Origin", "http://localhost.foreign.example"}, 403, "foreign_host"},
	}
	for _, r := range routes() {
		for _, stranger := range strangers {
			status, code := stranger.status, stranger.code
			if r.action == "" && code == "forbidden" { // a call-back has a seal, and takes no token
				status, code = 401, "unauthenticated"
			}
			res := s.do(r.method, r.example(), "{}", stranger.header...)
			res.refuses(status, code, "")
			require.Empty(t, res.header.Get("Access-Control-Allow-Origin"))
		}
	}
	require.Zero(t, s.opens.Load())
}

func TestEveryRouteKeepsAScopedTokenInItsScope(t *testing.T) {
	s := newSite(t)
	for _, r := range routes() {
		if r.action == "" {
			continue
		}
		var others []Action
		for _, action := range []Action{Read, Send, Approve} {
			if action != r.action {
				others = append(others, action)
			}
		}
		s.do(r.method, r.example(), "{}", bearer(t, Grant{Space: DefaultSpace, Actions: others})...).refuses(403, "forbidden", "")
		if !r.lookup {
			elsewhere := bearer(t, Grant{Space: DefaultSpace, Conversation: "mine", Actions: everything})
			s.do(r.method, r.example(), "{}", elsewhere...).refuses(403, "forbidden", "")
		}
	}
	require.Zero(t, s.opens.Load())

	id := s.send(chat, scripted.Call("deploy", nil))
	question := s.wait(id).Questions[0].ID
	mine := bearer(t, Grant{Space: "acme", Conversation: "mine", Actions: everything})
	const message = `"messages":[{"id":"m","role":"user","content":"hi"}]`
	lookups := [][3]string{
		{"GET", "/submissions/" + id}, {"DELETE", "/submissions/" + id},
		{"POST", "/questions/" + question + "/answer", `{"approve":true}`},
		{"POST", "/chat/completions", `{` + message + `}`},
		{"POST", "/chat/completions", `{"metadata":{"conversation":"chat"},` + message + `}`},
		{"POST", "/ag-ui", `{"threadId":"chat","runId":"r",` + message + `}`},
		{"POST", "/conversations/mine/fork", `{"name":"theirs"}`},
	}
	for _, l := range lookups {
		s.do(l[0], space+l[1], l[2], mine...).refuses(403, "forbidden", "its own conversation")
	}
	talker := bearer(t, Grant{Space: "acme", Actions: []Action{Read, Send}})
	resume := `{"threadId":"chat","runId":"r","resume":[{"interruptId":"` + question + `","status":"resolved","payload":{"approved":true}}]}`
	s.do("POST", space+"/ag-ui", resume, talker...).refuses(403, "forbidden", "approve")
	s.do("POST", space+"/extensions/shop/change", "", talker...).refuses(403, "forbidden", "admin")
	s.do("POST", space+"/extensions/shop/look", "", talker...).is(200)
	require.Zero(t, s.deploys.Load())

	own := bearer(t, Grant{Space: "acme", Conversation: "chat", Actions: []Action{Read, Approve}})
	s.do("GET", space+"/submissions/"+id, "", own...).is(200)
	s.do("POST", space+"/questions/"+question+"/answer", `{"approve":true}`, own...).is(204)
}

func TestOnlyTheMasterTokenMints(t *testing.T) {
	s := newSite(t)
	s.do("POST", space+"/tokens", `{"actions":["read"]}`, bearer(t, Grant{Space: "acme", Actions: everything})...).refuses(403, "forbidden", "master")
	s.do("POST", space+"/tokens", `{"actions":["write"]}`).refuses(400, "invalid", "actions")
	s.do("POST", space+"/tokens", `{}`).refuses(400, "invalid", "actions")
	s.do("POST", space+"/tokens", `{"actions":["read"],"expires_in":-1}`).refuses(400, "invalid", "expires_in")
	claims, err := base64.RawURLEncoding.DecodeString(strings.Split(as[mintedToken](s.do("POST", space+"/tokens", `{"actions":["read"]}`)).Token, ".")[1])
	require.NoError(t, err)
	require.NotContains(t, string(claims), master)
	require.Zero(t, s.opens.Load())
}

func TestWithNoTokenEveryRequestIsRefusedWithTheReason(t *testing.T) {
	s := newSite(t, func(cfg *Config, _ *PoolOptions) { cfg.Token = "" })
	for _, r := range append(routes()[:len(routes()):len(routes())], route{method: "GET", path: "/"}) {
		s.do(r.method, r.example(), "", "Authorization", "Bearer ").refuses(401, "no_token", "PERDURE_TOKEN")
	}
	req := &fetch.Request{Header: fetch.Header{"authorization": "Bearer " + tokenPrefix + "e30." + seal("", tokenPrefix+"e30")}}
	require.ErrorContains(t, Tokens("")(t.Context(), req, Access{}), "not valid")
}

func TestListedOriginsAndHostsAreServed(t *testing.T) {
	s := newSite(t, func(cfg *Config, _ *PoolOptions) {
		cfg.Origins, cfg.Hosts = []string{"https://app.example/"}, []string{"Agent.example:8443", "*.team.example"}
	})
	for _, host := range []string{"localhost:1", "[::1]:80", "192.0.2.1", "agent.example", "a.team.example"} {
		s.do("GET", space, "", "Host", host, "Origin", "https://"+host).is(200)
	}
	s.do("GET", space, "", "Host", "notteam.example").refuses(403, "foreign_host", "PERDURE_HOSTS")

	preflight := []string{"Authorization", "", "Access-Control-Request-Headers", "authorization,last-event-id", "Origin", "https://app.example"}
	res := s.do("OPTIONS", chat+"/events", "", preflight...).is(204)
	require.Equal(t, "https://app.example", res.header.Get("Access-Control-Allow-Origin"))
	require.Equal(t, "authorization,last-event-id", res.header.Get("Access-Control-Allow-Headers"))
	s.do("OPTIONS", chat+"/events", "", append(preflight, "Origin", "http://app.example")...).refuses(403, "foreign_origin", "PERDURE_ORIGINS")
	// The page must be able to read why it was refused.
	res = s.do("GET", space, "", "Origin", "https://app.example", "Authorization", "").is(401)
	require.Equal(t, "https://app.example", res.header.Get("Access-Control-Allow-Origin"))
}

func TestAnAuthorizerReplacesTheTokens(t *testing.T) {
	asked := make(chan Access, 10)
	s := newSite(t, func(cfg *Config, _ *PoolOptions) {
		cfg.Authorizer = func(_ context.Context, req *fetch.Request, access Access) error {
			if user := req.Header["x-user"]; user == "" {
				return ErrUnauthenticated
			} else if user != access.Space {
				return errors.New("not your space")
			}
			asked <- access
			return nil
		}
	})
	s.do("GET", space, "").refuses(401, "unauthenticated", "")
	s.do("GET", space, "", "X-User", "other").refuses(403, "forbidden", "not your space")
	id := as[accepted](s.do("POST", chat+"/messages", `{"text":"hi"}`, "X-User", "acme").is(202)).Submission
	s.do("GET", space+"/submissions/"+id, "", "X-User", "acme").is(200)
	for _, want := range []Access{
		{"acme", "chat", Send, false}, {"acme", "", Read, false}, {"acme", anyConversation, Read, false},
		{"acme", "", Read, true}, {"acme", "chat", Read, false},
	} {
		require.Equal(t, want, <-asked)
	}
}

func TestACallbackNeedsItsSpacesSeal(t *testing.T) {
	s := newSite(t)
	other := strings.Replace(CallbackURL("", "other", "the-runner-token"), "other", "acme", 1)
	s.do("POST", other+"run~nonce", "", "Authorization", "").refuses(401, "unauthenticated", "")
	require.Zero(t, s.opens.Load())
	s.do("POST", CallbackURL("/", "acme", "the-runner-token")+"run~nonce", "", "Authorization", "").refuses(404, "not_found", "callback")
}

func TestAdmitAnswersWhatNeedsNoSpaceAndOpensNothing(t *testing.T) {
	s := newSite(t)
	gate := fetch.Local(fetch.HandlerFunc(func(ctx context.Context, w fetch.Responder, req *fetch.Request) {
		if s.server.Admit(ctx, w, req) {
			w.Start(299, nil)
		}
	}))
	for path, want := range map[string]int{chat: 299, "/v1/models": 299, "/v1/spaces": 200, "/v1/spaces/.x": 400, "/": 404} {
		res, err := gate.Do(t.Context(), &fetch.Request{URL: "http://localhost" + path, Header: fetch.Header{"authorization": "bearer " + master}})
		require.NoError(t, err)
		_, err = io.ReadAll(res.Body)
		require.NoError(t, err)
		require.Equal(t, want, res.Status, path)
	}
	require.Zero(t, s.opens.Load())
}
