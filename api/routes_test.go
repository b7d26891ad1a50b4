//go:build !wasip1

package api

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/sse"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

func TestEveryRouteDoesItsJobAndAnswersAsDescribed(t *testing.T) {
	s := newSite(t)
	for _, tour := range []func(*testing.T, *site){tourMessages, tourReshaping, tourQuestions, tourTasks, tourSpace, tourProtocols} {
		tour(t, s)
	}
	for _, r := range routes() {
		// Package move tests the archive's routes, and the harness a call-back from a real runner.
		elsewhere := r.action == "" || slices.ContainsFunc(archiveRoutes(), func(a route) bool { return a.path == r.path })
		require.True(t, elsewhere || s.served[r.method+" "+r.path], "%s %s was not tried", r.method, r.path)
	}
}

func tourMessages(t *testing.T, s *site) {
	s.do("GET", chat, "").refuses(404, "not_found", "chat")
	require.JSONEq(t, `{"conversations":[]}`, s.do("GET", space+"/conversations", "").body)
	require.Equal(t, "hello", s.wait(s.send(chat, scripted.Say("hello"))).Answer)

	running := s.send(chat, hang)
	s.do("POST", chat+"/messages", `{"text":"now","when_busy":"reject"}`).refuses(409, "busy", "")
	queued := s.send(chat, scripted.Say("never"))
	require.Equal(t, []string{queued}, as[core.ConversationInfo](s.do("GET", chat, "")).Queue)
	require.Equal(t, core.Queued, as[core.SubmissionInfo](s.do("GET", space+"/submissions/"+queued+"?wait=0.01", "")).Status)
	s.do("DELETE", space+"/submissions/"+queued, "").is(204)
	s.do("DELETE", space+"/submissions/"+running, "").refuses(409, "conflict", "has started")
	s.do("DELETE", space+"/submissions/unknown", "").refuses(404, "not_found", "unknown")
	s.do("POST", chat+"/abort", "").is(204)
	require.Equal(t, core.Cancelled, s.wait(running).Status)
	require.Equal(t, "withdrawn", s.wait(queued).Reason)

	again := as[accepted](s.do("POST", chat+"/continue", "").is(202)).Submission
	require.Equal(t, again, as[core.ConversationInfo](s.do("GET", chat, "")).Last.ID)
	s.do("POST", chat+"/abort", "").is(204)
	s.wait(again)

	positions := func(query string) (list []int64) {
		for _, e := range as[entryList](s.do("GET", chat+"/entries?"+query, "").is(200)).Entries {
			list = append(list, e.Position)
		}
		return list
	}
	require.Equal(t, []int64{2, 3}, positions("after=1&limit=2"))
	require.Equal(t, []int64{2, 3}, positions("before=4&limit=2&latest"))
	require.Empty(t, positions("after=1000"))
	sc := s.watch(chat)
	sc.until(sc.ended)
	require.Len(t, sc.entries, len(positions("")))
}

func tourReshaping(t *testing.T, s *site) {
	const fork = space + "/conversations/fork"
	require.EqualValues(t, 2, as[core.ConversationInfo](s.do("POST", chat+"/fork", `{"name":"fork","at":2}`).is(201)).ForkedAt)
	s.do("POST", chat+"/fork", `{"name":"fork"}`).refuses(409, "conflict", "")
	s.do("PUT", fork+"/settings", `{"instructions":"Be terse.","tools":[]}`).is(204)
	require.Equal(t, core.Settings{Instructions: "Be terse.", Tools: []string{}}, as[core.ConversationInfo](s.do("GET", fork, "")).Settings)
	last := func() core.Entry {
		return as[entryList](s.do("GET", fork+"/entries?latest=true&limit=1", "")).Entries[0]
	}
	s.wait(s.send(fork, scripted.Say("more")))
	s.do("POST", fork+"/compact", `{"focus":"the plan"}`).is(204)
	require.Equal(t, core.KindCompaction, last().Kind)
	s.do("POST", fork+"/reset", `{"note":"start with the tests"}`).is(204)
	require.Contains(t, string(last().Data), "start with the tests")
	s.do("POST", fork+"/reset", "").is(204)
	require.NotContains(t, string(last().Data), "summary")

	page := as[conversationList](s.do("GET", space+"/conversations?limit=1", ""))
	require.Equal(t, "fork", as[conversationList](s.do("GET", space+"/conversations?after="+page.Next, "")).Conversations[0].Name)
	require.Equal(t, []string{"fork"}, as[core.Erased](s.do("DELETE", chat, "").is(200)).KeptBy)
	s.do("GET", chat+"/entries", "").refuses(404, "not_found", "")
}

