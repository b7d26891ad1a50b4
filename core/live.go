package core

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/model"
)

// liveOutputBytes is how much of a running call's output is kept for watchers.
const liveOutputBytes = 16 << 10

// Live is what is happening in a conversation and is not stored yet. It is provisional: the entry
// that follows replaces it, and after a crash it is gone.
type Live struct {
	// Attempt names one try at a reply. While it stays the same, Text and Reasoning only grow.
	Attempt   string     `json:"attempt,omitempty"`
	Text      string     `json:"text,omitempty"`
	Reasoning string     `json:"reasoning,omitempty"`
	Calls     []LiveCall `json:"calls,omitempty"`

	after int64 // the entry that it follows
}

// LiveCall is a call of the latest reply that has begun.
type LiveCall struct {
	// Key is the position of the reply, a hyphen, and the call's index in it.
	Key  string `json:"key"`
	Tool string `json:"tool"`
	// Output is the end of what the call has printed, and Offset the bytes that came before it.
	Output string `json:"output,omitempty"`
	Offset int64  `json:"offset,omitempty"`
}

// lives joins the runs that produce provisional output to the watchers that show it.
type lives struct {
	mu       sync.Mutex
	byID     map[string]*live
	watchers map[string]map[chan struct{}]struct{}
	count    int
}

type live struct {
	lives           *lives
	id, attempt     string
	after           int64
	text, reasoning strings.Builder
	calls           []LiveCall
}

func (ls *lives) replace(id string, after int64) *live {
	if ls.byID == nil {
		ls.byID = map[string]*live{}
	}
	l := &live{lives: ls, id: id, after: after}
	ls.byID[id] = l
	return l
}

func (ls *lives) begin(id string, after int64, attempt string) *live {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.replace(id, after)
	l.attempt = attempt
	return l
}

func (l *live) write(d model.Delta) {
	l.lives.mu.Lock()
	defer l.lives.mu.Unlock()
	l.text.WriteString(d.Text)
	l.reasoning.WriteString(d.Reasoning)
	l.lives.poke(l.id)
}

func (ls *lives) print(id string, reply int64, key, tool, text string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.byID[id]
	if l == nil || l.attempt != "" || l.after != reply {
		l = ls.replace(id, reply)
	}
	i := slices.IndexFunc(l.calls, func(c LiveCall) bool { return c.Key == key })
	if i < 0 {
		i, l.calls = len(l.calls), append(l.calls, LiveCall{Key: key, Tool: tool})
	}
	call := &l.calls[i]
	total := len(call.Output) + len(text)
	call.Output = excerpt.Last(call.Output+excerpt.Last(text, liveOutputBytes), liveOutputBytes)
	call.Offset += int64(total - len(call.Output))
	ls.poke(id)
}

func (ls *lives) clear(id string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	delete(ls.byID, id)
}

// snapshot shares the builders' bytes, which never change, so it costs the same for any length.
func (l *live) snapshot() Live {
	l.lives.mu.Lock()
	defer l.lives.mu.Unlock()
	return Live{l.attempt, l.text.String(), l.reasoning.String(), slices.Clone(l.calls), l.after}
}

func (ls *lives) get(id string) Live {
	ls.mu.Lock()
	l := ls.byID[id]
	ls.mu.Unlock()
	if l == nil {
		return Live{}
	}
	return l.snapshot()
}

func (ls *lives) text(id string) string { return ls.get(id).Text }

func (ls *lives) poke(id string) {
	for watcher := range ls.watchers[id] {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

// admit counts a watcher in; the function it returns counts it out.
func (ls *lives) admit() (leave func(), err error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.count >= MaxWatchers {
		return nil, fmt.Errorf("%w: a space serves at most %d watchers", durable.ErrCrowded, MaxWatchers)
	}
	ls.count++
	return func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		ls.count--
	}, nil
}

// move makes a watcher follow another conversation id; "" is none.
func (ls *lives) move(watcher chan struct{}, from, to string) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if delete(ls.watchers[from], watcher); len(ls.watchers[from]) == 0 {
		delete(ls.watchers, from)
	}
	if to == "" {
		return
	}
	if ls.watchers == nil {
		ls.watchers = map[string]map[chan struct{}]struct{}{}
	}
	if ls.watchers[to] == nil {
		ls.watchers[to] = map[chan struct{}]struct{}{}
	}
	ls.watchers[to][watcher] = struct{}{}
}
