package model_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model"
)

// Throttling and server faults are worth another try, after the wait that was asked for. A bad key
// or an empty account is not, and the provider's own reason must reach the user.
func TestErrorsAreClassifiedByBodyThenStatus(t *testing.T) {
	const date = "Wed, 21 Oct 2026 07:28:00 GMT"
	for _, c := range []struct {
		status int
		header fetch.Header
		body   string
		kind   model.ErrorKind
		wait   time.Duration
		window int
	}{
		{status: 401, body: `{"error":{"message":"REASON","code":"invalid_api_key"}}`, kind: model.Fatal},
		{status: 402, body: `{"error":"REASON"}`, kind: model.Fatal},
		{status: 404, body: `REASON`, kind: model.Fatal},
		{status: 307, body: `REASON`, kind: model.Fatal},
		{status: 422, body: `{"object":"error","message":{"detail":[{"msg":"REASON"}]}}`, kind: model.Fatal},
		{status: 408, body: `REASON`, kind: model.Retry},
		{status: 409, body: `REASON`, kind: model.Retry},
		{status: 502, body: "<html>\n\x1b[31mREASON</html>", kind: model.Retry},
		{status: 529, body: `{"type":"error","error":{"type":"overloaded_error","message":"REASON"}}`, kind: model.Retry},
		{status: 500, header: fetch.Header{"x-should-retry": "false"}, body: `REASON`, kind: model.Fatal},
		{status: 400, header: fetch.Header{"x-should-retry": "true"}, body: `REASON`, kind: model.Retry},

		{status: 429, header: fetch.Header{"retry-after": "1.5"}, body: `REASON`, kind: model.Retry, wait: 1500 * time.Millisecond},
		{status: 429, header: fetch.Header{"retry-after": "9", "retry-after-ms": "250"}, body: `REASON`, kind: model.Retry, wait: 250 * time.Millisecond},
		{status: 503, header: fetch.Header{"retry-after": "Wed, 21 Oct 2026 07:30:00 GMT", "date": date}, body: `REASON`, kind: model.Retry, wait: 2 * time.Minute},
		{status: 503, header: fetch.Header{"retry-after": "Wed Oct 21 07:27:00 2026", "date": date}, body: `REASON`, kind: model.Retry},
		{status: 429, header: fetch.Header{"retry-after": "1e300"}, body: `REASON`, kind: model.Retry, wait: 24 * time.Hour},
		{status: 429, header: fetch.Header{"retry-after": "NaN"}, body: `REASON`, kind: model.Retry},
		{status: 429, body: `{"error":{"message":"REASON: reduce the length of the messages or wait"}}`, kind: model.Retry},
		{status: 429, body: `[{"error":{"code":429,"message":"REASON: quota, billing","details":[{"violations":[{"quotaId":"RequestsPerMinute"}]},{"retryDelay":"34s"}]}}]`, kind: model.Retry, wait: 34 * time.Second},
		{status: 429, body: `[{"error":{"code":429,"message":"REASON","details":[{"violations":[{"quotaId":"RequestsPerDayPerProject"}]},{"retryDelay":"34s"}]}}]`, kind: model.Fatal},
		{status: 429, body: `{"error":{"message":"REASON","code":"project_spend_limit_exceeded"}}`, kind: model.Fatal},
		{status: 429, body: `{"error":{"message":"REASON","code":"organization_usage_limit_exceeded"}}`, kind: model.Fatal},
		{status: 429, body: `{"error":{"type":"rate_limit_error","message":"REASON","details":{"error_code":"enforced_spend_limit_reached"}}}`, kind: model.Fatal},

		{status: 413, body: `{"error":{"message":"REASON: too large on tokens per minute","code":"rate_limit_exceeded"}}`, kind: model.Overflow},
		{status: 400, body: `{"error":{"message":"REASON: prompt is too long: 210000 tokens > 200000 maximum"}}`, kind: model.Overflow, window: 200000},
		{status: 400, body: `{"object":"error","message":"REASON. This model's maximum context length is 32,768 tokens."}`, kind: model.Overflow, window: 32768},
		{status: 400, body: `[{"error":{"message":"REASON. The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."}}]`, kind: model.Overflow, window: 1048576},
		{status: 500, body: `{"error":{"message":"REASON","type":"exceed_context_size_error","n_ctx":4096}}`, kind: model.Overflow, window: 4096},
		{status: 400, body: `{"error":{"message":"Provider returned error","metadata":{"raw":"REASON: exceeds the context window"}}}`, kind: model.Overflow},

		{status: 200, body: `{"error":{"message":"REASON","code":401}}`, kind: model.Fatal},
		{status: 200, body: `[{"error":{"message":"REASON","code":503}}]`, kind: model.Retry},
	} {
		for _, newModel := range providers {
			s := &server{status: c.status, header: c.header, body: strings.NewReader(c.body)}
			_, err := s.ask(create(t, newModel, model.Options{}), request(user("go")))
			e := failureOf(t, err)
			assert.Equal(t, []any{c.kind, c.status, c.wait, c.window}, []any{e.Kind, e.Status, e.RetryAfter, e.Window}, "%v", c)
			assert.Regexp(t, `^[[:print:]]*REASON[[:print:]]*$`, e.Message)
		}
	}
}

