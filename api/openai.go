package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/perdure/perdure/core"
)

// agentModel is the name under which a chat application sees the agent.
const agentModel = "perdure"

// openAIRoutes are at /v1 for the default space, and under each space, which is then the base URL.
func openAIRoutes() (table []route) {
	for _, base := range []string{"/v1", inSpace} {
		table = append(table,
			route{method: "POST", path: base + "/chat/completions", action: Send, lookup: true, serve: (*call).completeChat,
				summary: "Talk to the agent in OpenAI's Chat Completions", in: json.RawMessage{}, out: json.RawMessage{},
				message: true, foreign: true, defaultSpace: base != inSpace},
			// It shows nothing of the space, so a token for any one conversation will do.
			route{method: "GET", path: base + "/models", action: Read, lookup: true, serve: (*call).listModels,
				summary: "List the agent as OpenAI's API lists a model", out: json.RawMessage{}, spaceless: true, defaultSpace: base != inSpace},
		)
	}
	return table
}

// object is JSON of another protocol's.
type object = map[string]any

func (c *call) listModels() error {
	return c.reply(object{"object": "list", "data": []object{{"id": agentModel, "object": "model", "created": 0, "owned_by": "perdure"}}}, nil)
}

type chatRequest struct {
	Messages []struct {
		Role    string          `json:"role"`
		Content json.RawMessage `json:"content"`
	} `json:"messages"`
	N             int  `json:"n"`
	Stream        bool `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ResponseFormat struct {
		Type       string `json:"type"`
		JSONSchema struct {
			Schema json.RawMessage `json:"schema"`
		} `json:"json_schema"`
	} `json:"response_format"`
	Metadata struct {
		Conversation string `json:"conversation"`
	} `json:"metadata"`
}

// input is the last message. For a conversation that is made for this request alone, the earlier
// ones are quoted before it.
func (r *chatRequest) input(fresh bool) (in core.Input, err error) {
	last := len(r.Messages) - 1
	if last < 0 || r.Messages[last].Role != "user" {
		return in, invalid("messages must end with one of the user's")
	} else if r.N > 1 {
		return in, invalid("an agent gives one answer, so n must be 1")
	}
	if in, err = readContent(r.Messages[last].Content); err != nil {
		return in, err
	}
	if in.AnswerSchema = r.ResponseFormat.JSONSchema.Schema; r.ResponseFormat.Type == "json_object" {
		in.AnswerSchema = json.RawMessage(`{"type":"object"}`)
	}
	if !fresh || last == 0 {
		return in, nil
	}
	var text strings.Builder
	var quoted core.Input
	for _, m := range r.Messages[:last] {
		earlier, err := readContent(m.Content)
		if err != nil {
			return in, err
		}
		line, _ := json.Marshal(map[string]string{m.Role: earlier.Text}) // strings always encode
		text.Write(append(line, '\n'))
		quoted.Images = append(quoted.Images, earlier.Images...)
	}
	in.Text = "The chat so far, one message a line:\n" + text.String() + "\nThe user now says:\n" + in.Text
	in.Images = append(quoted.Images, in.Images...)
	return in, nil
}

func (c *call) completeChat() error {
	var req chatRequest
	if err := c.decode(&req); err != nil {
		return err
	}
	named, err := url.PathUnescape(c.req.Header["perdure-conversation"])
	if err != nil {
		return invalid("the header Perdure-Conversation must be percent-encoded")
	}
	named = cmp.Or(named, req.Metadata.Conversation)
	in, err := req.input(named == "")
	if err != nil {
		return err
	}
	in.RequestID = cmp.Or(c.req.Header["idempotency-key"], c.space.Engine().NewID())
	if err := c.authorizeRun(cmp.Or(named, "chat-"+digest(in.RequestID))); err != nil {
		return err
	}
	// OpenAI's clients repeat a failed request by themselves, which without a key would start a second run.
	if c.req.Header["idempotency-key"] == "" {
		c.header["x-should-retry"] = "false"
	}
	sub, err := c.conversation().Send(c.ctx, in)
	if err != nil {
		return err
	}
	c.header["perdure-conversation"], c.header["perdure-submission"] = url.PathEscape(c.access.Conversation), sub.ID
	reply := chatReply{call: c, sub: sub, created: c.space.Engine().Now().Unix(), fresh: named == ""}
	if req.Stream {
		return reply.stream(req.StreamOptions.IncludeUsage)
	}
	return reply.whole()
}

type chatReply struct {
	*call
	sub     *core.Submission
	created int64
	fresh   bool
}

func (r chatReply) envelope(kind string, choices ...object) object {
	return object{"id": "chatcmpl-" + r.sub.ID, "object": kind, "created": r.created, "model": agentModel, "choices": orEmpty(choices)}
}

// addUsage counts only a conversation that was made for this request, since spending is not kept by run.
func (r chatReply) addUsage(to object) error {
	if !r.fresh {
		return nil
	}
	info, err := r.conversation().Info(r.ctx)
	var total core.Spend
	for _, spend := range info.Spend {
		total = total.Add(spend)
	}
	to["usage"] = object{"prompt_tokens": total.Input, "completion_tokens": total.Output, "total_tokens": total.Input + total.Output}
	return err
}

func (r chatReply) whole() error {
	var info core.SubmissionInfo
	for latest, err := range r.sub.Watch(r.ctx) {
		if info = latest; err != nil {
			return err
		}
	}
	if info.Status != core.Done {
		r.header["x-should-retry"] = "false"
		return runFailure(info)
	}
	message := object{"role": "assistant", "content": info.Answer}
	body := r.envelope("chat.completion", object{"index": 0, "message": message, "finish_reason": "stop"})
	return r.reply(body, r.addUsage(body))
}

func (r chatReply) stream(withUsage bool) error {
	events := r.events()
	events.failure = func(f *failure) (string, any) { return "", errorBody{f} }
	chunk := func(delta object, finish any) error {
		return events.send("", r.envelope("chat.completion.chunk", object{"index": 0, "delta": delta, "finish_reason": finish}))
	}
	if err := chunk(object{"role": "assistant", "content": ""}, nil); err != nil {
		return err
	}
	var separator string
	var announced []string
	f := follower{
		text: func(delta string, first bool) error {
			if first {
				delta, separator = separator+delta, "\n\n"
			}
			return chunk(object{"content": delta}, nil)
		},
		entry: func(core.Entry) error { return nil },
		// The protocol has no way to ask, so the wait is explained where applications show reasoning.
		asks: func(questions []core.Question) (bool, error) {
			for _, q := range questions {
				if !slices.Contains(announced, q.ID) {
					announced = append(announced, q.ID)
					note := fmt.Sprintf("Waiting for a person to answer question %s: %s\n", q.ID, questionText(q))
					if err := chunk(object{"reasoning_content": note}, nil); err != nil {
						return false, err
					}
				}
			}
			return false, nil
		},
	}
	info, err := f.follow(r.call, r.sub)
	if err != nil {
		return err
	} else if info.Status != core.Done {
		return runFailure(info)
	}
	if err := chunk(object{}, "stop"); err != nil {
		return err
	}
	if last := r.envelope("chat.completion.chunk"); withUsage && r.fresh {
		if err := r.addUsage(last); err != nil {
			return err
		}
		if err := events.send("", last); err != nil {
			return err
		}
	}
	return events.sendData("", []byte("[DONE]"))
}

func questionText(q core.Question) string {
	if q.Approval {
		return fmt.Sprintf("Allow %s with %s?", q.Tool, q.Args)
	}
	return q.Text
}
