package scripted_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/model/scripted/chatserver"
)

func request(messages ...model.Message) *model.Request {
	req := &model.Request{History: &model.History{}}
	for _, m := range messages {
		req.History.Add(m)
	}
	return req
}

func user(text string) model.Message { return model.Message{Role: model.User, Text: text} }

type asker func(m *scripted.Model, req *model.Request) (*model.Reply, error)

// bothWays runs a test against the model itself, and against it behind Chat Completions.
func bothWays(t *testing.T, test func(t *testing.T, ask asker)) {
	t.Run("direct", func(t *testing.T) {
		test(t, func(m *scripted.Model, req *model.Request) (*model.Reply, error) {
			return m.Stream(t.Context(), req, nil)
		})
	})
	t.Run("served", func(t *testing.T) {
		client, err := model.NewOpenAICompatible(model.Options{Name: "m", BaseURL: "http://server.test/v1"})
		require.NoError(t, err)
		test(t, func(m *scripted.Model, req *model.Request) (*model.Reply, error) {
			return client.Stream(fetch.WithClient(t.Context(), fetch.Local(chatserver.Handler(m))), req, nil)
		})
	})
}

// converse answers every call with its name and arguments, and asks a new model each time.
func converse(t *testing.T, ask asker, req *model.Request, steps ...scripted.Step) (calls []string, answer string) {
	for range 10 {
		reply, err := ask(scripted.New(steps...), req)
		require.NoError(t, err)
		assert.Positive(t, reply.Usage.Input)
		req.History.Add(reply.Message)
		if len(reply.Message.Calls) == 0 {
			return calls, reply.Message.Text
		}
		for _, c := range reply.Message.Calls {
			calls = append(calls, c.Name+string(c.Args))
			req.History.Add(model.Message{Role: model.Tool, CallID: c.ID, Text: "ran " + c.Name + string(c.Args)})
		}
	}
	t.Fatal("the script never ended")
	return nil, ""
}

func kindOf(t *testing.T, err error) model.ErrorKind {
	var failure *model.Error
	require.ErrorAs(t, err, &failure)
	return failure.Kind
}

func TestStepsDependOnTheRequestAlone(t *testing.T) {
	steps := []scripted.Step{
		scripted.Call("a", map[string]int{"n": 1}),
		scripted.Parallel(scripted.Call("b", nil), scripted.Call("c", `{"x": "é"}`)),
		scripted.Echo(),
	}
	wantCalls, wantAnswer := []string{`a{"n":1}`, "b{}", `c{"x":"é"}`}, `ran c{"x":"é"}`
	bothWays(t, func(t *testing.T, ask asker) {
		req := request(user("go"))
		calls, answer := converse(t, ask, req, steps...)
		assert.Equal(t, wantCalls, calls)
		assert.Equal(t, wantAnswer, answer)

		req.History.Add(user("more"))
		_, answer = converse(t, ask, req, steps...)
		assert.Equal(t, "done", answer)

		req.History.Add(user(scripted.Script(steps...)))
		calls, answer = converse(t, ask, req)
		assert.Equal(t, wantCalls, calls)
		assert.Equal(t, wantAnswer, answer)
	})
}

func TestScriptInAMessage(t *testing.T) {
	bothWays(t, func(t *testing.T, ask asker) {
		calls, answer := converse(t, ask, request(user(`script id=abc [{"text":"first","tool":"bash","args":{"command":"ls"}}]`)))
		assert.Equal(t, []string{`bash{"command":"ls"}`}, calls)
		assert.Equal(t, "done", answer)

		_, err := ask(scripted.New(), request(user(`script [{"txet":"typo"}]`)))
		assert.ErrorContains(t, err, `unknown field "txet"`)
		_, err = ask(scripted.New(), request(user(`script [{"echo_last_result":true}]`)))
		assert.ErrorContains(t, err, "no tool result")
	})
}

func TestOtherMessagesGetAnAnswerThatSaysItIsScripted(t *testing.T) {
	bothWays(t, func(t *testing.T, ask asker) {
		calls, answer := converse(t, ask, request(user("script a film for me")))
		assert.Empty(t, calls)
		assert.Contains(t, answer, "scripted model")

		req := request(user("hello"))
		req.Tools = []model.ToolSpec{{Name: "read"}, {Name: "write"}, {Name: "edit"}}
		calls, answer = converse(t, ask, req)
		assert.Regexp(t, `^write\{.*\|edit\{.*\|read\{`, strings.Join(calls, "|"))
		assert.Contains(t, answer, "scripted model")
	})
}

