// Package sse reads and writes server-sent events, as the HTML standard defines them.
package sse

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"
)

// Event is one server-sent event.
type Event struct {
	// Name is the event's type, or empty.
	Name string
	// ID is the last id that the stream gave, in this event or before it.
	ID string
	// Data is the data lines, joined with line feeds. From a [Reader], it is valid until the next call.
	Data []byte
	// Retry is the last reconnection delay that the stream asked for, or zero.
	Retry time.Duration
}

// ErrTooLarge means that a line or an event passed the reader's limit.
var ErrTooLarge = errors.New("a server-sent event is larger than the limit")

const (
	bufferSize = 16 << 10
	// lineOverhead lets a line hold a field's name beside a value of the largest size.
	lineOverhead = 16
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Reader splits a stream into events. One field is read that the standard ignores: some model
// servers put a failure in "error:", which is taken as the data of an event named "error".
type Reader struct {
	src    io.Reader
	limit  int
	pooled *[bufferSize]byte
	err    error

	buf        []byte
	start, end int  // buf[start:end] is unread
	searched   int  // this many unread bytes hold no line ending
	hasCR      bool // the stream has had a carriage return, so the quick search will not do
	afterCR    bool // a line feed that comes next belongs to the last line's ending
	begun      bool // the first line, which may have a byte-order mark, has been read

	data     []byte
	lastName string // saves a string for each event of a run with one name
	id       string
	retry    time.Duration
}

// NewReader reads events of at most limit bytes from src.
func NewReader(src io.Reader, limit int) *Reader {
	pooled := buffers.Get().(*[bufferSize]byte)
	return &Reader{src: src, limit: limit, pooled: pooled, buf: pooled[:]}
}

// Release gives the reader's buffer back for reuse, which is optional. It does not close the
// source, and must not run at the same time as Next.
func (r *Reader) Release() {
	if r.pooled != nil {
		buffers.Put(r.pooled)
	}
	*r = Reader{err: io.ErrClosedPipe}
}

// Next returns the next event that has data. The error at a clean end is [io.EOF]. If the stream
// ends inside an event, it returns the part that arrived with [io.ErrUnexpectedEOF].
func (r *Reader) Next() (Event, error) {
	name, id, hasData := "", r.id, false
	r.data = r.data[:0]
	for {
		line, err := r.line()
		if err != nil && err != io.EOF {
			return Event{ID: r.id, Retry: r.retry}, err
		}
		if len(line) == 0 && err == nil {
			r.id = id
			if hasData {
				return Event{Name: name, ID: id, Data: r.data, Retry: r.retry}, nil
			}
			name = ""
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "error":
			name = "error"
			fallthrough
		case "data":
			if hasData {
				r.data = append(r.data, '\n')
			}
			if len(r.data)+len(value) > r.limit {
				return Event{ID: r.id, Retry: r.retry}, ErrTooLarge
			}
			r.data, hasData = append(r.data, value...), true
		case "event":
			if string(value) != r.lastName {
				r.lastName = string(value)
			}
			name = r.lastName
		case "id":
			if bytes.IndexByte(value, 0) < 0 {
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.retry = time.Duration(ms) * time.Millisecond
			}
		}
		if err != nil {
			if hasData {
				err = io.ErrUnexpectedEOF
			}
			// The id of an unfinished event must not become the place to resume from.
			return Event{Name: name, ID: r.id, Data: r.data, Retry: r.retry}, err
		}
	}
}

// line returns the next line without its ending, or what is left of the stream with its error.
func (r *Reader) line() (line []byte, err error) {
	for {
		if r.afterCR && r.start < r.end {
			if r.afterCR = false; r.buf[r.start] == '\n' {
				r.start++
			}
		}
		unread := r.buf[r.start:r.end]
		if n := r.lineEnd(unread[r.searched:]); n >= 0 {
			line = unread[:r.searched+n]
			r.afterCR = unread[len(line)] == '\r'
			r.start += len(line) + 1
			break
		}
		r.searched = len(unread)
		if r.err != nil || len(unread) > r.limit+lineOverhead {
			line, err, r.start = unread, r.err, r.end
			break
		}
		r.fill()
	}
	r.searched = 0
	if len(line) > r.limit+lineOverhead {
		r.start, r.err = r.end, ErrTooLarge
		return nil, r.err
	}
	if !r.begun {
		line, r.begun = bytes.TrimPrefix(line, []byte("\uFEFF")), true
	}
	return line, err
}

func (r *Reader) lineEnd(b []byte) int {
	if !r.hasCR {
		return bytes.IndexByte(b, '\n')
	}
	for i, c := range b {
		if c == '\n' || c == '\r' {
			return i
		}
	}
	return -1
}

func (r *Reader) fill() {
	if r.start > 0 {
		r.start, r.end = 0, copy(r.buf, r.buf[r.start:r.end])
	}
	if r.end == len(r.buf) {
		r.buf = append(r.buf, make([]byte, len(r.buf))...)
	}
	var n int
	n, r.err = r.src.Read(r.buf[r.end:])
	r.hasCR = r.hasCR || bytes.IndexByte(r.buf[r.end:r.end+n], '\r') >= 0
	r.end += n
}