// A status of 200 promises nothing: the failure may come inside the stream, after text and a whole
// call, and even be followed by the usual end. No part of such a reply is returned.
func TestFailuresInsideAStream(t *testing.T) {
	start := events(delta(`"content":"Half"`), callWith("f", "{}"), `{"usage":{"prompt_tokens":7}}`)
	for end, kind := range map[string]model.ErrorKind{
		``:                              model.Retry,
		`data: {"choices":[{"`:          model.Retry,
		events(`{"choices":`, "[DONE]"): model.Retry,
		events(finish("insufficient_system_resource"), "[DONE]"):                      model.Retry,
		events(finish("network_error"), "[DONE]"):                                     model.Retry,
		events(finish("error"), "[DONE]"):                                             model.Retry,
		events(finish("stop"), `{"error":"late"}`):                                    model.Retry,
		events(`{"x_groq":{"error":"over_capacity"}}`, "[DONE]"):                      model.Retry,
		events(`{"object":"error","message":"bad","code":400}`):                       model.Fatal,
		events(`{"choices":[{"finish_reason":"error"}],"error":{"code":402}}`):        model.Fatal,
		events(`{"choices":[{"error":{"code":"403"},"finish_reason":"error"}]}`):      model.Fatal,
		`error: {"code":500,"message":"slot died"}` + "\n\n" + events("[DONE]"):       model.Retry,
		`error: {"code":400,"message":"exceeds the available context size"}` + "\n\n": model.Overflow,
	} {
		reply, err := answering(start+end).ask(chat(t), request(user("go")))
		assert.Nil(t, reply)
		assert.Equal(t, kind, failureOf(t, err).Kind, end)
		assert.Equal(t, model.Usage{Input: 7}, failureOf(t, err).Usage)
	}
}

func TestBrokenConnection(t *testing.T) {
	ask := func(body string) (*model.Reply, error) {
		broken := io.MultiReader(strings.NewReader(body), iotest.ErrReader(errors.New("reset by peer")))
		return (&server{status: 200, body: broken}).ask(chat(t), request(user("go")))
	}
	_, err := ask(events(delta(`"content":"a"`)))
	assert.ErrorContains(t, err, "reset by peer")
	assert.Equal(t, model.Retry, failureOf(t, err).Kind)

	reply, err := ask(events(delta(`"content":"a"`), finish("stop")))
	require.NoError(t, err, "the reply was complete before the break")
	assert.Equal(t, "a", reply.Message.Text)

	_, err = chat(t).Stream(t.Context(), request(user("go")), nil)
	assert.Equal(t, model.Fatal, failureOf(t, err).Kind, "no client")
	_, err = answering("<!doctype html>").ask(chat(t), request(user("go")))
	assert.ErrorContains(t, err, "check the base URL")
	_, err = answering("").ask(chat(t), request())
	assert.ErrorContains(t, err, "no messages")
}

func TestSilentOverflow(t *testing.T) {
	long := strings.Repeat("word ", 5000)
	for _, c := range []struct {
		prompt, body string
		kind         model.ErrorKind
	}{
		{long, "", model.Overflow},
		{long, events(delta(`"role":"assistant"`), "[DONE]"), model.Overflow},
		{long, events(finish("length"), "[DONE]"), model.Overflow},
		{long, events(delta(`"role":"assistant"`)), model.Retry},
		{"too short to overflow", "", model.Retry},
	} {
		_, err := answering(c.body).ask(chat(t), request(user(c.prompt)))
		assert.Equal(t, c.kind, failureOf(t, err).Kind, c.body)
	}
}