func tourQuestions(t *testing.T, s *site) {
	id := s.send(chat, scripted.Call("deploy", nil), scripted.Call("ask_user", `{"question":"Which?"}`), scripted.Echo())
	approval := s.wait(id).Questions[0]
	require.Equal(t, []core.Question{approval}, as[questionList](s.do("GET", space+"/questions", "")).Questions)
	answer := func(q core.Question, body string) response {
		return s.do("POST", space+"/questions/"+q.ID+"/answer", body)
	}
	answer(approval, `{}`).refuses(400, "invalid", "true or false")
	answer(approval, `{"approved":true}`).refuses(400, "invalid", `unknown field "approved"`)
	answer(approval, `{"approve":true}`).is(204)
	answer(approval, `{"approve":false}`).refuses(409, "conflict", "")
	answer(s.wait(id).Questions[0], `{"text":"the blue one"}`).is(204)
	require.Contains(t, s.wait(id).Answer, "the blue one")
	require.EqualValues(t, 1, s.deploys.Load())
}

func tourTasks(t *testing.T, s *site) {
	const shop = space + "/conversations/shop"
	s.do("GET", shop+"/documents/shop.cart", "").refuses(404, "not_found", "shop.cart")
	values := sse.NewReader(s.begin("GET", shop+"/documents/shop.cart/events", nil).Body, 1<<20)
	next := func(values *sse.Reader) string {
		e, err := values.Next()
		require.NoError(t, err)
		return string(e.Data)
	}
	require.JSONEq(t, `{"version":0,"value":null}`, next(values))
	id := s.send(shop, scripted.Call("await_payment", nil), scripted.Echo())
	watched := next(values)
	read := s.do("GET", shop+"/documents/shop.cart", "").is(200)
	require.JSONEq(t, read.body, watched)
	address := as[struct{ Value []string }](read).Value[0]

	run, _, _ := strings.Cut(address, "@")
	require.EqualValues(t, run, as[taskList](s.do("GET", space+"/tasks", "")).Tasks[0].ID)
	require.EqualValues(t, run, as[durable.TaskInfo](s.do("GET", space+"/tasks/"+run, "")).ID)
	s.do("POST", space+"/tasks/"+address+"/signals/core.answer", `{"approve":true}`).refuses(403, "forbidden", "core.")
	s.do("POST", space+"/tasks/"+address+"/signals/not%20a%20name", `1`).refuses(400, "invalid", "not a name")
	s.do("POST", space+"/tasks/nobody/signals/shop.paid", `1`).refuses(404, "not_found", "nobody")
	s.do("POST", space+"/tasks/"+url.PathEscape(address)+"/signals/shop.paid", `"receipt 7"`).is(204)
	require.Equal(t, "receipt 7", s.wait(id).Answer)

	id = s.send(shop, hang)
	s.do("POST", space+"/tasks/"+string(as[taskList](s.do("GET", space+"/tasks", "")).Tasks[0].ID)+"/abort", "").is(204)
	require.Equal(t, core.Cancelled, s.wait(id).Status)
	s.do("POST", space+"/tasks/nobody/abort", "").refuses(404, "not_found", "")

	require.NoError(t, s.held().Engine().Update(t.Context(), func(tx *durable.Tx) error {
		cart.Shared().At("a/b c").Set(tx, []string{"tea"})
		return nil
	}))
	const shared = `{"version":3,"value":["tea"]}`
	require.JSONEq(t, shared, s.do("GET", space+"/documents/shop.cart?key=a/b+c", "").body)
	require.JSONEq(t, shared, next(sse.NewReader(s.begin("GET", space+"/documents/shop.cart/events?key=a/b+c", nil).Body, 1<<20)))
	s.do("GET", space+"/conversations/absent/documents/shop.cart?key=a/b+c", "").refuses(404, "not_found", "")
	s.do("GET", space+"/documents/shop.cart%2Fa?key=b+c", "").refuses(404, "not_found", "")
	s.do("GET", space+"/documents/core.conversation?key=shop", "").refuses(403, "forbidden", "core.")
}

func tourSpace(t *testing.T, s *site) {
	require.JSONEq(t, `{"spaces":["acme"]}`, s.do("GET", "/v1/spaces", "").body)
	info := as[spaceInfo](s.do("GET", space, "").is(200))
	require.Equal(t, s.model.Info().ID, info.Model)
	require.Positive(t, info.Today.Spend.Turns)
	require.Equal(t, []string{"change", "look"}, as[extensionList](s.do("GET", space+"/extensions", "")).Extensions[1].Endpoints)
	require.JSONEq(t, `{"n":1}`, s.do("POST", space+"/extensions/shop/change", `{"n":1}`).body)
	s.do("POST", space+"/extensions/shop/change", `{"n":"one"}`).refuses(400, "invalid", "")
	s.do("POST", space+"/extensions/shop/absent", "").refuses(404, "not_found", "shop/absent")

	s.do("POST", space+"/prune", `{"history":true}`).refuses(400, "invalid", "older_than_seconds")
	require.Zero(t, as[core.Pruned](s.do("POST", space+"/prune", `{"older_than_seconds":1e30}`).is(200)))
	require.Positive(t, as[core.Pruned](s.do("POST", space+"/prune", `{"older_than_seconds":0,"dry_run":true}`)).Submissions)

	minted := as[mintedToken](s.do("POST", space+"/tokens", `{"actions":["read"],"conversation":"shop","expires_in":600}`).is(201))
	require.WithinDuration(t, time.Now().Add(600*time.Second), minted.Expires, patience)
	s.do("GET", space+"/conversations/shop", "", "Authorization", "Bearer "+minted.Token).is(200)
	s.do("GET", space+"/archive", "").is(200)
	s.do("GET", space+"/check", "").is(200)
	s.do("PATCH", chat, "").refuses(405, "method_not_allowed", "GET, DELETE")
	s.do("GET", chat+"/", "").refuses(404, "no_route", "")
}

