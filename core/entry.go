package core

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage"
)

// The kinds of entry that Perdure writes. The first four carry a message, which the model sees.
const (
	KindUser      = "user"
	KindAssistant = "assistant"
	KindTool      = "tool"
	KindNote      = "note" // what the harness or a hook told the model, as a user's message

	KindAbandoned  = "abandoned"  // the text of a reply that never finished, as a JSON string
	KindQuestion   = "question"   // a [Question]
	KindAnswer     = "answer"     // an [AnswerRecord]
	KindCompaction = "compaction" // a [Boundary]
	KindReset      = "reset"      // a [Boundary]
	KindFork       = "fork"       // the first entry of a fork's own
	KindStop       = "stop"       // a [Stop]: the run ended without an answer
)

// Entry is one item of a conversation's history. It never changes.
type Entry struct {
	// Position counts from 1. A fork goes on from the position that it was made at.
	Position int64     `json:"position"`
	Kind     string    `json:"kind"`
	Time     time.Time `json:"time"`
	// Submission is set on the entry of a user's message.
	Submission string          `json:"submission,omitempty"`
	Message    *model.Message  `json:"message,omitempty"`
	Data       json.RawMessage `json:"data,omitempty"`
}

// Boundary starts a new context: its summary, then the messages from position From on.
type Boundary struct {
	Summary string `json:"summary,omitempty"`
	From    int64  `json:"from"`
	// Previous is the position of the boundary before this one.
	Previous int64 `json:"previous,omitempty"`
}

// Stop says why a run ended without an answer.
type Stop struct {
	Status Status `json:"status"`
	Reason string `json:"reason"`
}

// EntryKind is a kind of entry that the application writes. No model sees such entries.
type EntryKind[T any] struct{ name string }

// NewEntryKind names a kind. It panics unless the name has a dot, as in "shop.note", and otherwise
// only letters, digits, '-' and '_'.
func NewEntryKind[T any](name string) EntryKind[T] {
	if !strings.Contains(name, ".") || !validToolName(strings.ReplaceAll(name, ".", "_")) {
		panic(fmt.Sprintf("core: the entry kind %q must be a name with a dot, such as \"shop.note\"", name))
	}
	return EntryKind[T]{name}
}

// Append adds an entry to the conversation that tx belongs to, and returns its position.
func (k EntryKind[T]) Append(tx *durable.Tx, value T) int64 {
	if tx.Scope() == "" {
		tx.Fail(fmt.Errorf("%w: an entry needs a conversation's transaction", ErrInvalid))
	}
	return appendData(tx, k.name, value)
}

// From returns the value of an entry, and false if it is of another kind or does not fit T.
func (k EntryKind[T]) From(e Entry) (value T, ok bool) {
	ok = e.Kind == k.name && json.Unmarshal(e.Data, &value) == nil
	return value, ok
}

// A stored entry is JSON with its members in a fixed order, so that the context can be rebuilt
// without decoding any message:
//
//	{"position":7,"kind":"user","time":1700000000000,"tokens":12,"submission":"…","message":{…}}
//	{"position":8,"kind":"shop.note","time":1700000000000,"data":…}
const (
	positionMark = `{"position":`
	kindMark     = `,"kind":"`
	timeMark     = `","time":`
	tokensMark   = `,"tokens":`
	messageMark  = `,"message":`
)

func entryHead(dst []byte, position int64, kind string, now time.Time) []byte {
	dst = strconv.AppendInt(append(dst, positionMark...), position, 10)
	dst = append(append(append(dst, kindMark...), kind...), timeMark...)
	return strconv.AppendInt(dst, now.UnixMilli(), 10)
}

// appendMessage returns the stored entry. tx must be in the conversation's scope.
func appendMessage(tx *durable.Tx, kind string, m *model.Message, submission string) (raw []byte, position int64) {
	position = internals.AppendLog(tx, func(position int64) []byte {
		raw = entryHead(make([]byte, 0, 320+len(m.Text)+len(m.Text)/8), position, kind, tx.Now())
		raw = strconv.AppendInt(append(raw, tokensMark...), int64(m.Tokens()), 10)
		if submission != "" {
			raw = append(append(append(raw, `,"submission":"`...), submission...), '"')
		}
		raw = append(m.AppendJSON(append(raw, messageMark...)), '}')
		return raw
	})

	return raw, position
}

func appendData(tx *durable.Tx, kind string, value any) int64 {
	data, err := json.Marshal(value)
	if err == nil && len(data) > MaxMessageBytes {
		err = fmt.Errorf("%w: an entry may have at most %d MiB", ErrLimit, MaxMessageBytes>>20)
	}
	if err != nil {
		tx.Fail(err)
		return 0
	}
	return internals.AppendLog(tx, func(position int64) []byte {
		raw := append(entryHead(nil, position, kind, tx.Now()), `,"data":`...)
		return append(append(raw, bytes.ToValidUTF8(data, []byte("\uFFFD"))...), '}')
	})

}

// appendBoundary starts a new context. A zero From keeps no message.
func appendBoundary(tx *durable.Tx, rec *conversationRecord, kind string, b Boundary) {
	if b.Previous = rec.Boundary; b.From == 0 {
		b.From = internals.LogEnd(tx) + 1
	}
	rec.Boundary = appendData(tx, kind, b)
}

// skim is what the head of a stored entry says.
type skim struct {
	position int64
	kind     []byte
	tokens   int
	message  []byte // nil if the entry has none
}

func skimEntry(raw []byte) (s skim, err error) {
	number := func(b []byte) (n int64, rest []byte) {
		for ; len(b) > 0 && '0' <= b[0] && b[0] <= '9'; b = b[1:] {
			n = n*10 + int64(b[0]-'0')
		}
		return n, b
	}
	rest, ok1 := bytes.CutPrefix(raw, []byte(positionMark))
	s.position, rest = number(rest)
	rest, ok2 := bytes.CutPrefix(rest, []byte(kindMark))
	kind, rest, ok3 := bytes.Cut(rest, []byte(timeMark))
	s.kind = kind
	_, rest = number(rest)
	ok := ok1 && ok2 && ok3
	if rest, hasMessage := bytes.CutPrefix(rest, []byte(tokensMark)); hasMessage {
		tokens, rest := number(rest)
		_, message, found := bytes.Cut(rest, []byte(messageMark))
		if ok = ok && found && len(message) > 2; ok {
			s.tokens, s.message = int(tokens), message[:len(message)-1]
		}
	}
	if !ok {
		return s, fmt.Errorf("%w: an entry is not in the stored form", storage.ErrDamaged)
	}
	return s, nil
}

func decodeEntry(raw []byte) (Entry, error) {
	var stored struct {
		Entry
		Time int64 `json:"time"`
	}
	if err := json.Unmarshal(raw, &stored); err != nil {
		return Entry{}, fmt.Errorf("%w: an entry: %w", storage.ErrDamaged, err)
	}
	stored.Entry.Time = fromMillis(stored.Time)
	return stored.Entry, nil
}
