package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/perdure/perdure/core"
)

func agUIRoutes() []route {
	return []route{{method: "POST", path: inSpace + "/ag-ui", action: Send, lookup: true, serve: (*call).runAGUI,
		summary: "Run the agent in AG-UI 1.0", in: json.RawMessage{}, out: eventStream, message: true, foreign: true}}
}

type agUIInput struct {
	ThreadID string            `json:"threadId"`
	RunID    string            `json:"runId"`
	Messages []json.RawMessage `json:"messages"`
	Resume   []agUIResume      `json:"resume"`
}

type agUIMessage struct {
	ID        string          `json:"id"`
	Role      string          `json:"role"`
	Content   json.RawMessage `json:"content"`
	ToolCalls []struct {
		ID string `json:"id"`
	} `json:"toolCalls"`
}

type agUIResume struct {
	InterruptID string          `json:"interruptId"`
	Status      string          `json:"status"`
	Payload     json.RawMessage `json:"payload"`
}

// agUIRun is one run of the protocol's, which lasts until the submission ends or needs a person.
type agUIRun struct {
	*call
	input  agUIInput
	events *stream
	err    error // of the first event that could not be sent

	// has holds the ids of the messages and calls that a client that resumes has been sent.
	has        map[string]bool
	passages   int
	passage    string // the id of the open text message
	reply      int64  // the position of the latest reply
	interrupts []object
}

func (c *call) runAGUI() error {
	r := &agUIRun{call: c, has: map[string]bool{}}
	if err := c.decode(&r.input); err != nil {
		return err
	} else if r.input.ThreadID == "" || r.input.RunID == "" {
		return invalid("threadId and runId are required")
	} else if err := c.authorizeRun(r.input.ThreadID); err != nil {
		return err
	}
	in, after, err := r.readMessages()
	if err != nil {
		return err
	}
	if err := r.resume(); err != nil {
		return err
	}
	sub, err := r.submission(in)
	if err != nil {
		return err
	}

	r.events = c.events()
	r.events.failure = func(f *failure) (string, any) {
		return "", object{"type": "RUN_ERROR", "code": f.Code, "message": f.Message}
	}
	r.emit("RUN_STARTED", object{"threadId": r.input.ThreadID, "runId": r.input.RunID})
	// A client that was cut off has part of the run. It drops that, and is told the run from its start.
	if len(r.input.Resume) == 0 && after < len(r.input.Messages) {
		clear(r.has)
		r.emit("MESSAGES_SNAPSHOT", object{"messages": r.input.Messages[:after]})
	}
	f := follower{text: r.text, entry: r.entry, known: r.knows, asks: r.interrupt}
	info, err := f.follow(c, sub)
	if r.endPassage(); err != nil {
		return err
	}
	outcome := object{"type": "success"}
	switch {
	case r.interrupts != nil:
		outcome = object{"type": "interrupt", "interrupts": r.interrupts}
	case info.Status == core.Cancelled:
		outcome = object{"type": "cancelled"}
	case info.Status != core.Done:
		return runFailure(info)
	}
	r.emit("RUN_FINISHED", object{"threadId": r.input.ThreadID, "runId": r.input.RunID, "outcome": outcome})
	return r.err
}

// readMessages returns the user's last message, if there is one, and the index of what follows it.
// The rest of the history is the server's own.
func (r *agUIRun) readMessages() (in *core.Input, after int, err error) {
	for i, raw := range slices.Backward(r.input.Messages) {
		var m agUIMessage
		if json.Unmarshal(raw, &m) != nil || m.ID == "" {
			return nil, 0, invalid("messages[%d] is not a message with an id", i)
		}
		if m.Role == "user" {
			content, err := readContent(m.Content)
			content.RequestID = m.ID
			return &content, i + 1, err
		}
		r.has[m.ID] = true
		for _, call := range m.ToolCalls {
			r.has[call.ID] = true
		}
	}
	return nil, len(r.input.Messages), nil
}

func (r *agUIRun) submission(in *core.Input) (*core.Submission, error) {
	if in != nil {
		return r.conversation().Send(r.ctx, *in)
	}
	info, err := r.conversation().Info(r.ctx)
	if err != nil || info.Last == nil {
		return nil, cmp.Or(err, invalid("there is no message of the user's to answer"))
	}
	return r.space.Submission(info.Last.ID), nil
}