// paced is a server that waits before its header and before each piece, and then never closes.
func paced(gap time.Duration, pieces ...string) fetch.Client {
	return fetch.ClientFunc(func(ctx context.Context, _ *fetch.Request) (*fetch.Response, error) {
		wait := func() bool {
			select {
			case <-time.After(gap):
			case <-ctx.Done():
			}
			return ctx.Err() == nil
		}
		if !wait() {
			return nil, ctx.Err()
		}
		r, w := io.Pipe()
		go func() {
			for i := 0; i < len(pieces) && wait(); i++ {
				_, _ = io.WriteString(w, pieces[i])
			}
			<-ctx.Done()
			w.CloseWithError(ctx.Err())
		}()
		return &fetch.Response{Status: 200, Body: r}, nil
	})
}

// A provider that keeps the connection open and says nothing must not hold a run for ever, while one
// that is merely slow, or sends only keep-alives for a while, must be left to finish.
func TestSilenceTimesOutButASlowStreamDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := create(t, model.NewOpenAICompatible, model.Options{IdleTimeout: time.Minute})
		ask := func(c fetch.Client) (*model.Reply, time.Duration, error) {
			start := time.Now()
			reply, err := m.Stream(fetch.WithClient(t.Context(), c), request(user("go")), nil)
			return reply, time.Since(start), err
		}
		text := events(delta(`"content":"a"`))

		_, took, err := ask(paced(time.Hour))
		assert.Equal(t, model.Retry, failureOf(t, err).Kind)
		assert.Equal(t, time.Minute, took)

		_, took, err = ask(paced(time.Second, text))
		assert.ErrorContains(t, err, "sent nothing for 1m0s")
		assert.Equal(t, 62*time.Second, took)

		reply, took, err := ask(paced(59*time.Second, ": wait\n", ": wait\n", text, text, events("[DONE]")))
		require.NoError(t, err)
		assert.Equal(t, "aa", reply.Message.Text)
		assert.Equal(t, 6*59*time.Second+100*time.Millisecond, took)

		_, took, err = ask(paced(0, text, events(finish("stop"))))
		require.NoError(t, err, "a finished reply needs no end")
		assert.Equal(t, 5*time.Second, took)
	})
}

func TestTextIsShownAtOnceAndCancellingEndsTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(fetch.WithClient(t.Context(), paced(0, events(delta(`"content":"a"`)))))
		defer cancel()
		start := time.Now()
		_, err := chat(t).Stream(ctx, request(user("go")), func(model.Delta) { cancel() })
		assert.Equal(t, context.Canceled, err)
		assert.Zero(t, time.Since(start))
	})
}

func TestErrorsHoldNoKey(t *testing.T) {
	o := model.Options{
		APIKey: " sk-first\n", BaseURL: "https://me:pw-second@server.test/v1?api-key=q-third",
		Header: fetch.Header{"X-Gateway-Auth": "Bearer h-fourth"},
	}
	const echo = "sk-first pw-second q-third h-fourth"
	refuse := fetch.ClientFunc(func(context.Context, *fetch.Request) (*fetch.Response, error) { return nil, errors.New(echo) })
	for _, newModel := range providers {
		m := create(t, newModel, o)
		_, refused := m.Stream(fetch.WithClient(t.Context(), refuse), request(user("go")), nil)
		_, denied := (&server{status: 401, body: strings.NewReader(echo)}).ask(m, request(user("go")))
		_, inside := answering("event: error\n"+events(echo)).ask(m, request(user("go")))
		for _, err := range []error{refused, denied, inside} {
			assert.ErrorContains(t, err, "[redacted] [redacted] [redacted] [redacted]")
		}
	}
}

func TestAKeptConnectionThatWasClosedCostsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := chat(t)
		// Each letter is the server's part in one attempt: answer, drop at once, or drop after a wait.
		ask := func(plan string) error {
			_, err := m.Stream(fetch.WithClient(t.Context(), fetch.ClientFunc(func(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
				require.NotEmpty(t, plan, "one attempt too many")
				step, s := plan[0], answering(events(finish("stop")))
				plan = plan[1:]
				resp, _ := s.Do(ctx, req)
				require.Contains(t, s.sent, `"go"`)
				if step == 'w' {
					time.Sleep(time.Minute)
				}
				if step != 'a' {
					return nil, io.EOF
				}
				return resp, nil
			})), request(user("go")), nil)
			assert.Empty(t, plan)
			return err
		}
		for _, plan := range []string{"d", "a", "da", "dd", "d", "a", "w"} {
			assert.Equal(t, strings.HasSuffix(plan, "a"), ask(plan) == nil, plan)
		}
	})
}