func tourProtocols(t *testing.T, s *site) {
	messages := []object{{"id": "m1", "role": "user", "content": scripted.Script(scripted.Say("hi"))}}
	for _, base := range []string{"/v1", space} {
		require.Contains(t, s.do("GET", base+"/models", "").is(200).body, agentModel)
		require.Contains(t, s.do("POST", base+"/chat/completions", encode(object{"messages": messages})).is(200).body, `"content":"hi"`)
	}
	require.Contains(t, s.do("POST", space+"/ag-ui", encode(object{"threadId": "t", "runId": "r", "messages": messages})).is(200).body, `"delta":"hi"`)
}

// A client whose acknowledgement was lost sends its message again, even after a restart. It must get
// the first submission back, with one message stored and one run.
func TestARepeatedMessageGetsTheFirstSubmission(t *testing.T) {
	s := newSite(t)
	m := scripted.New(scripted.Say("once"))
	s.model = m
	first := as[accepted](s.do("POST", chat+"/messages", `{"text":"go","request_id":"r1"}`).is(202))
	s.wait(first.Submission)
	require.NoError(t, s.held().Close())
	require.Equal(t, first, as[accepted](s.do("POST", chat+"/messages", `{"text":"go","request_id":"r1"}`).is(202)))
	require.Equal(t, first, as[accepted](s.do("POST", chat+"/messages", `{"text":"go"}`, "Idempotency-Key", "r1").is(202)))
	require.EqualValues(t, 2, s.opens.Load())
	require.Len(t, as[entryList](s.do("GET", chat+"/entries", "")).Entries, 2)
	require.Equal(t, 1, m.Count())
}

func TestOnlyAQuestionThatIsNewToTheCallerEndsAWait(t *testing.T) {
	s := newSite(t)
	id := s.send(chat, scripted.Call("deploy", nil), scripted.Say("shipped"))
	info := s.wait(id)
	require.Equal(t, core.Waiting, info.Status)
	seen := func(query string, header ...string) []string {
		values, err := url.ParseQuery(query)
		require.NoError(t, err)
		c := &call{query: values, req: requestFor("GET")}
		if header != nil {
			c.req.Header = map[string]string{sinceHeader: header[0]}
		}
		return c.seenQuestions(info)
	}
	question := info.Questions[0]
	require.Equal(t, []string{question.ID}, seen(""))
	require.Equal(t, []string{"a", "b"}, seen("seen=a,b"))
	require.Empty(t, seen("", strconv.FormatInt(question.Created.UnixMilli()-1, 10)), "a poll that a host asks again")

	// The poll outlasts the question that it was told of, and sees the end.
	answered := make(chan error, 1)
	opened := s.held()
	time.AfterFunc(50*time.Millisecond, func() { answered <- opened.Answer(t.Context(), question.ID, core.Answer{Approve: true}) })
	require.Equal(t, "shipped", as[core.SubmissionInfo](s.do("GET", space+"/submissions/"+id+"?wait=50", "")).Answer)
	require.NoError(t, <-answered)
}

func TestNamesStayText(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"a/b", "../../other/conversations/x", "100%", "%2F", "é 猫?#&+", `'; DROP TABLE kv; --`, "<script>", "{name}", "messages"} {
		path := space + "/conversations/" + url.PathEscape(name)
		require.Equal(t, name, s.wait(s.send(path, scripted.Say("ok"))).Conversation)
		require.Equal(t, name, as[core.ConversationInfo](s.do("GET", path, "").is(200)).Name)
	}
	s.do("POST", space+"/conversations/a%0D%0Ab/messages", `{"text":"x"}`).refuses(400, "invalid", "control character")
	s.do("POST", space+"/conversations/%FF/messages", `{"text":"x"}`).refuses(400, "invalid", "UTF-8")
	for _, name := range []string{"..%2Fother", ".hidden", "a%00", "a%0A", "a%20b", strings.Repeat("x", 129)} {
		s.do("GET", "/v1/spaces/"+name+"/conversations", "").refuses(400, "invalid", "a space's name")
	}
	require.EqualValues(t, 1, s.opens.Load())
}

func TestAnImageAndTextAsPeopleSaveItArriveIntact(t *testing.T) {
	s := newSite(t)
	in := core.Input{Text: "line\r\n\u2028 [[{\"", Images: []model.Image{{MediaType: "image/png", Data: []byte{0, 255}}}}
	s.do("POST", chat+"/messages", "\ufeff"+encode(in)+"\r\n").is(202)
	stored := as[entryList](s.do("GET", chat+"/entries", "")).Entries[0].Message
	require.Equal(t, in, core.Input{Text: stored.Text, Images: stored.Images})
}