// resume answers the interrupts. One that no longer waits was answered by an earlier try, or by someone else.
func (r *agUIRun) resume() error {
	if len(r.input.Resume) == 0 {
		return nil
	} else if err := r.may(Approve); err != nil {
		return err
	}
	info, err := r.conversation().Info(r.ctx)
	if err != nil {
		return err
	}
	for _, entry := range r.input.Resume {
		i := slices.IndexFunc(info.Questions, func(q core.Question) bool { return q.ID == entry.InterruptID })
		if i < 0 {
			continue
		}
		answer, err := entry.answer(info.Questions[i])
		if err == nil {
			err = r.conversation().Answer(r.ctx, entry.InterruptID, answer)
		}
		if err != nil && !errors.Is(err, core.ErrConflict) {
			return err
		}
	}
	return nil
}

func (e agUIResume) answer(q core.Question) (core.Answer, error) {
	var payload struct {
		Approved *bool  `json:"approved"`
		Text     string `json:"text"`
	}
	switch {
	case e.Status == "cancelled":
		return core.Answer{Text: "The user dismissed the question."}, nil
	case e.Status != "resolved":
		return core.Answer{}, invalid("an interrupt's status is resolved or cancelled")
	case json.Unmarshal(e.Payload, &payload) != nil, q.Approval && payload.Approved == nil:
		return core.Answer{}, invalid(`the payload is {"approved": true or false} for an approval, and {"text": "..."} for a question`)
	}
	return core.Answer{Approve: q.Approval && *payload.Approved, Text: payload.Text}, nil
}

func (r *agUIRun) emit(kind string, event object) {
	if event["type"] = kind; r.err == nil {
		r.err = r.events.send("", event)
	}
}

func (r *agUIRun) text(delta string, first bool) error {
	if first {
		r.endPassage()
		r.passages++
		r.passage = r.input.RunID + "-" + strconv.Itoa(r.passages)
		r.emit("TEXT_MESSAGE_START", object{"messageId": r.passage, "role": "assistant"})
	}
	r.emit("TEXT_MESSAGE_CONTENT", object{"messageId": r.passage, "delta": delta})
	return r.err
}

func (r *agUIRun) endPassage() {
	if r.passage != "" {
		r.emit("TEXT_MESSAGE_END", object{"messageId": r.passage})
	}
	r.passage = ""
}

// toolCallID tells apart the calls of different replies, to which a provider may give the same id.
func toolCallID(reply int64, id string) string { return strconv.FormatInt(reply, 10) + "-" + id }

func (r *agUIRun) knows(e core.Entry) bool {
	return len(e.Message.Calls) > 0 && r.has[toolCallID(e.Position, e.Message.Calls[0].ID)]
}

func (r *agUIRun) entry(e core.Entry) error {
	id := "entry-" + strconv.FormatInt(e.Position, 10)
	switch {
	case e.Message == nil:
	case e.Kind == core.KindTool && !r.has[id]:
		r.emit("TOOL_CALL_RESULT", object{"messageId": id, "toolCallId": toolCallID(r.reply, e.Message.CallID), "content": e.Message.Text})
	case e.Kind == core.KindAssistant:
		parent := cmp.Or(r.passage, id)
		r.endPassage()
		if r.reply = e.Position; r.knows(e) {
			break
		}
		for _, call := range e.Message.Calls {
			id := toolCallID(e.Position, call.ID)
			r.emit("TOOL_CALL_START", object{"toolCallId": id, "toolCallName": call.Name, "parentMessageId": parent})
			r.emit("TOOL_CALL_ARGS", object{"toolCallId": id, "delta": string(call.Args)})
			r.emit("TOOL_CALL_END", object{"toolCallId": id})
		}
	}
	return r.err
}

func (r *agUIRun) interrupt(questions []core.Question) (bool, error) {
	for _, q := range questions {
		// Where another host owns the space, an answer takes a moment to reach it.
		if slices.ContainsFunc(r.input.Resume, func(e agUIResume) bool { return e.InterruptID == q.ID }) {
			continue
		}
		text := object{"type": "string"}
		if len(q.Choices) > 0 {
			text["examples"] = q.Choices
		}
		properties, required, reason := object{"text": text}, "text", "input_required"
		if q.Approval {
			properties["approved"], required, reason = object{"type": "boolean"}, "approved", "confirmation"
		}
		interrupt := object{
			"id": q.ID, "reason": reason, "message": questionText(q), "metadata": object{"question": q},
			"responseSchema": object{"type": "object", "properties": properties, "required": []string{required}},
		}
		// The client has not been shown the calls of a subagent, or of a run that this one is queued behind.
		if q.Subagent == "" && r.reply != 0 {
			if interrupt["toolCallId"] = toolCallID(r.reply, q.CallID); q.Approval {
				interrupt["reason"] = "tool_call"
			}
		}
		r.interrupts = append(r.interrupts, interrupt)
	}
	return r.interrupts != nil, nil
}
