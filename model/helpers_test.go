package model_test

import (
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model"
)

// server is an in-memory stand-in for a provider: it records the request and gives a fixed answer.
type server struct {
	status int
	header fetch.Header
	body   io.Reader

	request *fetch.Request
	sent    string
	deltas  model.Delta // all of them, joined
}

func answering(body string) *server { return &server{status: 200, body: strings.NewReader(body)} }

func (s *server) Do(_ context.Context, req *fetch.Request) (*fetch.Response, error) {
	sent, err := io.ReadAll(req.Body)
	s.request, s.sent = req, string(sent)
	return &fetch.Response{Status: s.status, Header: s.header, Body: io.NopCloser(s.body)}, err
}

func (s *server) ask(m model.Model, req *model.Request) (*model.Reply, error) {
	return m.Stream(fetch.WithClient(context.Background(), s), req, func(d model.Delta) {
		s.deltas.Text += d.Text
		s.deltas.Reasoning += d.Reasoning
	})
}

type constructor = func(model.Options) (model.Model, error)

var providers = map[string]constructor{
	"chat": model.NewOpenAICompatible, "responses": model.NewOpenAI, "anthropic": model.NewAnthropic,
}

func create(t testing.TB, newModel constructor, o model.Options) model.Model {
	t.Helper()
	if o.Name == "" {
		o.Name = "m"
	}
	if o.BaseURL == "" {
		o.BaseURL = "http://server.test/v1"
	}
	m, err := newModel(o)
	require.NoError(t, err)
	return m
}

func chat(t testing.TB) model.Model { return create(t, model.NewOpenAICompatible, model.Options{}) }

func user(text string) model.Message { return model.Message{Role: model.User, Text: text} }

func result(id, text string) model.Message {
	return model.Message{Role: model.Tool, CallID: id, Text: text}
}

func request(messages ...model.Message) *model.Request {
	req := &model.Request{History: &model.History{}}
	for _, m := range messages {
		req.History.Add(m)
	}
	return req
}

// events frames each text as a server-sent event.
func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func delta(members string) string { return `{"choices":[{"index":0,"delta":{` + members + `}}]}` }

func fragment(entries string) string { return delta(`"tool_calls":[` + entries + `]`) }

func finish(reason string) string {
	return `{"choices":[{"index":0,"delta":{},"finish_reason":"` + reason + `"}]}`
}

func quote(s string) string {
	b, _ := json.Marshal(s)
	return string(b)
}

func replyTo(t testing.TB, m model.Model, req *model.Request, body string) *model.Reply {
	t.Helper()
	reply, err := answering(body).ask(m, req)
	require.NoError(t, err)
	return reply
}

func failureOf(t testing.TB, err error) *model.Error {
	t.Helper()
	var failure *model.Error
	require.ErrorAs(t, err, &failure)
	return failure
}

// sent returns the body that m sends for req.
func sent(t testing.TB, m model.Model, req *model.Request) gjson.Result {
	t.Helper()
	s := answering("")
	_, _ = s.ask(m, req) // an empty answer is a failure
	require.True(t, json.Valid([]byte(s.sent)), "not JSON: %s", s.sent)
	return gjson.Parse(s.sent)
}
