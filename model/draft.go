package model

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// draft is a reply in progress, in any format.
type draft struct {
	onDelta      func(Delta)
	forced       string // the tool that had to be called
	binding      string // of the request
	position     int    // of the reply in its history
	requestBytes int

	text, reasoning           strings.Builder
	shownText, shownReasoning int
	calls                     []*draftCall
	usage                     Usage
	size                      int

	stop    Stop // set once the server has said why it stopped
	refused bool
	begun   bool // an event has come, so an early end is a break and not an empty answer
	done    bool // the server has marked the end of the stream
	failure *Error
}

type draftCall struct {
	id, name string
	args     []byte
	nesting  rawjson.Nesting
	// unfinished is set while a format that closes its calls has not closed this one.
	unfinished bool
}

func replyTooLarge() *Error {
	return failed(Fatal, fmt.Sprintf("the reply is larger than %d MiB", maxReplyBytes>>20))
}

// fail keeps the first failure.
func (d *draft) fail(e *Error) {
	if d.failure == nil {
		d.failure = e
	}
}

// grow counts n more bytes that are kept for this reply.
func (d *draft) grow(n int) {
	if d.size += n; d.size > maxReplyBytes {
		d.fail(replyTooLarge())
	}
}

func (d *draft) addText(s string) {
	d.grow(len(s))
	d.text.WriteString(s)
}

func (d *draft) addReasoning(s string) {
	d.grow(len(s))
	d.reasoning.WriteString(s)
}

func (d *draft) addCall(id, name string) *draftCall {
	d.grow(len(id) + len(name))
	c := &draftCall{id: strings.Clone(id), name: strings.Clone(name)}
	if len(d.calls) == maxCalls {
		d.fail(failed(Fatal, fmt.Sprintf("the reply has more than %d tool calls", maxCalls)))
		return c
	}
	d.calls = append(d.calls, c)
	return c
}

func (d *draft) addArgs(c *draftCall, fragment string) {
	d.grow(len(fragment))
	c.args = append(c.args, fragment...)
	c.nesting.Write(c.args[len(c.args)-len(fragment):])
}

// flush shows the text that has arrived since the last time.
func (d *draft) flush() {
	if d.onDelta == nil {
		return
	}
	if s := d.reasoning.String(); len(s) > d.shownReasoning {
		d.onDelta(Delta{Reasoning: s[d.shownReasoning:]})
		d.shownReasoning = len(s)
	}
	if s := d.text.String(); len(s) > d.shownText {
		d.onDelta(Delta{Text: s[d.shownText:]})
		d.shownText = len(s)
	}
}

func (d *draft) complete() bool { return d.done || d.stop != "" }

// checkEnd fails a reply that only looks like one.
func (d *draft) checkEnd() {
	// No server has a window of under 2,048 tokens, so a shorter request did not overflow.
	const smallestOverflow = 2048 * 2
	empty := d.text.Len() == 0 && d.reasoning.Len() == 0 && len(d.calls) == 0
	switch {
	case empty && d.stop == StopLength && d.usage.Output <= 1:
		d.fail(failed(Overflow, "the model had no room to answer: its context is full"))
	case empty && d.stop == "" && (d.done || !d.begun) && d.requestBytes >= smallestOverflow:
		d.fail(failed(Overflow, "the server's answer was empty, which some send when the context is full"))
	case empty && d.stop == "":
		d.fail(failed(Retry, "the server's answer was empty"))
	case !d.complete():
		d.fail(failed(Retry, "the stream ended before the reply was complete"))
	}
}

// reply returns the finished reply, or nil if d.failure is set.
func (d *draft) reply(model string, p parser) *Reply {
	if d.checkEnd(); d.failure != nil {
		return nil
	}
	r := &Reply{Usage: d.usage, Stop: d.stop, Message: Message{
		Role: Assistant, Model: model, Opaque: p.opaque(),
		Text:      strings.ToValidUTF8(d.text.String(), "\uFFFD"),
		Reasoning: strings.ToValidUTF8(d.reasoning.String(), "\uFFFD"),
	}}
	switch {
	case d.refused:
		r.Stop = StopRefusal
	case d.stop == "":
		r.Stop = StopEnd
	}
	if d.forced != "" && len(d.calls) == 0 && d.takeCallFromText(r.Message.Text) {
		r.Message.Text = ""
	}
	seen := make(map[string]bool, len(d.calls))
	for i, c := range d.calls {
		call := Call{ID: strings.ToValidUTF8(c.id, "\uFFFD"), Name: strings.ToValidUTF8(c.name, "\uFFFD")}
		for n := i; call.ID == "" || seen[call.ID]; n += len(d.calls) {
			call.ID = positionID(d.position, n)
		}
		seen[call.ID] = true
		switch {
		case r.Stop == StopLength:
			call.Invalid = "the reply reached its token limit, so this call may be cut off; send it again, in smaller parts"
		case r.Stop == StopRefusal:
			call.Invalid = "the provider refused or filtered this reply"
		case c.unfinished:
			call.Invalid = "the call was cut off before its end"
		case call.Name == "":
			call.Invalid = "the call names no tool"
		}
		if call.Invalid == "" {
			call.Args, call.Invalid = appendArgs(nil, c.args)
		} else {
			call.Args = []byte("{}")
		}
		r.Message.Calls = append(r.Message.Calls, call)
	}
	return r
}

// takeCallFromText accepts a forced call that came as the whole text, as it may from Workers AI.
func (d *draft) takeCallFromText(text string) bool {
	compact, ok := rawjson.AppendCompact(nil, []byte(text))
	if !ok || gjson.GetBytes(compact, "name").Str != d.forced {
		return false
	}
	args := first(gjson.ParseBytes(compact), "arguments", "parameters")
	if args.Exists() {
		d.calls = append(d.calls, &draftCall{name: d.forced, args: []byte(argsText(args))})
	}
	return args.Exists()
}

// first returns the value at the first of the paths that has one other than null.
func first(r gjson.Result, paths ...string) gjson.Result {
	for _, path := range paths {
		if v := r.Get(path); v.Type != gjson.Null {
			return v
		}
	}
	return gjson.Result{}
}

// argsText returns arguments that came as a string of JSON, or as the JSON itself.
func argsText(args gjson.Result) string {
	if args.Type == gjson.String || args.Type == gjson.Null {
		return args.Str
	}
	return args.Raw
}

// tokens reads a count. It is bounded so that no server can lower or overflow a budget's total.
func tokens(r gjson.Result, paths ...string) int64 {
	return min(max(first(r, paths...).Int(), 0), 1<<40)
}
