package acp

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/model"
)

// repeatedOutput is how much of a running call's output is sent again with what it has added. The
// protocol can only replace a call's content.
const repeatedOutput = 2 << 10

var toolKinds = map[string]string{
	"bash": "execute", "read": "read", "write": "edit", "edit": "edit", "grep": "search", "find": "search", "ls": "search",
}

// stream turns a conversation's updates into a session's.
type stream struct {
	*session
	// inputs also sends users' messages, which an editor knows unless it is loading them.
	inputs bool

	text, thought string // what has been sent of the current reply
	reply         int64  // the position of the reply that made calls
	calls         []model.Call
	printed       map[string]int64
}

func (s *stream) update(kind string, fields object) {
	fields["sessionUpdate"] = kind
	s.conn.send(object{"method": "session/update", "params": object{"sessionId": s.id, "update": fields}})
}

func textBlock(text string) object { return object{"type": "text", "text": text} }

func contentOf(text string) []object {
	return []object{{"type": "content", "content": textBlock(text)}}
}

func (s *stream) chunk(kind, text string) {
	if text != "" {
		s.update(kind, object{"content": textBlock(text)})
	}
}

// grow sends what a text has gained. The protocol cannot take text back, so a new attempt is marked.
func (s *stream) grow(kind string, sent *string, text string) {
	if text == "" {
		return
	}
	more, grew := strings.CutPrefix(text, *sent)
	if *sent = text; !grew {
		more = "\n\n(That was cut off. Again:)\n\n" + text
	}
	s.chunk(kind, more)
}

func (s *stream) show(u core.Update) {
	for _, e := range u.Entries {
		s.entry(e)
	}
	s.grow("agent_thought_chunk", &s.thought, u.Live.Reasoning)
	s.grow("agent_message_chunk", &s.text, u.Live.Text)
	for _, call := range u.Live.Calls {
		size := call.Offset + int64(len(call.Output))
		if before, open := s.printed[call.Key]; open && size > before {
			s.printed[call.Key] = size
			s.update("tool_call_update", object{"toolCallId": call.Key, "status": "in_progress", "content": contentOf(recent(call, before))})
		}
	}
}

// recent is a running call's output from a little before what the editor has not been sent.
func recent(call core.LiveCall, sent int64) string {
	known := int(max(sent-call.Offset, 0))
	earlier := excerpt.Last(call.Output[:known], repeatedOutput)
	if _, lines, found := strings.Cut(earlier, "\n"); found && len(earlier) < known {
		earlier = lines
	}
	return call.Output[known-len(earlier):]
}

func (s *stream) entry(e core.Entry) {
	switch m := e.Message; e.Kind {
	case core.KindUser:
		if s.inputs {
			s.chunk("user_message_chunk", m.Text)
		}
	case core.KindAssistant:
		s.grow("agent_thought_chunk", &s.thought, m.Reasoning)
		s.grow("agent_message_chunk", &s.text, m.Text)
		s.text, s.thought, s.reply, s.calls, s.printed = "", "", e.Position, m.Calls, map[string]int64{}
		for i, call := range m.Calls {
			s.printed[s.key(i)] = 0
			s.update("tool_call", s.describe(s.key(i), call))
		}
	case core.KindTool:
		i := slices.IndexFunc(s.calls, func(c model.Call) bool { return c.ID == m.CallID })
		if i < 0 {
			return
		}
		delete(s.printed, s.key(i))
		result := object{"toolCallId": s.key(i), "status": "completed", "content": contentOf(m.Text)}
		if args := gjson.ParseBytes(s.calls[i].Args); m.Failed {
			result["status"] = "failed"
		} else if m.Name == "edit" {
			result["content"] = []object{{"type": "diff", "path": s.path(args), "oldText": args.Get("old_text").Str, "newText": args.Get("new_text").Str}}
		}
		s.update("tool_call_update", result)
	}
}

// key names a call as [core.LiveCall] does. A model's own ids repeat.
func (s *stream) key(index int) string { return fmt.Sprintf("%d-%d", s.reply, index) }

// callID is that of the call that a question is about, or the question's own if a subagent asks.
func (s *stream) callID(q core.Question) string {
	if i := slices.IndexFunc(s.calls, func(c model.Call) bool { return c.ID == q.CallID }); i >= 0 && q.Subagent == "" {
		return s.key(i)
	}
	return q.ID
}

func (s *stream) describe(id string, call model.Call) object {
	fields := object{
		"toolCallId": id, "title": screen.Line(screen.Title(call), 200), "kind": cmp.Or(toolKinds[call.Name], "other"),
		"status": "pending", "rawInput": call.Args,
	}
	if args := gjson.ParseBytes(call.Args); args.Get("path").Str != "" && toolKinds[call.Name] != "" {
		fields["locations"] = []object{{"path": s.path(args)}}
	}
	return fields
}

func (s *stream) path(args gjson.Result) string {
	if path := args.Get("path").Str; !filepath.IsAbs(path) {
		return filepath.Join(s.dir, path)
	}
	return args.Get("path").Str
}