func TestMalformedHistoriesAreRefused(t *testing.T) {
	calls := model.Message{Role: model.Assistant, Calls: []model.Call{{ID: "1", Name: "a"}, {ID: "2", Name: "a"}}}
	one, two := model.Message{Role: model.Tool, CallID: "1"}, model.Message{Role: model.Tool, CallID: "2"}
	for name, messages := range map[string][]model.Message{
		"empty":           {},
		"result missing":  {user("go"), calls, one},
		"result late":     {user("go"), calls, one, user("and"), two},
		"out of order":    {user("go"), calls, two, one},
		"result twice":    {user("go"), calls, one, two, two},
		"result alone":    {user("go"), one},
		"assistant's end": {user("go"), {Role: model.Assistant, Text: "partial"}},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, ask asker) {
				_, err := ask(scripted.New(), request(messages...))
				assert.Equal(t, model.Fatal, kindOf(t, err))
			})
		})
	}
}

func TestFailures(t *testing.T) {
	bothWays(t, func(t *testing.T, ask asker) {
		var failure *model.Error
		m := scripted.New(scripted.Step{Err: &model.Error{Kind: model.Retry, Status: 429, RetryAfter: time.Minute}})
		_, err := ask(m, request(user("go")))
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, []any{model.Retry, 429, time.Minute}, []any{failure.Kind, failure.Status, failure.RetryAfter})

		m = scripted.New(scripted.Say("half way").AfterFailing(2, &model.Error{Kind: model.Retry}))
		for range 2 {
			_, err = ask(m, request(user("go")))
			assert.Equal(t, model.Retry, kindOf(t, err))
		}
		reply, err := ask(m, request(user("go")))
		require.NoError(t, err)
		assert.Equal(t, "half way", reply.Message.Text)

		_, err = ask(scripted.New(scripted.Step{Err: errors.New("no")}), request(user("go")))
		assert.Equal(t, model.Fatal, kindOf(t, err))

		m = scripted.New()
		m.ContextWindow = 100
		_, err = ask(m, request(user(strings.Repeat("word ", 100))))
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, []any{model.Overflow, 100}, []any{failure.Kind, failure.Window})

		for _, step := range []scripted.Step{
			scripted.Call("a", `{"cut":`), scripted.Call("a", "[]"),
			{Calls: scripted.Call("a", `{"n":1}`).Calls, Stop: model.StopLength},
		} {
			reply, err = ask(scripted.New(step), request(user("go")))
			require.NoError(t, err)
			assert.NotEmpty(t, reply.Message.Calls[0].Invalid)
			assert.Equal(t, "{}", string(reply.Message.Calls[0].Args))
		}
	})
}

func TestRequestsAreRecordedAsTheyWere(t *testing.T) {
	bothWays(t, func(t *testing.T, ask asker) {
		m, asked := scripted.New(), user("look")
		asked.Images = []model.Image{{MediaType: "image/png", Data: []byte{1, 2}}}
		req := request(asked)
		req.Instructions = "Be brief."
		_, err := ask(m, req)
		require.NoError(t, err)
		req.History.Add(user("later"))
		require.Equal(t, 1, m.Count())
		assert.Equal(t, "Be brief.", m.Requests()[0].Instructions)
		assert.Equal(t, []model.Message{asked}, m.Requests()[0].Messages)
	})
}

func TestRecordingIsBounded(t *testing.T) {
	m := scripted.New(scripted.Say("ok"))
	for i := range 1002 {
		_, err := m.Stream(t.Context(), request(user(fmt.Sprint(i))), nil)
		require.NoError(t, err)
	}
	assert.Len(t, m.Requests(), 1000)
	assert.Equal(t, "2", m.Requests()[0].Messages[0].Text)
}

func TestDelayAndHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		start := time.Now()
		var seen []string
		m := scripted.New(scripted.Step{Text: "one two", Delay: time.Second, Hang: true})
		_, err := m.Stream(ctx, request(user("go")), func(d model.Delta) {
			seen = append(seen, fmt.Sprintf("%s@%s", d.Text, time.Since(start)))
		})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []string{"one @0s", "two@1s"}, seen)
	})
}

func ExampleFunc() {
	shout := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		return scripted.Say(strings.ToUpper(req.Last(model.User).Text))
	}))
	var history model.History
	for _, text := range []string{"hello", "again"} {
		history.Add(model.Message{Role: model.User, Text: text})
		reply, _ := shout.Stream(context.Background(), &model.Request{History: &history}, nil)
		history.Add(reply.Message)
		fmt.Println(reply.Message.Text)
	}
	// Output:
	// HELLO
	// AGAIN
}
