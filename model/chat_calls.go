package model

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// chatCalls puts tool calls together from fragments whose index and id may be missing or reused.
type chatCalls struct {
	draft *draft
	list  []*chatCall
	// early is extra content that came before any call.
	early []byte
}

type chatCall struct {
	*draftCall
	index string // as it was written, or empty
	extra []byte // Gemini's signature
	// repeat is set if the call opened with the id and name of the finished one before it. If no
	// arguments follow, that was the server closing the first, and it must not run again.
	repeat bool
}

func (cs *chatCalls) latest() *chatCall { return cs.find(func(*chatCall) bool { return true }) }

func (cs *chatCalls) find(match func(*chatCall) bool) *chatCall {
	for _, c := range slices.Backward(cs.list) {
		if match(c) {
			return c
		}
	}
	return nil
}

func (cs *chatCalls) addAll(entries gjson.Result, whole bool) {
	entries.ForEach(func(_, entry gjson.Result) bool {
		cs.add(entry, whole)
		return cs.draft.failure == nil
	})
}

// add takes one fragment, or a whole call.
func (cs *chatCalls) add(entry gjson.Result, whole bool) {
	function := entry.Get("function")
	if !function.IsObject() {
		function = entry
	}
	index, id := entry.Get("index").String(), entry.Get("id").String()
	name, args := function.Get("name").Str, argsText(function.Get("arguments"))
	if id == "null" {
		id = ""
	}
	c := cs.match(index, id, name)
	if name == "" && args == "" && (id == "" || c != nil) {
		if c == nil {
			c = cs.latest()
		}
		cs.attach(c, entry.Get("extra_content"))
		return
	}
	if c == nil || (whole && name != "") || c.endsAt(id, name) {
		repeat := !whole && c != nil && id != "" && id == c.id && name == c.name
		c = &chatCall{cs.draft.addCall(id, name), strings.Clone(index), cs.early, repeat}
		cs.list, cs.early = append(cs.list, c), nil
		cs.draft.grow(len(index))
	}
	if c.id == "" || c.name == "" {
		cs.draft.grow(len(id) + len(name))
	}
	if c.id == "" {
		c.id = strings.Clone(id)
	}
	if c.name == "" {
		c.name = strings.Clone(name)
	}
	cs.draft.addArgs(c.draftCall, args)
	cs.attach(c, entry.Get("extra_content"))
}

// match finds the call that a fragment continues: by index, else by id, else the latest.
func (cs *chatCalls) match(index, id, name string) *chatCall {
	byID := func(c *chatCall) bool { return id != "" && c.id == id }
	if index != "" {
		if c := cs.find(func(c *chatCall) bool { return c.index == index && byID(c) }); c != nil {
			return c
		}
		if c := cs.find(func(c *chatCall) bool { return c.index == index }); c != nil || name != "" {
			return c
		}
		return cs.find(func(c *chatCall) bool { return byID(c) || c.index == "" })
	}
	if c := cs.find(byID); c != nil {
		return c
	}
	return cs.latest()
}

// endsAt reports whether a fragment that matched c starts another call all the same.
func (c *chatCall) endsAt(id, name string) bool {
	if name == "" || c.name == "" {
		return false
	}
	return name != c.name || (id != "" && c.id != "" && id != c.id) || c.nesting.Closed() || string(c.args) == "null"
}

// attach keeps extra content for c, or for the first call if there is none yet.
func (cs *chatCalls) attach(c *chatCall, extra gjson.Result) {
	if !extra.IsObject() {
		return
	}
	cs.draft.grow(len(extra.Raw))
	compact, _ := rawjson.AppendCompact(nil, []byte(extra.Raw)) // nil if it nests too deeply
	if c == nil {
		cs.early = compact
	} else {
		c.extra = compact
	}
}

// finish settles the draft's calls, and appends the member that lists their extra content.
func (cs *chatCalls) finish(b []byte) []byte {
	cs.list = slices.DeleteFunc(cs.list, func(c *chatCall) bool { return c.repeat && len(c.args) == 0 })
	cs.draft.calls = cs.draft.calls[:0]
	for _, c := range cs.list {
		cs.draft.calls = append(cs.draft.calls, c.draftCall)
	}
	if cs.find(func(c *chatCall) bool { return c.extra != nil }) == nil {
		return b
	}
	b = append(b, `,"extras":[`...)
	for _, c := range cs.list {
		if b = appendComma(b); c.extra == nil {
			b = append(b, "null"...)
		}
		b = append(b, c.extra...)
	}
	return append(b, ']')
}
