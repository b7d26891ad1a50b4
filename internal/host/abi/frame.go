package abi

import (
	"encoding/binary"
	"fmt"
)

// Kind says what a frame means.
type Kind uint8

// An exchange is an HTTP request or a call. The guest gives odd ids to those it begins, and the
// host even ones. A frame for an exchange that has ended is ignored.
const (
	// Start is the host's first frame: Name is the kind of host, URL the space, Fields the variables.
	Start Kind = 1 + iota
	// Request begins an HTTP exchange: Name is the method, and Number a body mode.
	Request
	// Response carries the status in Number and the header in Fields. Data and End follow.
	Response
	// Data is the next Bytes of the sender's body.
	Data
	// End finishes the sender's body. The end of the response ends the exchange.
	End
	// Credit lets the other side send Number more bytes of its body.
	Credit
	// Abort ends the exchange from either side, with the cause in Bytes.
	Abort
	// Call sends Bytes to the port in Name. With id 0 it is a notice, which gets no answer.
	Call
	// Reply ends a call with Bytes.
	Reply
	// Suspend ends the guest's part in a request and leaves the response open. The host asks again,
	// with Fields added to the header, when the space changes or after Number ms, unless that is 0.
	Suspend
)

// The body modes of a [Request].
const (
	NoBody     = 0
	InlineBody = 1 // the whole body is in Bytes
	StreamBody = 2 // Data and End follow
)

// Frame is one message. Each kind uses some of the fields.
type Frame struct {
	Kind   Kind
	ID     uint32
	Number uint32
	Name   string
	URL    string
	Fields map[string]string
	Bytes  []byte
}

// What a kind carries, in the order in which it is written.
const (
	hasNumber = 1 << iota
	hasName
	hasURL
	hasFields
	hasBytes
)

var layouts = [...]uint8{
	Start:    hasName | hasURL | hasFields,
	Request:  hasNumber | hasName | hasURL | hasFields | hasBytes,
	Response: hasNumber | hasFields,
	Data:     hasBytes,
	End:      0,
	Credit:   hasNumber,
	Abort:    hasBytes,
	Call:     hasName | hasBytes,
	Reply:    hasBytes,
	Suspend:  hasNumber | hasFields,
}

// Append adds the frame to b.
func (f *Frame) Append(b []byte) []byte { return f.AppendOpen(b, 0) }

// AppendOpen adds the frame to b, with more bytes of its Bytes still to be written by the caller.
func (f *Frame) AppendOpen(b []byte, more int) []byte {
	b = AppendU32(append(b, byte(f.Kind)), f.ID)
	b = AppendU32(b, 0)
	payload := len(b)
	layout := layouts[f.Kind]
	if layout&hasNumber != 0 {
		b = AppendU32(b, f.Number)
	}
	if layout&hasName != 0 {
		b = AppendText(b, f.Name)
	}
	if layout&hasURL != 0 {
		b = AppendText(b, f.URL)
	}
	if layout&hasFields != 0 {
		b = AppendU32(b, uint32(len(f.Fields)))
		for name, value := range f.Fields {
			b = AppendText(AppendText(b, name), value)
		}
	}
	if layout&hasBytes != 0 {
		b = append(b, f.Bytes...)
	}
	binary.LittleEndian.PutUint32(b[payload-4:], uint32(len(b)-payload+more))
	return b
}

// Next decodes the first frame of b. Its Bytes are a part of b.
func Next(b []byte) (f Frame, rest []byte, err error) {
	outer := Reader{Rest: b}
	f.Kind, f.ID = Kind(outer.U8()), outer.U32()
	r := Reader{Rest: outer.Bytes()}
	if outer.Failed || len(r.Rest) > MaxFrame {
		return Frame{}, nil, fmt.Errorf("%w: its length is wrong", ErrMalformed)
	}
	if f.Kind < Start || int(f.Kind) >= len(layouts) {
		return Frame{}, nil, fmt.Errorf("%w: unknown kind %d", ErrMalformed, f.Kind)
	}
	layout := layouts[f.Kind]
	if layout&hasNumber != 0 {
		f.Number = r.U32()
	}
	if layout&hasName != 0 {
		f.Name = r.Text()
	}
	if layout&hasURL != 0 {
		f.URL = r.Text()
	}
	if layout&hasFields != 0 {
		f.Fields = map[string]string{}
		for range r.Count(8) {
			name := r.Text()
			f.Fields[name] = r.Text()
		}
	}
	if layout&hasBytes != 0 {
		f.Bytes, r.Rest = r.Rest, nil
	}
	if r.Err() != nil {
		return Frame{}, nil, fmt.Errorf("%w: the fields of kind %d do not fill it", ErrMalformed, f.Kind)
	}
	return f, outer.Rest, nil
}
