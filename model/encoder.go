package model

import (
	"bytes"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/perdure/perdure/model/internal/rawjson"
)

// encoder holds a history in one provider's format. A request is its head, its messages and a tail.
// Bytes that have been handed to a request are never written again, since it may still be sending.
type encoder struct {
	model    string
	dialect  Dialect
	quotedID []byte

	// head is the start of the request, made from instructions and tools.
	head         []byte
	instructions string
	tools        []ToolSpec

	// buf holds the first count messages. Each element of the provider's list starts with a comma.
	buf   []byte
	count int
	// last is the role of the last message that was written.
	last Role
	// calls are those of the last assistant message, and answered counts their results so far.
	calls    []callView
	answered int
	// images are from tool results, for a format that can send them only after the last result.
	images [][]byte
	// scratch is reused for the parts of each assistant message.
	scratch []part

	// sum is the checksum of head and buf[:summed], once summed is positive.
	sum    uint32
	summed int
}

// callView is a stored call, with an id and a name that the provider accepts.
type callView struct{ storedID, id, name, args []byte }

// encode brings the history's encoding up to date for req, starting again only if it must.
func (p *provider) encode(req *Request) *encoder {
	h := req.History
	e := h.encoded
	same := e != nil && e.model == p.info.ID && e.dialect == p.dialect
	if !same || e.instructions != req.Instructions || !slices.EqualFunc(e.tools, req.Tools, sameTool) {
		if !same || p.format.binds() {
			e = &encoder{model: p.info.ID, dialect: p.dialect, quotedID: rawjson.AppendString(nil, p.info.ID)}
			h.encoded = e
		}
		e.head, e.instructions, e.tools = p.format.head(req), req.Instructions, slices.Clone(req.Tools)
	}
	const addedPerMessage, leastGrowth = 48, 16 << 10 // a short history would be copied at each turn
	size := 0
	for _, stored := range h.stored[e.count:] {
		size += len(stored) + addedPerMessage
	}
	if size > cap(e.buf)-len(e.buf) {
		e.buf = slices.Grow(e.buf, max(size, leastGrowth))
	}
	for ; e.count < len(h.stored); e.count++ {
		p.format.message(e, viewOf(h.stored[e.count]))
	}
	return e
}

func sameTool(a, b ToolSpec) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
}

// binding identifies everything rendered so far. A reply stores the binding of its request, and its
// signed reasoning goes back only while what comes before it still renders to the same bytes. It
// guards against edits, not forgery, so a checksum and a length are enough.
func (e *encoder) binding() string {
	if e.summed == 0 {
		e.sum = crc32.ChecksumIEEE(e.head)
	}
	e.sum, e.summed = crc32.Update(e.sum, crc32.IEEETable, e.buf[e.summed:]), len(e.buf)
	return strconv.FormatUint(uint64(len(e.head)+len(e.buf))<<32|uint64(e.sum), 36)
}

// wrote reports whether the model that is being asked wrote v.
func (e *encoder) wrote(v *view) bool { return bytes.Equal(v.model, e.quotedID) }

// stillBound reports whether opaque was made from exactly what has been rendered so far.
func (e *encoder) stillBound(opaque []byte) bool {
	stored := member(opaque, "binding")
	return stored != nil && string(rawjson.Inside(stored)) == e.binding()
}

// readCalls makes v's calls the current ones. An id is kept if this model gave it and accepts it.
// Any other is replaced by one made from its position, which is unique and the same every time.
func (e *encoder) readCalls(v *view, accepts func(id []byte) bool) {
	e.calls, e.answered = e.calls[:0], 0
	for calls := rawjson.Scan(v.calls); calls.More(); {
		var c callView
		for s := rawjson.Scan(calls.Value()); s.More(); {
			switch key, value := s.Key(), s.Value(); string(key) {
			case "id":
				c.storedID, c.id = value, value
			case "name":
				c.name = acceptedName(value)
			case "args":
				c.args = value
			}
		}
		if !e.wrote(v) || !accepts(rawjson.Inside(c.id)) {
			c.id = rawjson.AppendString(nil, positionID(e.count, len(e.calls)))
		}
		e.calls = append(e.calls, c)
	}
}

// resultID returns the id under which the call that v answers was sent.
func (e *encoder) resultID(v *view) []byte {
	for i := range e.calls {
		if c := &e.calls[(e.answered+i)%len(e.calls)]; bytes.Equal(c.storedID, v.callID) {
			e.answered++
			return c.id
		}
	}
	return v.callID
}

// positionID is nine letters and digits, the one shape that every provider accepts.
func positionID(message, call int) string {
	digits := strconv.FormatInt(int64(message)*maxCalls+int64(call), 36)
	return "c00000000"[:max(1, 9-len(digits))] + digits
}

const maxNameLen = 64

// isName reports whether b matches [a-zA-Z0-9_-]{1,64}, as providers demand of names and ids.
func isName(b []byte) bool {
	return len(b) > 0 && len(b) <= maxNameLen && !slices.ContainsFunc(b, outsideName)
}

func outsideName(c byte) bool {
	return (c|0x20)-'a' >= 26 && c-'0' >= 10 && c != '_' && c != '-'
}

// acceptedName keeps a call to a tool that could never exist from breaking every later request.
func acceptedName(quoted []byte) []byte {
	name := rawjson.Inside(quoted)
	if isName(name) {
		return quoted
	}
	name = slices.DeleteFunc(slices.Clone(name), outsideName)
	if len(name) == 0 {
		return []byte(`"unnamed"`)
	}
	return rawjson.AppendString(nil, name[:min(len(name), maxNameLen)])
}

// appendSchema appends a tool's schema. None means any object.
func appendSchema(dst []byte, name string, schema []byte) []byte {
	if len(schema) == 0 {
		return append(append(dst, name...), `{"type":"object","properties":{}}`...)
	}
	return appendOptionalJSON(dst, name, schema)
}

func appendCount(dst []byte, name string, n int) []byte {
	return strconv.AppendInt(append(dst, name...), int64(n), 10)
}
