// Package scripted is a model that plays a script, for testing agents without a provider.
//
// Its reply depends on the request alone, so a script continues in the right place after the agent
// is killed and started again. Like a strict provider, it refuses a malformed history.
package scripted

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/model"
)

// maxRecorded is how many requests a model remembers.
const maxRecorded = 1000

// Model is a scripted [model.Model]. It is safe for concurrent use, once its fields are set.
type Model struct {
	// ID is "scripted/model" if empty.
	ID string
	// ContextWindow, if positive, is enforced: a larger request fails with [model.Overflow].
	// Otherwise the model claims [model.DefaultContextWindow] and takes any request.
	ContextWindow int
	// Price is nil if unknown.
	Price *model.Price
	// Forget turns off the recording of requests, for a model that runs for long.
	Forget bool

	steps []Step

	mu       sync.Mutex
	requests []model.Request
	count    int
	plays    map[int]int // by the position of the reply
}

// New returns a model whose reply to a history with N assistant messages is step N, counting from
// zero. After the last step it answers "done".
//
// With no steps, it plays the script in the last user message; see [Script]. It answers any other
// message by saying that it is scripted, after showing the tools write, edit and read if it has them.
func New(steps ...Step) *Model { return &Model{steps: steps} }

// Request is a request with its messages decoded.
type Request struct {
	model.Request
	Messages []model.Message
}

// Last returns the last message with that role, or the zero message.
func (r Request) Last(role model.Role) model.Message {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == role {
			return m
		}
	}
	return model.Message{}
}

// Offers reports whether the request offers that tool.
func (r Request) Offers(tool string) bool {
	return slices.ContainsFunc(r.Tools, func(t model.ToolSpec) bool { return t.Name == tool })
}

// Tokens is the size of the request, by which the model reports usage and overflow.
func (r Request) Tokens() int {
	size := len(r.Instructions)
	for _, t := range r.Tools {
		size += len(t.Name) + len(t.Description) + len(t.Schema)
	}
	n := size / 4
	for i := range r.Messages {
		n += r.Messages[i].Tokens()
	}
	return n
}

func decode(req model.Request) (Request, error) {
	r := Request{Request: req, Messages: make([]model.Message, req.History.Len())}
	for i := range r.Messages {
		if err := json.Unmarshal(req.History.Stored(i), &r.Messages[i]); err != nil {
			return r, fmt.Errorf("message %d: %w", i, err)
		}
	}
	return r, nil
}

// Info describes the model.
func (m *Model) Info() model.Info {
	return model.Info{
		ID:            cmp.Or(m.ID, "scripted/model"),
		ContextWindow: cmp.Or(max(m.ContextWindow, 0), model.DefaultContextWindow),
		Price:         m.Price,
	}
}

// Count is the number of requests so far, refused ones included.
func (m *Model) Count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.count
}

// Requests returns the last 1,000 requests, oldest first, refused ones included.
func (m *Model) Requests() []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	decoded := make([]Request, len(m.requests))
	for i, req := range m.requests {
		decoded[i], _ = decode(req) // Stream has reported the error
	}
	return decoded
}

func (m *Model) record(req model.Request) model.Request {
	req.History, req.Tools = cmp.Or(req.History, &model.History{}).Clone(), slices.Clone(req.Tools)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.count++; !m.Forget {
		m.requests = append(m.requests[max(0, len(m.requests)+1-maxRecorded):], req)
	}
	return req
}

// Stream plays the step that the request has reached.
func (m *Model) Stream(ctx context.Context, req *model.Request, onDelta func(model.Delta)) (*model.Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	r, err := decode(m.record(*req))
	if err == nil {
		err = check(r.Messages)
	}
	if err != nil {
		return nil, refusal(err)
	}
	if n := r.Tokens(); m.ContextWindow > 0 && n > m.ContextWindow {
		return nil, &model.Error{
			Kind: model.Overflow, Status: 400, Window: m.ContextWindow,
			Message: fmt.Sprintf("scripted: the maximum context length is %d tokens, and the request has %d", m.ContextWindow, n),
		}
	}
	step := m.choose(r)
	for step.Func != nil {
		step = step.Func(ctx, r)
	}
	if step.Times > 0 && m.countPlay(len(r.Messages)) > step.Times {
		step.Err, step.Hang = nil, false
	}
	return m.play(ctx, step, r, onDelta)
}

func refusal(err error) *model.Error {
	return &model.Error{Kind: model.Fatal, Status: 400, Message: "scripted: " + err.Error()}
}

func (m *Model) choose(r Request) Step {
	if len(m.steps) == 0 {
		return improvise(r)
	}
	n := 0
	for i := range r.Messages {
		if r.Messages[i].Role == model.Assistant {
			n++
		}
	}
	if last := m.steps[len(m.steps)-1]; n >= len(m.steps) && last.Func != nil {
		return last
	}
	return stepAt(m.steps, n)
}

func stepAt(steps []Step, n int) Step {
	if n < len(steps) {
		return steps[n]
	}
	return Say("done")
}

func (m *Model) countPlay(position int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.plays == nil {
		m.plays = map[int]int{}
	}
	m.plays[position]++
	return m.plays[position]
}

func (m *Model) play(ctx context.Context, step Step, r Request, onDelta func(model.Delta)) (*model.Reply, error) {
	if step.EchoLastResult {
		result := r.Last(model.Tool)
		if result.Role == "" {
			return nil, refusal(errors.New("there is no tool result to echo"))
		}
		step.Text = result.Text
	}
	if err := stream(ctx, step, onDelta); err != nil {
		return nil, err
	}
	if step.Hang {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if failure, ok := errors.AsType[*model.Error](step.Err); ok {
		own := *failure
		return nil, &own
	} else if step.Err != nil {
		return nil, &model.Error{Kind: model.Fatal, Message: step.Err.Error()}
	}

	written := model.Message{
		Role: model.Assistant, Model: m.Info().ID, Calls: slices.Clone(step.Calls),
		Reasoning: step.Reasoning, Opaque: step.Opaque, Text: step.Text,
	}
	for i := range written.Calls {
		c := &written.Calls[i]
		c.ID = cmp.Or(c.ID, fmt.Sprintf("call_%d_%d", len(r.Messages), i))
		if step.Stop == model.StopLength || step.Stop == model.StopRefusal {
			c.Invalid = cmp.Or(c.Invalid, "the reply was stopped: "+string(step.Stop))
		}
		if c.Invalid != "" {
			c.Args = nil
		}
	}
	// Storing the message treats malformed arguments as it does a real provider's.
	reply := &model.Reply{Stop: cmp.Or(step.Stop, model.StopEnd)}
	if err := json.Unmarshal(written.AppendJSON(nil), &reply.Message); err != nil {
		return nil, refusal(err)
	}
	reply.Usage = cmp.Or(step.Usage, model.Usage{Input: int64(r.Tokens()), Output: int64(reply.Message.Tokens())})
	return reply, nil
}

func stream(ctx context.Context, step Step, onDelta func(model.Delta)) error {
	send := func(d model.Delta) {
		if d == (model.Delta{}) || ctx.Err() != nil {
			return
		}
		if onDelta != nil {
			onDelta(d)
		}
		pause(ctx, step.Delay)
	}
	for word := range strings.SplitAfterSeq(step.Reasoning, " ") {
		send(model.Delta{Reasoning: word})
	}
	for word := range strings.SplitAfterSeq(step.Text, " ") {
		send(model.Delta{Text: word})
	}
	pause(ctx, step.Delay*time.Duration(len(step.Calls)))
	return ctx.Err()
}

func pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
