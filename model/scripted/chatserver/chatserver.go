// Package chatserver serves a scripted model as a streaming Chat Completions endpoint, so that an
// agent in another process can be tested through its real HTTP client.
package chatserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/sse"
	"github.com/perdure/perdure/model"
)

type object = map[string]any

// Handler answers POST at any path that ends in /chat/completions. It asks for no key and lets
// any page call it, so give it a scripted model and keep it on loopback.
func Handler(m model.Model) fetch.Handler {
	return fetch.HandlerFunc(func(ctx context.Context, w fetch.Responder, in *fetch.Request) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		out := &response{w: w, cancel: cancel, model: m.Info().ID}
		path, _, _ := strings.Cut(in.URL, "?")
		switch {
		case in.Method == "OPTIONS":
			out.start(204, fetch.Header{
				"access-control-allow-methods": "POST",
				"access-control-allow-headers": in.Header.Get("access-control-request-headers"),
			})
		case in.Method != "POST" || !strings.HasSuffix(path, "/chat/completions"):
			out.fail(&model.Error{Kind: model.Fatal, Status: 404, Message: "only POST /chat/completions is served"})
		default:
			if err := out.answer(ctx, m, in); err != nil {
				out.fail(err)
			}
		}
	})
}

type response struct {
	w       fetch.Responder
	cancel  context.CancelFunc
	model   string
	started bool
}

func (r *response) answer(ctx context.Context, m model.Model, in *fetch.Request) error {
	req, err := readRequest(in.Body)
	if err != nil {
		return &model.Error{Kind: model.Fatal, Message: err.Error()}
	}
	reply, err := m.Stream(ctx, req, func(d model.Delta) {
		if d.Reasoning != "" {
			r.delta(object{"reasoning_content": d.Reasoning}, nil)
		}
		if d.Text != "" {
			r.delta(object{"content": d.Text}, nil)
		}
	})
	if err != nil {
		return err
	}
	finish := "stop"
	for i, c := range reply.Message.Calls {
		args := string(c.Args)
		if c.Invalid != "" {
			args = "{" // cut off, which the client must find invalid too
		}
		r.delta(object{"tool_calls": []toolCall{{i, c.ID, "function", function{Name: c.Name, Arguments: args}}}}, nil)
		finish = "tool_calls"
	}
	switch reply.Stop {
	case model.StopLength:
		finish = "length"
	case model.StopRefusal:
		finish = "content_filter"
	}
	r.delta(object{}, finish)
	u := reply.Usage
	r.chunk(object{"choices": []object{}, "usage": object{
		"prompt_tokens": u.Input, "completion_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"prompt_tokens_details": object{"cached_tokens": u.CacheRead, "cache_write_tokens": u.CacheWrite},
	}})
	r.event([]byte("[DONE]"))
	return nil
}

func (r *response) start(status int, header fetch.Header) {
	header["access-control-allow-origin"] = "*"
	r.w.Start(status, header)
	r.started = true
}

func (r *response) write(b []byte) {
	if _, err := r.w.Write(b); err != nil {
		r.cancel()
	}
}

func (r *response) event(data []byte) {
	if !r.started {
		r.start(200, fetch.Header{"content-type": sse.ContentType, "cache-control": "no-store"})
	}
	r.write(sse.Append(nil, sse.Event{Data: data}))
}

func (r *response) chunk(c object) {
	c["id"], c["object"], c["created"], c["model"] = "chatcmpl-scripted", "chat.completion.chunk", 1, r.model
	r.event(encode(c))
}

func (r *response) delta(delta object, finish any) {
	if !r.started {
		delta["role"] = "assistant"
	}
	r.chunk(object{"choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}}})
}

// fail reports err so that a client classifies it as the model did.
func (r *response) fail(err error) {
	failure, ok := errors.AsType[*model.Error](err)
	if !ok {
		failure = &model.Error{Kind: model.Retry, Message: err.Error()}
	}
	status, kind := 400, "invalid_request_error"
	switch failure.Kind {
	case model.Retry:
		status, kind = 503, "server_error"
	case model.Overflow:
		kind = "context_length_exceeded"
	}
	body := encode(object{"error": object{"message": failure.Message, "type": kind, "n_ctx": failure.Window}})
	if r.started {
		r.event(body)
		return
	}
	header := fetch.Header{"content-type": "application/json", "x-should-retry": strconv.FormatBool(failure.Kind == model.Retry)}
	if failure.RetryAfter > 0 {
		header["retry-after-ms"] = strconv.FormatInt(failure.RetryAfter.Milliseconds(), 10)
	}
	r.start(cmp.Or(failure.Status, status), header)
	r.write(body)
}

func encode(o object) []byte {
	b, _ := json.Marshal(o) // strings, numbers and lists of them cannot fail
	return b
}
